//! A table in the target with a row for each table and each of its origins.

use std::collections::BTreeMap;

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, DbResult};

use super::origin::Origin;
use crate::pending;

pub const TABLE: &str = "_datax_rs_origins";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;
const ROWS_PER_STATEMENT: usize = 200;

pub async fn read(conn: &mut Connection) -> DbResult<BTreeMap<String, Vec<Origin>>> {
    let query = format!("SELECT table_name, source, format, origin FROM {TABLE} ORDER BY 1, 2");
    let mut origins = BTreeMap::<_, Vec<_>>::new();
    for (table, name, format, json) in conn.rows::<(String, String, u32, Vec<u8>)>(&query).await? {
        if format != FORMAT {
            return Err(DbError::Other(format!(
                "{TABLE} is in format {format}, and this release reads format {FORMAT}; use the release that wrote it"
            )));
        }
        let origin = serde_json::from_slice(&json).map_err(|_| {
            DbError::Other(format!(
                "{TABLE} is damaged; drop it, and copy again with --if-exists truncate"
            ))
        })?;
        origins.entry(table).or_default().push(Origin { name, ..origin });
    }
    Ok(origins)
}

/// Each change is a table with its origins before and after. Rows that another copy has added
/// meanwhile stay.
pub async fn update<'a>(
    conn: &mut Connection,
    changes: impl Iterator<Item = (&'a str, &'a [Origin], &'a [Origin])>,
) -> DbResult<()> {
    let (mut cleared, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for (table, before, after) in changes {
        let key = |origin: &Origin| [table, &origin.name].map(utf8_literal).join(", ");
        if after.is_empty() {
            cleared.extend((!before.is_empty()).then_some(table));
            continue;
        }
        let gone = before.iter().filter(|origin| !after.contains(origin));
        removed.extend(gone.map(|origin| format!("({})", key(origin))));
        added.extend(after.iter().filter(|origin| !before.contains(origin)).map(|origin| {
            let json = utf8_literal(&serde_json::json!(origin).to_string());
            format!("({}, {FORMAT}, {json})", key(origin))
        }));
    }
    if !added.is_empty() && conn.describe(&format!("SELECT 1 FROM {TABLE}")).await.is_err() {
        conn.run(&format!(
            "CREATE TABLE IF NOT EXISTS {TABLE} (table_name VARBINARY(256) NOT NULL, source VARBINARY(500) NOT NULL, \
             format INT NOT NULL, origin MEDIUMBLOB NOT NULL, PRIMARY KEY (table_name, source)) ENGINE=InnoDB \
             COMMENT 'datax-rs copy: where the rows of each table came from'"
        ))
        .await?;
    }
    let deletes = removed.chunks(ROWS_PER_STATEMENT).map(|keys| {
        format!("DELETE FROM {TABLE} WHERE (table_name, source) IN ({})", keys.join(","))
    });
    let inserts = added.chunks(ROWS_PER_STATEMENT).map(|rows| {
        format!(
            "INSERT IGNORE INTO {TABLE} (table_name, source, format, origin) VALUES {}",
            rows.join(",")
        )
    });
    if !(removed.is_empty() && added.is_empty()) {
        conn.run("BEGIN").await?;
        for statement in deletes.chain(inserts) {
            conn.run(&statement).await?;
        }
        conn.run("COMMIT").await?;
    }
    pending::remove_rows(conn, TABLE, &cleared).await
}
