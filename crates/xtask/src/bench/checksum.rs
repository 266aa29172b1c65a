//! A count and a sum of row hashes, computed by the server.

use anyhow::{Context, Result};
use datax_testdb::Database;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    pub rows: u64,
    /// The sum of the row hashes, as XOR would cancel a doubled pair.
    sum: u128,
}

pub fn checksum(database: &Database, tables: &[String], condition: &str) -> Result<Checksum> {
    let mut client = database.connect()?;
    let mut total = Checksum::default();
    for table in tables {
        let columns = client.rows(&format!("SHOW COLUMNS FROM {table}"))?;
        let cell =
            |column: &Vec<String>| format!("IFNULL(CAST(`{}` AS BINARY), 'NULL')", column[0]);
        let cells = columns.iter().map(cell).collect::<Vec<_>>().join(", ");
        let answer = client.value(&format!(
            "SELECT COUNT(*), IFNULL(SUM(CRC32(CONCAT_WS(X'1F', '{table}', {cells}))), 0) FROM {table} WHERE {condition}"
        ))?;
        let (rows, sum) = answer.split_once('|').context("no checksum")?;
        total.rows += rows.parse::<u64>()?;
        total.sum += sum.parse::<u128>()?;
    }
    Ok(total)
}
