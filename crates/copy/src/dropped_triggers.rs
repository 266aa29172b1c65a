//! A table in the target with the triggers that a copy has dropped and not yet created again. Each
//! is on record before it is dropped. The table is dropped once it is empty.

use std::collections::HashMap;

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, DbResult};
use datax_mysql_schema::{Object, ObjectKind};

use crate::pending;

pub const TABLE: &str = "_datax_rs_dropped_triggers";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;

/// By table, in their order of firing.
pub async fn read(conn: &mut Connection) -> DbResult<HashMap<String, Vec<Object>>> {
    let formats: Vec<u32> =
        conn.rows(&format!("SELECT format FROM {TABLE} WHERE format <> {FORMAT} LIMIT 1")).await?;
    if let Some(format) = formats.first() {
        return Err(DbError::Other(format!(
            "{TABLE} is in format {format}, and this release reads format {FORMAT}; finish the copy with the release that began it"
        )));
    }
    let query = format!(
        "SELECT table_name, trigger_name, statement, sql_mode, collation_name FROM {TABLE} ORDER BY position"
    );
    let mut triggers: HashMap<_, Vec<_>> = HashMap::new();
    for (table, name, statement, sql_mode, collation) in
        conn.rows::<(String, String, Vec<u8>, String, String)>(&query).await?
    {
        triggers.entry(table).or_default().push(Object::parse(
            ObjectKind::Trigger,
            &name,
            &statement,
            sql_mode,
            collation,
        ));
    }
    Ok(triggers)
}

pub async fn add(conn: &mut Connection, table: &str, triggers: &[Object]) -> DbResult<()> {
    conn.run(&format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (table_name VARBINARY(256) NOT NULL, trigger_name VARBINARY(256) NOT NULL, \
         format INT NOT NULL, position INT NOT NULL, statement LONGBLOB NOT NULL, sql_mode BLOB NOT NULL, \
         collation_name VARBINARY(64) NOT NULL, PRIMARY KEY (table_name, trigger_name)) ENGINE=InnoDB \
         COMMENT 'datax-rs copy: the triggers that it has dropped and not created again'"
    ))
    .await?;
    for (position, trigger) in triggers.iter().enumerate() {
        let [table, name, statement, sql_mode, collation] =
            [table, &trigger.name, &trigger.statement(), &trigger.sql_mode, &trigger.collation]
                .map(utf8_literal);
        conn.run(&format!(
            "REPLACE INTO {TABLE} (table_name, trigger_name, format, position, statement, sql_mode, collation_name) \
             VALUES ({table}, {name}, {FORMAT}, {position}, {statement}, {sql_mode}, {collation})"
        ))
        .await?;
    }
    Ok(())
}

pub async fn settle(conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
    pending::remove_rows(conn, TABLE, tables).await
}
