//! Updates a few columns of many rows. An upsert sends whole rows, and has the server try to insert
//! each first, which takes twice as long.

use datax_record::{RowImage, TargetType as To, Value};

use super::outbox::{Applied, Applier, ApplyError};
use super::shape::{ColumnShape, TableShape};

/// Fewer rows go into one upsert.
const MIN_ROWS: usize = 64;
const ROWS_PER_UPDATE: usize = 2000;
/// With more changed bytes in a row, the rest of it no longer matters.
const MAX_ROW_BYTES: usize = 500;
/// Some servers compare larger keys as doubles.
const MAX_KEY: u64 = 1 << 53;

/// A row before and after.
pub type Update<'a> = (&'a RowImage, &'a RowImage);

impl Applier<'_> {
    /// Each row must change, and keep its key and all its unique values.
    pub async fn update_all(&mut self, table: &TableShape, updates: &[Update<'_>]) -> Applied {
        let mut changed = vec![false; table.columns.len()];
        for &(before, after) in updates {
            for (is_changed, (old, new)) in
                changed.iter_mut().zip(before.values().zip(after.values()))
            {
                *is_changed |= !is_same(old, new);
            }
        }
        let rows = Vec::from_iter(updates.iter().map(|&(_, after)| after));
        match self.update_narrowly(table, &rows, &changed).await? {
            true => Ok(()),
            false => self.upsert(table, &rows).await,
        }
    }

    /// Gives the rows that have these keys their values in the `changed` columns. False, with nothing
    /// done, if the table or the values do not suit this way.
    pub async fn update_narrowly(
        &mut self,
        table: &TableShape,
        rows: &[&RowImage],
        changed: &[bool],
    ) -> Result<bool, ApplyError> {
        let Some(rows) = narrow_form(table, rows, changed) else { return Ok(false) };
        let statements = Vec::from_iter(
            rows.chunks(ROWS_PER_UPDATE)
                .map(|rows| (self.narrow_update(table, rows, changed), rows.len())),
        );
        if statements.iter().any(|(statement, _)| statement.len() >= self.max_packet) {
            return Ok(false);
        }
        for (statement, rows) in statements {
            self.add(&statement, rows as u64).await?;
        }
        Ok(true)
    }

    /// Each column takes its value from a list, at the place of the row's key among the `rows`.
    fn narrow_update(
        &self,
        table: &TableShape,
        rows: &[(i64, &RowImage)],
        changed: &[bool],
    ) -> String {
        let (key, first, last) =
            (&table.columns[table.key[0]].name, rows[0].0, rows[rows.len() - 1].0);
        let (place, condition) = if last.abs_diff(first) < rows.len() as u64 {
            (format!("{key} - {first} + 1"), format!("{key} BETWEEN {first} AND {last}"))
        } else {
            let keys = Vec::from_iter(rows.iter().map(|(key, _)| key.to_string())).join(",");
            (format!("INTERVAL({key},{keys})"), format!("{key} IN ({keys})"))
        };
        let mut assignments = Vec::new();
        for (at, column) in
            table.columns.iter().enumerate().filter(|(_, column)| column.is_stored())
        {
            if changed[at] {
                let mut sql = format!("{} = ELT({place}", column.name);
                for (_, row) in rows {
                    sql.push(',');
                    match row.value(at) {
                        // ELT would print a number with fewer digits.
                        value @ Value::Double(_) => sql.extend(["'", &column.literal(value), "'"]),
                        value => self.push_literal(&mut sql, column, value),
                    }
                }
                assignments.push(sql + ")");
            } else if matches!(column.definition.kind, To::DateTime { .. } | To::Timestamp { .. }) {
                // This keeps ON UPDATE CURRENT_TIMESTAMP from firing.
                assignments.push(format!("{0} = {0}", column.name));
            }
        }
        format!("UPDATE {} SET {} WHERE {condition}", table.name, assignments.join(", "))
    }
}

/// The new rows by their integer key, in its order.
fn narrow_form<'a>(
    table: &TableShape,
    new_rows: &[&'a RowImage],
    changed: &[bool],
) -> Option<Vec<(i64, &'a RowImage)>> {
    let (&[key], MIN_ROWS..) = (&table.key[..], new_rows.len()) else { return None };
    let mut rows = Vec::with_capacity(new_rows.len());
    for &after in new_rows {
        let number = match (after.value(key), &table.columns[key].definition.kind) {
            (Value::Long(number), To::Integer { .. }) => number,
            (Value::Unsigned(number), To::Integer { .. }) => number.try_into().ok()?,
            _ => return None,
        };
        rows.push((number.unsigned_abs() < MAX_KEY).then_some((number, after))?);
    }
    let columns = || {
        table
            .columns
            .iter()
            .zip(changed)
            .filter(|(column, is_changed)| **is_changed && column.is_stored())
    };
    let size = |row: &RowImage| {
        let values = row.values().zip(changed).filter(|(_, is_changed)| **is_changed);
        values
            .map(|(value, _)| if let Value::Bytes(bytes) = value { 16 + bytes.len() } else { 16 })
            .sum::<usize>()
    };
    let is_narrow = columns().next().is_some()
        && columns().all(|(column, _)| takes_text(column))
        && rows.iter().all(|(_, row)| size(row) <= MAX_ROW_BYTES);
    rows.sort_unstable_by_key(|(key, _)| *key);
    is_narrow.then_some(rows)
}

/// Tells 0 from -0.
fn is_same(old: Value<'_>, new: Value<'_>) -> bool {
    match (old, new) {
        (Value::Float(old), Value::Float(new)) => old.to_bits() == new.to_bits(),
        (Value::Double(old), Value::Double(new)) => old.to_bits() == new.to_bits(),
        _ => old == new,
    }
}

/// Whether every value of the column survives as the text that ELT makes of it.
fn takes_text(column: &ColumnShape) -> bool {
    match column.definition.kind {
        To::Integer { .. }
        | To::Decimal { .. }
        | To::Double
        | To::Date
        | To::DateTime { .. }
        | To::Timestamp { .. } => true,
        To::Text { .. } => {
            column.charset == "utf8mb4" && !["enum", "set"].contains(&column.definition.type_name())
        }
        _ => false,
    }
}
