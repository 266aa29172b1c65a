//! A short hash of a query's columns.

use mysql_async::Column;
use mysql_async::consts::ColumnType as Wire;
use sha2::{Digest, Sha256};

/// Changes with the columns' names, order, kinds and collations, but not when one is widened.
/// Ledgers store it.
pub fn of_columns(columns: &[Column]) -> String {
    let mut hash = Sha256::new();
    for column in columns {
        let kind = match column.column_type() {
            Wire::MYSQL_TYPE_TINY
            | Wire::MYSQL_TYPE_SHORT
            | Wire::MYSQL_TYPE_INT24
            | Wire::MYSQL_TYPE_LONG => Wire::MYSQL_TYPE_LONGLONG,
            Wire::MYSQL_TYPE_BLOB => Wire::MYSQL_TYPE_VAR_STRING,
            other => other,
        };
        let name = column.name_str().to_lowercase();
        hash.update(format!("{name}\0{}\0{}\0", kind as u8, column.character_set()));
    }
    hex::encode(&hash.finalize()[..8])
}
