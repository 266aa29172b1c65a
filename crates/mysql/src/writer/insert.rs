//! The general path: prepared multi-row INSERT.
//!
//! A refused statement undoes only itself, so bad rows are found by halving it inside the batch's
//! transaction. Statements hold a power of two of rows, so that few need preparing.

use std::collections::HashMap;
use std::sync::Arc;

use datax_engine::data::{DateTime, Rows};
use datax_engine::plugin::Rejection;
use mysql_async::{Statement, Value};

use super::config::WriteMode;
use super::convert::{Binding, Cell};
use super::mapping::Mapping;
use super::notices::Notices;
use super::table::Table;
use crate::error::{DbError, DbResult, Fault};
use crate::link::Link;
use crate::sql::identifier;

/// Far below the protocol's 65,535: larger statements measure slower.
const MOST_PARAMETERS: usize = 2048;
const MOST_BYTES: usize = 1 << 20;

pub struct Inserter {
    head: String,
    tuple: String,
    tail: String,
    mapping: Arc<Mapping>,
    ignores: bool,
    prepared: HashMap<usize, Statement>,
    most_rows: usize,
    /// Rows written since the last dirty one, and the usual such distance.
    clean_run: usize,
    usual_run: usize,
}

/// The statement's text before and after its rows.
pub fn frame<'a>(
    mode: &WriteMode,
    table: &str,
    columns: impl Iterator<Item = &'a String>,
) -> (String, String) {
    let names: Vec<_> = columns.map(|name| identifier(name)).collect();
    let verb = match mode {
        WriteMode::Insert | WriteMode::Update => "INSERT",
        WriteMode::Replace => "REPLACE",
        WriteMode::Verbatim(words) => words,
    };
    let updates: Vec<_> = names.iter().map(|name| format!("{name}=VALUES({name})")).collect();
    let tail = if *mode == WriteMode::Update {
        format!(" ON DUPLICATE KEY UPDATE {}", updates.join(","))
    } else {
        String::new()
    };
    (format!("{verb} INTO {table} ({}) VALUES ", names.join(",")), tail)
}

impl Inserter {
    pub fn new(mode: &WriteMode, table: &Table, mapping: Arc<Mapping>) -> Self {
        let (head, tail) =
            frame(mode, &table.name, mapping.bindings.iter().map(|binding| &binding.target.name));
        let placeholder = |binding: &Binding| match &binding.charset {
            _ if !binding.sends_hex() => "?".to_owned(),
            Some(charset) if !binding.sends_targets_charset() => {
                format!("CONVERT(UNHEX(?) USING {charset})")
            }
            _ => "UNHEX(?)".to_owned(),
        };
        let placeholders: Vec<_> = mapping.bindings.iter().map(placeholder).collect();
        // Where a refused statement keeps its first rows, each row must go alone.
        let most_rows =
            if table.can_roll_back() { MOST_PARAMETERS / placeholders.len().max(1) } else { 1 };
        Self {
            head,
            tuple: format!("({})", placeholders.join(",")),
            tail,
            mapping,
            ignores: matches!(mode, WriteMode::Verbatim(words) if words.contains("ignore")),
            prepared: HashMap::new(),
            most_rows: most_rows.max(1),
            clean_run: 0,
            usual_run: most_rows * 4,
        }
    }

    pub async fn insert(
        &mut self,
        link: &mut Link,
        rows: &Rows,
        indexes: &[usize],
        notices: &Notices,
    ) -> DbResult<Vec<Rejection>> {
        let mut rejections = Vec::new();
        let mut rest = indexes;
        // How many of the next rows are known to include a bad one.
        let mut suspects = 0;
        while let Some(&first) = rest.first() {
            let wanted =
                if suspects > 0 { suspects / 2 } else { self.clean_run.max(self.usual_run) / 4 };
            let count =
                self.fitting(rows, &rest[..wanted.clamp(1, self.most_rows).min(rest.len())]);
            match self.execute(link, rows, &rest[..count]).await {
                Ok(()) => {
                    let ignored = if self.ignores {
                        (count as u64).saturating_sub(link.affected_rows())
                    } else {
                        0
                    };
                    if u64::from(link.warnings()) > ignored {
                        notices.report_server_warnings(link).await?;
                    }
                    self.clean_run += count;
                    suspects = suspects.saturating_sub(count);
                }
                Err(error) if error.fault() != Fault::Row => return Err(error),
                Err(_) if count > 1 => {
                    suspects = count;
                    continue;
                }
                Err(error) => {
                    rejections.push(Rejection { row: first, reason: error.to_string() });
                    // Small statements waste less work while bad rows are frequent.
                    self.usual_run = (self.usual_run * 3
                        + std::mem::take(&mut self.clean_run).min(self.most_rows * 8))
                        / 4;
                    suspects = 0;
                }
            }
            rest = &rest[count..];
        }
        Ok(rejections)
    }

    pub async fn release(self, link: &mut Link) -> DbResult<()> {
        for statement in self.prepared.into_values() {
            link.release(statement).await?;
        }
        Ok(())
    }

    /// The largest power of two of these rows that one packet holds, and at least one.
    fn fitting(&self, rows: &Rows, indexes: &[usize]) -> usize {
        let mut room = self.mapping.packet_room().min(MOST_BYTES);
        let fits = |&&index: &&usize| {
            room.checked_sub(self.mapping.wire_bytes(rows.row(index)))
                .map(|left| room = left)
                .is_some()
        };
        1 << indexes.iter().take_while(fits).count().max(1).ilog2()
    }

    async fn execute(&mut self, link: &mut Link, rows: &Rows, indexes: &[usize]) -> DbResult<()> {
        let count = indexes.len();
        if !self.prepared.contains_key(&count) {
            let sql =
                format!("{}{}{}", self.head, vec![self.tuple.as_str(); count].join(","), self.tail);
            // Whatever refuses a statement without its values is no row's fault.
            let statement = link.prepare(&sql).await.map_err(DbError::never_the_rows)?;
            self.prepared.insert(count, statement);
        }
        let mut parameters = Vec::with_capacity(count * self.mapping.bindings.len());
        for row in indexes.iter().map(|&index| rows.row(index)) {
            for binding in &self.mapping.bindings {
                parameters.push(parameter(
                    binding,
                    binding
                        .cell(row.value(binding.index), &self.mapping.formats)
                        .map_err(DbError::Other)?,
                ));
            }
        }
        link.execute(&self.prepared[&count], parameters).await
    }
}

#[inline(always)]
fn parameter(binding: &Binding, cell: Cell<'_>) -> Value {
    match cell {
        Cell::Null => Value::NULL,
        Cell::Int(number) | Cell::Year(number) => Value::Int(number),
        Cell::Unsigned(number) | Cell::Bits(number) => Value::UInt(number),
        Cell::Double(number) => Value::Double(number),
        Cell::Bytes(bytes) if binding.sends_hex() => Value::Bytes(hex::encode(bytes).into_bytes()),
        Cell::Bytes(bytes) => Value::Bytes(bytes.into_owned()),
        Cell::Date(at) | Cell::DateTime(at) => {
            let DateTime { year, month, day, hour, minute, second, micros } = at;
            Value::Date(year, month, day, hour, minute, second, micros)
        }
        // As text, which every server reads alike when the hours exceed a day.
        Cell::Time(time) => Value::Bytes(time.to_string().into_bytes()),
    }
}
