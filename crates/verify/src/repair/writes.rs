//! The statements that delete, update and insert rows.

use std::collections::HashMap;

use datax_engine::{Error, Result};
use datax_mysql_client::sql::{identifier, text_literal};
use datax_record::TargetType;

use super::session::{PACKET_BYTES, RepairSession};
use crate::rows::literals::{count_each, has_key, is_row, literal, may_be_among};
use crate::rows::{Cell, ComparedColumn, Field, Row, TablePair};

/// A longer cell is put together in a variable, as its literal is twice its size.
const LONGEST_LITERAL: usize = 32 << 10;

/// A row and how many copies of it.
pub type Copies = (Row, u64);

impl RepairSession<'_> {
    pub(super) async fn delete(&mut self, pair: &TablePair, rows: &[Copies]) -> Result<()> {
        if pair.key.is_empty() {
            return self.delete_without_key(pair, rows).await;
        }
        let keys =
            rows.iter().map(|(row, _)| has_key(pair, &pair.target, row).ok_or_else(unwritable));
        self.add(&format!(
            "DELETE FROM {} WHERE {}",
            self.table,
            keys.collect::<Result<Vec<_>>>()?.join(" OR ")
        ))
        .await
    }

    /// Each statement scans the table, so the rows of which no copy stays go in one.
    async fn delete_without_key(&mut self, pair: &TablePair, rows: &[Copies]) -> Result<()> {
        let held = self.count(pair, rows).await?;
        let (whole, part): (Vec<_>, Vec<_>) =
            rows.iter().zip(held).partition(|((_, copies), held)| held == copies);
        let singles = part.iter().map(std::slice::from_ref);
        for group in singles.chain([&whole[..]]).filter(|group| !group.is_empty()) {
            let rows: Vec<_> = group.iter().map(|((row, _), _)| row).collect();
            let any: Vec<_> = rows.iter().map(|row| is_row(pair, row)).collect();
            let copies: u64 = group.iter().map(|((_, copies), _)| copies).sum();
            let (table, among) = (&self.table, may_be_among(pair, &rows));
            self.add(&format!(
                "DELETE FROM {table} WHERE {among} AND ({}) LIMIT {copies}",
                any.join(" OR ")
            ))
            .await?;
        }
        Ok(())
    }

    /// How many target rows equal each.
    pub(super) async fn count(&mut self, pair: &TablePair, rows: &[Copies]) -> Result<Vec<u64>> {
        self.send().await?;
        let query = count_each(pair, &rows.iter().map(|(row, _)| row).collect::<Vec<_>>());
        let counts: HashMap<i64, u64> = self.conn.rows(&query).await?.into_iter().collect();
        Ok((0..rows.len() as i64).map(|at| counts.get(&at).copied().unwrap_or(0)).collect())
    }

    pub(super) async fn update(
        &mut self,
        pair: &TablePair,
        source: &Row,
        changed: &[usize],
    ) -> Result<()> {
        let mut assignments = Vec::new();
        for (at, (field, to)) in source.fields().into_iter().zip(&pair.columns).enumerate() {
            // Unless it is assigned, ON UPDATE would move it.
            let is_time = matches!(
                to.column.kind,
                TargetType::DateTime { .. } | TargetType::Timestamp { .. }
            );
            if !to.column.generated && (changed.contains(&at) || is_time) {
                assignments.push(format!(
                    "{} = {}",
                    identifier(&to.column.name),
                    self.value(at, field, to).await?
                ));
            }
        }
        if assignments.is_empty() {
            return Ok(());
        }
        let key = has_key(pair, &pair.target, source).ok_or_else(unwritable)?;
        self.add_write(&format!("UPDATE {} SET {} WHERE {key}", self.table, assignments.join(", ")))
            .await
    }

    /// If the rows `have_own_columns`, the target's own stored ones follow the compared ones.
    pub(super) async fn insert(
        &mut self,
        pair: &TablePair,
        rows: &[Copies],
        have_own_columns: bool,
    ) -> Result<()> {
        let columns: Vec<_> = pair
            .columns
            .iter()
            .chain(pair.stored_own_columns().filter(|_| have_own_columns))
            .collect();
        let names: Vec<_> = columns
            .iter()
            .filter(|to| !to.column.generated)
            .map(|to| identifier(&to.column.name))
            .collect();
        let heading = format!("INSERT INTO {} ({}) VALUES ", self.table, names.join(", "));
        let mut statement = String::new();
        for (row, copies) in rows {
            let mut values = Vec::new();
            for (at, (field, to)) in row
                .fields()
                .into_iter()
                .zip(&columns)
                .enumerate()
                .filter(|(_, (_, to))| !to.column.generated)
            {
                values.push(self.value(at, field, to).await?);
            }
            let uses_variables = values.iter().any(|value| value.contains('@'));
            let values = values.join(",");
            for _ in 0..*copies {
                statement.extend([
                    if statement.is_empty() { &heading } else { ",\n" },
                    "(",
                    &values,
                    ")",
                ]);
                if uses_variables || statement.len() > PACKET_BYTES {
                    self.add_write(&std::mem::take(&mut statement)).await?;
                }
            }
        }
        if statement.is_empty() { Ok(()) } else { self.add_write(&statement).await }
    }

    async fn value(&mut self, at: usize, field: Field<'_>, to: &ComparedColumn) -> Result<String> {
        if let (Cell::Bytes(document), Some(parser)) = (field.0, to.column.json_parser()) {
            let mut texts = Vec::new();
            let expression = parser.expression(document, |text| {
                let variable = format!("@datax_rs_{at}_{}", texts.len());
                texts.push((variable.clone(), text.to_owned()));
                format!("CONVERT({variable} USING utf8mb4)")
            });
            for (variable, text) in texts {
                self.set(&variable, text.as_bytes(), to).await?;
            }
            if let Some(sql) =
                expression.map_err(|cause| Error::fatal(cause).at(&to.column.name))?
            {
                return Ok(sql);
            }
        }
        if field.1 != 0
            && let Some(error) = to.column.enum_error()
        {
            self.enum_error = Some(error);
            return Ok(error.sql());
        }
        let bytes = match field.0 {
            Cell::Bytes(bytes) if bytes.len() > LONGEST_LITERAL => bytes,
            Cell::Null if to.column.auto_increment => {
                return Err(Error::fatal(format_args!(
                    "the job leaves {} to AUTO_INCREMENT, so its rows cannot be found again; leave that column out on both sides",
                    to.column.name
                )));
            }
            _ => return literal(field, to).ok_or_else(unwritable),
        };
        let variable = format!("@datax_rs_{at}");
        self.set(&variable, bytes, to).await?;
        Ok(format!("CONVERT({variable} USING {})", to.charset.as_deref().unwrap_or("binary")))
    }

    async fn set(&mut self, variable: &str, bytes: &[u8], to: &ComparedColumn) -> Result<()> {
        if bytes.len() > self.max_packet {
            return Err(Error::fatal(format_args!(
                "a value of {} has {} bytes; raise the target's max_allowed_packet above that",
                to.column.name,
                bytes.len()
            )));
        }
        for (index, piece) in bytes.chunks(PACKET_BYTES).enumerate() {
            let before = if index == 0 { "_binary ''" } else { variable };
            self.add(&format!(
                "SET {variable} = CONCAT({before}, {})",
                text_literal("binary", piece)
            ))
            .await?;
        }
        Ok(())
    }
}

fn unwritable() -> Error {
    Error::fatal("the target's column cannot hold a value exactly")
}
