//! Hands the rows that a comparison has found to the applier.

use std::collections::HashMap;

use datax_database::apply::{Applier, ColumnShape, TableShape};
use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_record::{RowImage, TargetType, Value};

use crate::rows::conditions::{count_each, is_row, may_be_among, value_of};
use crate::rows::{ComparedColumn, ComparedRow, ComparedValue, TablePair};

const TRANSACTION_BYTES: usize = 4 << 20;
/// Fewer rows are updated one by one.
pub const MIN_BULK_ROWS: usize = 64;

/// A row and how many copies of it.
pub type Copies = (ComparedRow, u64);

/// The source's row, and the places at which the target's differs.
pub type Change = (ComparedRow, Vec<usize>);

pub struct RepairWriter<'a> {
    pub applier: Applier<'a>,
    pair: &'a TablePair,
    /// The compared columns, and the same followed by the target's own stored columns.
    pub compared: TableShape,
    whole: TableShape,
    committed_bytes: usize,
}

impl<'a> RepairWriter<'a> {
    pub fn new(applier: Applier<'a>, pair: &'a TablePair) -> Self {
        let shape = |own: &[&ComparedColumn]| TableShape {
            name: identifier(&pair.resolved.table),
            columns: (pair.columns.iter().chain(own.iter().copied()))
                .map(|to| ColumnShape::new(&to.column, to.charset()))
                .collect(),
            key: pair.key.clone(),
        };
        let (compared, whole) = (shape(&[]), shape(&Vec::from_iter(pair.stored_own_columns())));
        Self { applier, pair, compared, whole, committed_bytes: 0 }
    }

    pub async fn delete(&mut self, rows: &[Copies]) -> Result<()> {
        let table = &self.compared;
        if table.key.is_empty() {
            return self.delete_without_key(rows).await;
        }
        let key =
            |(row, _): &Copies| Ok(table.key_of(&image(table, row, |at| table.key.contains(&at))?));
        let keys = rows.iter().map(key).collect::<Result<Vec<_>>>()?;
        Ok(self.applier.delete_keys(table, &Vec::from_iter(&keys)).await?)
    }

    /// Each statement scans the table, so the rows of which no copy stays go in one.
    async fn delete_without_key(&mut self, rows: &[Copies]) -> Result<()> {
        let held = self.count(rows).await?;
        let (whole, part): (Vec<_>, Vec<_>) =
            rows.iter().zip(held).partition(|((_, copies), held)| held == copies);
        let singles = part.iter().map(std::slice::from_ref);
        for group in singles.chain([&whole[..]]).filter(|group| !group.is_empty()) {
            let rows = Vec::from_iter(group.iter().map(|((row, _), _)| row));
            let any = Vec::from_iter(rows.iter().map(|row| is_row(self.pair, row))).join(" OR ");
            let condition = format!("{} AND ({any})", may_be_among(self.pair, &rows));
            let copies = group.iter().map(|((_, copies), _)| copies).sum();
            self.applier.delete_where(&self.compared, &condition, copies).await?;
        }
        Ok(())
    }

    /// How many target rows equal each of the `rows`.
    pub async fn count(&mut self, rows: &[Copies]) -> Result<Vec<u64>> {
        self.applier.send().await?;
        let query = count_each(self.pair, &Vec::from_iter(rows.iter().map(|(row, _)| row)));
        let counts: HashMap<i64, u64> = self.applier.conn.rows(&query).await?.into_iter().collect();
        Ok((0..rows.len() as i64).map(|at| counts.get(&at).copied().unwrap_or(0)).collect())
    }

    /// Updates many rows in few statements, where the table allows. A script keeps one for each row, to be
    /// read.
    pub async fn update_all(&mut self, changes: &[Change], may_upsert: bool) -> Result<()> {
        let columns = &self.compared.columns;
        let changes_json = |(_, changed): &&Change| {
            changed.iter().any(|&at| columns[at].definition.json_parser().is_some())
        };
        let (mut singles, others): (Vec<_>, Vec<_>) = changes.iter().partition(changes_json);
        if !self.update_in_bulk(&others, may_upsert).await? {
            singles.extend(others);
        }
        for (source, changed) in singles {
            self.update(source, changed).await?;
        }
        Ok(())
    }

    /// Says whether it could. No document may differ.
    async fn update_in_bulk(&mut self, changes: &[&Change], may_upsert: bool) -> Result<bool> {
        if changes.len() < MIN_BULK_ROWS || self.applier.is_script() {
            return Ok(false);
        }
        let table = &self.compared;
        let is_stored = |&at: &usize| table.columns[at].is_stored();
        let images = changes
            .iter()
            .map(|(row, _)| image(table, row, |at| is_stored(&at) || table.key.contains(&at)));
        let images = images.collect::<Result<Vec<_>>>()?;
        let (rows, mut changed) = (Vec::from_iter(&images), vec![false; table.columns.len()]);
        changes.iter().flat_map(|(_, columns)| columns).for_each(|&at| changed[at] = true);
        if self.applier.update_narrowly(table, &rows, &changed).await? {
            return Ok(true);
        }
        let upserts = may_upsert
            && (0..changed.len()).any(|at| changed[at] && is_stored(&at))
            && table.key.iter().all(is_stored)
            // The server would want values for these, though it inserts no row.
            && self.pair.stored_own_columns().next().is_none();
        if upserts {
            self.applier.upsert(table, &rows).await?;
        }
        Ok(upserts)
    }

    async fn update(&mut self, source: &ComparedRow, changed: &[usize]) -> Result<()> {
        let table = &self.compared;
        // ON UPDATE would move a time that is not assigned.
        let is_assigned = |at: usize| {
            let kind = &table.columns[at].definition.kind;
            changed.contains(&at)
                || matches!(kind, TargetType::DateTime { .. } | TargetType::Timestamp { .. })
        };
        let is_needed =
            |at: usize| table.columns[at].is_stored() && is_assigned(at) || table.key.contains(&at);
        let row = image(table, source, is_needed)?;
        Ok(self.applier.update(table, &row, &row, is_assigned).await?)
    }

    /// If the rows `have_own_columns`, the target's own stored ones follow the compared ones.
    pub async fn insert(&mut self, rows: &[Copies], have_own_columns: bool) -> Result<()> {
        let table = if have_own_columns { &self.whole } else { &self.compared };
        let images =
            rows.iter().map(|(row, _)| image(table, row, |at| table.columns[at].is_stored()));
        let images = images.collect::<Result<Vec<_>>>()?;
        let copies = Vec::from_iter(images.iter().zip(rows.iter().map(|(_, copies)| *copies)));
        Ok(self.applier.insert(table, &copies).await?)
    }

    pub async fn commit_if_due(&mut self) -> Result<()> {
        if self.applier.added_bytes() >= self.committed_bytes + TRANSACTION_BYTES {
            self.commit().await?;
        }
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.applier.commit().await?;
        self.committed_bytes = self.applier.added_bytes();
        Ok(())
    }
}

/// The values of a compared row, with NULL at each place that is not needed.
fn image(
    table: &TableShape,
    row: &ComparedRow,
    is_needed: impl Fn(usize) -> bool,
) -> Result<RowImage> {
    let mut image = RowImage::default();
    for (at, ((cell, detail), column)) in row.each_field().zip(&table.columns).enumerate() {
        let value = match cell {
            _ if !is_needed(at) => Some(Value::Null),
            ComparedValue::Float(_) if detail != 0 => Some(Value::Double(-0.0)),
            _ if detail != 0 && column.definition.type_name() == "enum" => Some(Value::Unsigned(0)),
            _ if detail != 0 && column.definition.type_name() == "set" => {
                Some(Value::Unsigned(detail as u64))
            }
            _ => value_of(cell),
        };
        image.push(
            value.ok_or_else(|| Error::fatal("the target's column cannot hold a value exactly"))?,
        );
    }
    Ok(image)
}
