//! What databases hold, as far as the login can see it. It can be stored, to stand in for its server.

use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbError, DbResult};
use serde::{Deserialize, Serialize};

use crate::object::{Object, ObjectKind};
use crate::table::TableDefinition;

/// These engines' rows live elsewhere, so writing to a copy of one would write to the source.
const PASS_THROUGH_ENGINES: [&str; 5] = ["federated", "connect", "spider", "sphinx", "mrg_myisam"];

const ROUTINES: &str = "SELECT ROUTINE_TYPE, ROUTINE_NAME, NULL FROM information_schema.ROUTINES \
    WHERE ROUTINE_SCHEMA = DATABASE() ORDER BY 1, 2";
const TRIGGERS: &str = "SELECT 'TRIGGER', TRIGGER_NAME, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS \
    WHERE EVENT_OBJECT_SCHEMA = DATABASE() ORDER BY 3, ACTION_ORDER";
const EVENTS: &str = "SELECT 'EVENT', EVENT_NAME, NULL FROM information_schema.EVENTS \
    WHERE EVENT_SCHEMA = DATABASE() ORDER BY 2";

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    pub tables: Vec<ListedTable>,
    /// Triggers are in their order of firing.
    pub objects: Vec<ListedObject>,
    /// Objects of other kinds, such as MariaDB's sequences and packages, each with its kind.
    pub others: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedTable {
    pub name: TableName,
    /// The engine's name, in lower case.
    pub engine: String,
    /// An estimate of its size.
    pub bytes: u64,
    pub has_history: bool,
    /// `None` until it is loaded.
    pub definition: Option<TableDefinition>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedObject {
    pub kind: ObjectKind,
    pub name: String,
    /// A trigger's table.
    pub table: Option<String>,
}

impl ListedTable {
    pub fn has_own_rows(&self) -> bool {
        !PASS_THROUGH_ENGINES.contains(&self.engine.as_str())
    }

    /// Loads the definitions of the `tables`, which are in the connection's database. Gives those that
    /// the server refuses, each with the cause.
    pub async fn load_definitions(
        conn: &mut Connection,
        tables: &mut [&mut Self],
    ) -> DbResult<Vec<(TableName, DbError)>> {
        let names: Vec<_> = tables.iter().map(|table| identifier(&table.name.table)).collect();
        let mut refused = Vec::new();
        for (table, definition) in
            tables.iter_mut().zip(TableDefinition::fetch_each(conn, &names).await?)
        {
            match definition {
                Ok(definition) => table.definition = Some(definition),
                Err(error) => refused.push((table.name.clone(), error)),
            }
        }
        Ok(refused)
    }
}

impl Catalog {
    /// Lists the connection's current database, whose tables it names after this spelling of the
    /// `database`. Only `with_sizes` does the server open each table.
    pub async fn list(conn: &mut Connection, database: &str, with_sizes: bool) -> DbResult<Self> {
        let mut catalog = Self::default();
        let details =
            if with_sizes { "LOWER(IFNULL(ENGINE, '')), IFNULL(DATA_LENGTH, 0)" } else { "'', 0" };
        let tables = format!(
            "SELECT TABLE_NAME, TABLE_TYPE, {details} FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() ORDER BY 1"
        );
        let [tables, routines, triggers, events] =
            conn.rows_of_each([&tables, ROUTINES, TRIGGERS, EVENTS]).await?;
        for (name, kind, engine, bytes) in
            tables.collect::<(String, String, String, u64), Vec<_>>()?
        {
            match kind.as_str() {
                "BASE TABLE" | "SYSTEM VERSIONED" => catalog.tables.push(ListedTable {
                    name: TableName::new(database, &name),
                    definition: None,
                    engine,
                    bytes,
                    has_history: kind != "BASE TABLE",
                }),
                _ => catalog.add(&kind, name, None),
            }
        }
        for objects in [routines, triggers, events] {
            for (kind, name, table) in
                objects.collect::<(String, String, Option<String>), Vec<_>>()?
            {
                catalog.add(&kind, name, table);
            }
        }
        Ok(catalog)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tables
            .iter()
            .map(|table| &table.name.table)
            .chain(self.objects.iter().map(|object| &object.name))
    }

    pub fn has(&self, object: &Object) -> bool {
        self.objects.iter().any(|held| held.kind == object.kind && held.name == object.name)
    }

    fn add(&mut self, kind: &str, name: String, table: Option<String>) {
        match ObjectKind::ALL.into_iter().find(|known| known.keyword().eq_ignore_ascii_case(kind)) {
            Some(kind) => self.objects.push(ListedObject { kind, name, table }),
            None => self.others.push((kind.to_lowercase(), name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_catalog_gives_the_same_bytes_back() {
        let text = b"CREATE TABLE `t` (\n  `b` binary(2) DEFAULT '\xff\0',\n  KEY `k` (`b`)\n) ENGINE=InnoDB";
        let table = |database| ListedTable {
            name: TableName::new(database, "t"),
            engine: "innodb".to_owned(),
            bytes: 1,
            has_history: false,
            definition: TableDefinition::parse(text),
        };
        let catalog = Catalog { tables: vec![table("a"), table("b")], ..Catalog::default() };
        let stored: Catalog =
            serde_json::from_str(&serde_json::to_string(&catalog).unwrap()).unwrap();
        let statements = |catalog: &Catalog| -> Vec<_> {
            let statement = |table: &ListedTable| {
                table.definition.as_ref().unwrap().statement(&table.name.quoted())
            };
            catalog.tables.iter().map(statement).collect()
        };
        assert_eq!(statements(&stored), statements(&catalog));
        assert!(
            statements(&stored)[1].starts_with("CREATE TABLE `b`.`t` (\n  `b` binary(2) DEFAULT")
        );
    }
}
