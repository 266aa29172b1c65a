//! Deletes rows from a table without a key. Each statement may scan the table, so many rows are
//! found at once, by a hash that the server and this process both compute.

use std::collections::{BTreeSet, HashMap};

use datax_mysql_client::json::print_double;
use datax_record::{RowImage, TargetType as To, Value};
use sha2::{Digest, Sha256};

use super::outbox::{Applied, Applier, ApplyError};
use super::shape::{ColumnShape, TableShape};
use super::statements::Copies;

/// For so few rows, a delete that stops at its row is quicker than two whole scans.
const FEW_ROWS: usize = 8;
/// The most bytes that a row adds to a statement for its hash, and for each narrowing value.
const HASH_BYTES: usize = 70;
const VALUE_BYTES: usize = 130;
const MAX_STATEMENT_BYTES: usize = 4 << 20;

impl Applier<'_> {
    /// `narrowing` are the places of columns that are likely to rule most rows out, or to have an index.
    pub async fn delete_copies(
        &mut self,
        table: &TableShape,
        rows: &[Copies<'_>],
        narrowing: &[usize],
    ) -> Applied {
        let room = self.max_packet.min(MAX_STATEMENT_BYTES) * 3 / 4;
        for rows in rows.chunks((room / (HASH_BYTES + VALUE_BYTES * narrowing.len())).max(1)) {
            let left = match rows.len() {
                ..=FEW_ROWS => rows.to_vec(),
                _ => self.delete_by_hash(table, rows, narrowing).await?,
            };
            for (row, copies) in left {
                self.delete_where(table, &table.is_row(row), copies).await?;
            }
        }
        Ok(())
    }

    /// Deletes all copies of each row, and inserts again those that are to stay. Gives the rows that
    /// it has not found, as the server may print a value in another way.
    async fn delete_by_hash<'r>(
        &mut self,
        table: &TableShape,
        rows: &[Copies<'r>],
        narrowing: &[usize],
    ) -> Result<Vec<Copies<'r>>, ApplyError> {
        let cells =
            Vec::from_iter(table.columns.iter().filter(|column| column.is_stored()).map(cell_sql));
        let hash = format!("SHA2(CONCAT_WS(',', '', {}), 256)", cells.join(", "));
        let hashes = Vec::from_iter(rows.iter().map(|(row, _)| row_hash(table, row)));
        let lists = narrowing.iter().filter_map(|&at| among_values(&table.columns[at], at, rows));
        let is_listed = format!("{hash} IN ('{}')", hashes.join("','"));
        let condition = Vec::from_iter(lists.chain([is_listed])).join(" AND ");
        self.send().await?;
        let query =
            format!("SELECT {hash}, COUNT(*) FROM {} WHERE {condition} GROUP BY 1", table.name);
        let mut held: HashMap<String, u64> = self.conn.rows(&query).await?.into_iter().collect();
        let (found, mut kept, mut left) = (held.values().sum(), Vec::new(), Vec::new());
        for (&(row, copies), hash) in rows.iter().zip(&hashes) {
            match held.remove(hash).map(|held| held.checked_sub(copies)) {
                None => left.push((row, copies)),
                Some(None) => return Err(ApplyError::Miscounted),
                Some(Some(surplus)) => kept.extend((surplus > 0).then_some((row, surplus))),
            }
        }
        self.add(&format!("DELETE FROM {} WHERE {condition}", table.name), found).await?;
        self.insert(table, &kept).await.map(|()| left)
    }
}

/// `None` if a value cannot stand in such a list.
fn among_values(column: &ColumnShape, at: usize, rows: &[Copies<'_>]) -> Option<String> {
    let (mut literals, mut or_null) = (BTreeSet::new(), String::new());
    for value in rows.iter().map(|(row, _)| row.value(at)) {
        match value {
            Value::Null => or_null = format!(" OR {} IS NULL", column.name),
            Value::Float(_) | Value::Double(_) => return None,
            _ if column.can_list(value) => drop(literals.insert(column.literal(value))),
            _ => return None,
        }
    }
    let fits = !literals.is_empty() && literals.iter().all(|text| text.len() < VALUE_BYTES);
    fits.then(|| format!("({} IN ({}){or_null})", column.name, Vec::from_iter(literals).join(",")))
}

fn cell_sql(column: &ColumnShape) -> String {
    let name = &column.name;
    let text = match (&column.definition.kind, column.definition.type_name()) {
        (_, "enum" | "set" | "bit" | "year") => format!("CAST({name} AS UNSIGNED)"),
        (To::Integer { .. } | To::Decimal { .. }, _) => format!("{name} + 0"),
        (To::Float | To::Double, _) => format!("{name} + 0e0"),
        (To::Text { .. }, _) => format!("CONVERT({name} USING {})", column.charset),
        (To::Parsed, "uuid" | "inet4" | "inet6") => format!("CAST({name} AS BINARY)"),
        _ => name.clone(),
    };
    format!("IFNULL(HEX(CONCAT({text})), 'N')")
}

fn row_hash(table: &TableShape, row: &RowImage) -> String {
    let mut hash = Sha256::new();
    for (column, value) in
        table.columns.iter().zip(row.values()).filter(|(column, _)| column.is_stored())
    {
        hash.update(",");
        hash.update(
            cell_text(&column.definition.kind, value).map_or("N".to_owned(), hex::encode_upper),
        );
    }
    hex::encode(hash.finalize())
}

/// The value as a server prints it; `None` for NULL.
fn cell_text(kind: &To, value: Value<'_>) -> Option<Vec<u8>> {
    let double = |number: f64| {
        let mut text = String::new();
        print_double(number, false, &mut text);
        text
    };
    let fraction = match *kind {
        To::DateTime { scale } | To::Timestamp { scale } | To::Time { scale } if scale > 0 => {
            1 + usize::from(scale.min(6))
        }
        _ => 0,
    };
    let text = match value {
        Value::Null => return None,
        Value::Bytes(bytes) => return Some(bytes.to_vec()),
        Value::DateTime(at) => {
            let length = if matches!(kind, To::Date) { 10 } else { 19 + fraction };
            return Some(at.to_ascii()[..length].to_vec());
        }
        Value::Long(number) => number.to_string(),
        Value::Unsigned(number) => number.to_string(),
        Value::Float(number) => double(number.into()),
        Value::Double(number) => double(number),
        Value::Time(time) => {
            let text = time.to_string();
            let (whole, digits) = text.split_once('.').unwrap_or((&text, "000000"));
            format!("{whole}{:.fraction$}", format!(".{digits}"))
        }
    };
    Some(text.into_bytes())
}
