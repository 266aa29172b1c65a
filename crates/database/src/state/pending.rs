//! A table in the target that names the tables that still lack indexes or triggers. If a copy fails,
//! the next one knows by it to finish them. It is dropped once it is empty.

use std::collections::HashMap;

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, StateTable};

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_pending",
    database: None,
    format: 1,
    definition: "(table_name VARBINARY(256) NOT NULL PRIMARY KEY, format INT NOT NULL, \
        lacks_keys BOOL NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy: the tables that it has not finished'",
    remedy: "drop it, and copy again with --create-missing",
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PendingDdl {
    Triggers,
    KeysAndTriggers,
}

pub async fn read(conn: &mut Connection) -> DbResult<HashMap<String, PendingDdl>> {
    let rows: Vec<(String, bool)> = TABLE.read(conn, "table_name, lacks_keys", "").await?;
    let pending =
        |lacks_keys| if lacks_keys { PendingDdl::KeysAndTriggers } else { PendingDdl::Triggers };
    Ok(rows.into_iter().map(|(table, lacks_keys)| (table, pending(lacks_keys))).collect())
}

pub async fn add(conn: &mut Connection, tables: &[(&str, PendingDdl)]) -> DbResult<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let row = |(table, pending): &(&str, PendingDdl)| {
        format!("{}, {}", utf8_literal(table), *pending == PendingDdl::KeysAndTriggers)
    };
    TABLE.create(conn).await?;
    TABLE
        .write(
            conn,
            ["REPLACE", "table_name, lacks_keys", ""],
            &Vec::from_iter(tables.iter().map(row)),
        )
        .await
}
