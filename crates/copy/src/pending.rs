//! A table in the target that names the tables that still lack indexes or triggers. If a copy fails,
//! the next one knows by it to finish them. It is dropped once it is empty.

use std::collections::HashMap;

use datax_mysql_client::error::NO_SUCH_TABLE;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, DbResult};

pub const TABLE: &str = "_datax_rs_pending";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PendingDdl {
    Triggers,
    KeysAndTriggers,
}

/// By table.
pub async fn read(conn: &mut Connection) -> DbResult<HashMap<String, PendingDdl>> {
    let rows: Vec<(String, u32, bool)> =
        conn.rows(&format!("SELECT table_name, format, lacks_keys FROM {TABLE}")).await?;
    let entry = |(table, format, lacks_keys)| match (format, lacks_keys) {
        (FORMAT, true) => Ok((table, PendingDdl::KeysAndTriggers)),
        (FORMAT, false) => Ok((table, PendingDdl::Triggers)),
        _ => Err(DbError::Other(format!(
            "{TABLE} is in format {format}, and this release reads format {FORMAT}; finish the copy with the release that began it"
        ))),
    };
    rows.into_iter().map(entry).collect()
}

pub async fn add(conn: &mut Connection, pending_tables: &[(&str, PendingDdl)]) -> DbResult<()> {
    if pending_tables.is_empty() {
        return Ok(());
    }
    conn.run(&format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (table_name VARBINARY(256) NOT NULL PRIMARY KEY, format INT NOT NULL, \
         lacks_keys BOOL NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy: the tables that it has not finished'"
    ))
    .await?;
    let row = |(table, pending_ddl): &(&str, PendingDdl)| {
        format!(
            "({}, {FORMAT}, {})",
            utf8_literal(table),
            *pending_ddl == PendingDdl::KeysAndTriggers
        )
    };
    let rows: Vec<_> = pending_tables.iter().map(row).collect();
    conn.run(&format!(
        "REPLACE INTO {TABLE} (table_name, format, lacks_keys) VALUES {}",
        rows.join(",")
    ))
    .await
}

pub async fn settle(conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
    remove_rows(conn, TABLE, tables).await
}

/// Deletes what `record` says of these `tables`, and drops it if that leaves it empty.
pub async fn remove_rows(conn: &mut Connection, record: &str, tables: &[&str]) -> DbResult<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = tables.iter().map(|table| utf8_literal(table)).collect();
    match conn.run(&format!("DELETE FROM {record} WHERE table_name IN ({})", names.join(","))).await
    {
        Err(error) if error.code() == Some(NO_SUCH_TABLE) => return Ok(()),
        outcome => outcome?,
    }
    // The lock keeps out the rows of a copy of other tables. Without DROP, an empty table stays.
    if conn.run(&format!("LOCK TABLES {record} WRITE")).await.is_ok() {
        if conn.row(&format!("SELECT COUNT(*) = 0 FROM {record}")).await? {
            let _ = conn.run(&format!("DROP TABLE {record}")).await;
        }
        conn.run("UNLOCK TABLES").await?;
    }
    Ok(())
}
