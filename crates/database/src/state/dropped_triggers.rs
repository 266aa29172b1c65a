//! A table in the target with the triggers that a copy has dropped and not yet created again. Each
//! is on record before it is dropped. The table is dropped once it is empty.

use std::collections::HashMap;

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, StateTable};
use datax_mysql_schema::{Object, ObjectKind};

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_dropped_triggers",
    database: None,
    format: 1,
    definition: "(table_name VARBINARY(256) NOT NULL, trigger_name VARBINARY(256) NOT NULL, \
        format INT NOT NULL, position INT NOT NULL, statement LONGBLOB NOT NULL, sql_mode BLOB NOT NULL, \
        collation_name VARBINARY(64) NOT NULL, PRIMARY KEY (table_name, trigger_name)) ENGINE=InnoDB \
        COMMENT 'datax-rs copy: the triggers that it has dropped and not created again'",
    remedy: "create its triggers yourself, and drop it",
};
const COLUMNS: &str = "table_name, trigger_name, statement, sql_mode, collation_name";

/// Each table's dropped triggers, in their order of firing.
pub async fn read(conn: &mut Connection) -> DbResult<HashMap<String, Vec<Object>>> {
    let mut triggers: HashMap<_, Vec<_>> = HashMap::new();
    for (table, name, statement, sql_mode, collation) in TABLE
        .read::<(String, String, Vec<u8>, String, String)>(conn, COLUMNS, "ORDER BY position")
        .await?
    {
        let mut trigger =
            Object::parse(ObjectKind::Trigger, &name, &statement, sql_mode, collation);
        trigger.database = conn.entered().map(str::to_owned);
        triggers.entry(table).or_default().push(trigger);
    }
    Ok(triggers)
}

/// Records each table's triggers.
pub async fn add(conn: &mut Connection, tables: &[(&str, &[Object])]) -> DbResult<()> {
    TABLE.create(conn).await?;
    // A trigger's text may be long, so each table gets a statement of its own.
    for (table, triggers) in tables {
        let row = |(position, trigger): (usize, &Object)| {
            let texts = [
                *table,
                &trigger.name,
                &trigger.statement(),
                &trigger.sql_mode,
                &trigger.collation,
            ];
            format!("{position}, {}", texts.map(utf8_literal).join(", "))
        };
        let rows = Vec::from_iter(triggers.iter().enumerate().map(row));
        TABLE.write(conn, ["REPLACE", &format!("position, {COLUMNS}"), ""], &rows).await?;
    }
    Ok(())
}
