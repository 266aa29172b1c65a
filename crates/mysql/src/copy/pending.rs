//! A table in the target that names the tables still owed indexes or triggers. If a copy fails,
//! the next one knows by it to finish them. It is dropped once it is empty.

use std::collections::HashMap;

use crate::error::{DbError, DbResult, NO_SUCH_TABLE};
use crate::link::Link;
use crate::sql::utf8_literal;

pub const TABLE: &str = "_datax_rs_pending";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owed {
    Triggers,
    KeysAndTriggers,
}

/// By table.
pub async fn read(link: &mut Link) -> DbResult<HashMap<String, Owed>> {
    let rows: Vec<(String, u32, bool)> =
        link.rows(&format!("SELECT table_name, format, lacks_keys FROM {TABLE}")).await?;
    let entry = |(table, format, lacks_keys)| match (format, lacks_keys) {
        (FORMAT, true) => Ok((table, Owed::KeysAndTriggers)),
        (FORMAT, false) => Ok((table, Owed::Triggers)),
        _ => Err(DbError::Other(format!(
            "{TABLE} is in format {format}, and this release reads format {FORMAT}; finish the copy with the release that began it"
        ))),
    };
    rows.into_iter().map(entry).collect()
}

pub async fn add(link: &mut Link, debts: &[(&str, Owed)]) -> DbResult<()> {
    if debts.is_empty() {
        return Ok(());
    }
    link.run(&format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (table_name VARBINARY(256) NOT NULL PRIMARY KEY, format INT NOT NULL, \
         lacks_keys BOOL NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy: the tables that it has not finished'"
    ))
    .await?;
    let row = |(table, owed): &(&str, Owed)| {
        format!("({}, {FORMAT}, {})", utf8_literal(table), *owed == Owed::KeysAndTriggers)
    };
    let rows: Vec<_> = debts.iter().map(row).collect();
    link.run(&format!(
        "REPLACE INTO {TABLE} (table_name, format, lacks_keys) VALUES {}",
        rows.join(",")
    ))
    .await
}

pub async fn settle(link: &mut Link, tables: &[&str]) -> DbResult<()> {
    remove_rows(link, TABLE, tables).await
}

/// Deletes what `record` says of these `tables`, and drops it if that leaves it empty.
pub async fn remove_rows(link: &mut Link, record: &str, tables: &[&str]) -> DbResult<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = tables.iter().map(|table| utf8_literal(table)).collect();
    match link.run(&format!("DELETE FROM {record} WHERE table_name IN ({})", names.join(","))).await
    {
        Err(error) if error.code() == Some(NO_SUCH_TABLE) => return Ok(()),
        outcome => outcome?,
    }
    // The lock keeps out the rows of a copy of other tables. Without DROP, an empty table stays.
    if link.run(&format!("LOCK TABLES {record} WRITE")).await.is_ok() {
        if link.row(&format!("SELECT COUNT(*) = 0 FROM {record}")).await? {
            let _ = link.run(&format!("DROP TABLE {record}")).await;
        }
        link.run("UNLOCK TABLES").await?;
    }
    Ok(())
}
