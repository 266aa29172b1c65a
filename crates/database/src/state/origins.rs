//! A table in the target with a row for each table and each of its origins.

use std::collections::BTreeMap;

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, StateTable, json_literal};

use crate::origin::Origin;

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_origins",
    database: None,
    format: 1,
    definition: "(table_name VARBINARY(256) NOT NULL, source VARBINARY(500) NOT NULL, \
        format INT NOT NULL, origin MEDIUMBLOB NOT NULL, PRIMARY KEY (table_name, source)) ENGINE=InnoDB \
        COMMENT 'datax-rs copy: where the rows of each table came from'",
    remedy: "drop it, and copy again with --if-exists truncate",
};
const COLUMNS: &str = "table_name, source, origin";

pub async fn read(conn: &mut Connection) -> DbResult<BTreeMap<String, Vec<Origin>>> {
    let mut origins = BTreeMap::<_, Vec<_>>::new();
    for (table, name, json) in
        TABLE.read::<(String, String, Vec<u8>)>(conn, COLUMNS, "ORDER BY 1, 2").await?
    {
        origins.entry(table).or_default().push(Origin { name, ..TABLE.parse(&json)? });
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
        let new = after.iter().filter(|origin| !before.contains(origin));
        added.extend(new.map(|origin| format!("{}, {}", key(origin), json_literal(origin))));
    }
    if !added.is_empty() {
        TABLE.create(conn).await?;
    }
    if !(removed.is_empty() && added.is_empty()) {
        conn.run("BEGIN").await?;
        for key in removed {
            conn.run(&format!("DELETE FROM {TABLE} WHERE (table_name, source) = {key}")).await?;
        }
        TABLE.write(conn, ["INSERT IGNORE", COLUMNS, ""], &added).await?;
        conn.run("COMMIT").await?;
    }
    TABLE.forget(conn, &cleared).await
}
