//! Looks tables up on one connection. MySQL 8 takes milliseconds for each question to its catalog
//! views, so what many tables share is asked once.

use std::collections::{HashMap, HashSet};

use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{
    Connection, DbError, DbResult, Grants, MANY_TABLES, TableColumn, catalog,
};
use mysql_async::{Column, Row};

use super::table::{Table, Triggers};

#[derive(Default)]
pub struct TableLookup {
    /// Unset until a table is described.
    grants: Option<Grants>,
    /// Definitions that were read ahead of their use, by table.
    definitions: HashMap<String, Option<String>>,
    /// What [`all_of`] each table gives, if that was read ahead too.
    described: HashMap<String, Vec<Column>>,
    columns_by_definition: HashMap<String, Vec<TableColumn>>,
    /// The tables that have triggers, by database, in lower case. Kept only while no preSql can add a
    /// trigger.
    tables_with_triggers: Option<HashMap<String, HashSet<String>>>,
}

impl TableLookup {
    /// Reads the definitions of `tables` that are about to be described, and that nothing changes meanwhile.
    pub async fn read_ahead(&mut self, conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
        let definitions = catalog::bodies(conn, tables).await?;
        self.definitions = tables.iter().map(|&name| name.to_owned()).zip(definitions).collect();
        if tables.len() >= MANY_TABLES {
            self.tables_with_triggers.get_or_insert_default();
            let defined = tables
                .iter()
                .filter(|name| self.definitions.get(**name).is_some_and(Option::is_some));
            self.described = conn.describe_each(defined.map(|name| all_of(name)).collect()).await?;
            self.read_columns_ahead(conn).await?;
            // The session would otherwise keep DDL on these tables waiting.
            conn.run("ROLLBACK").await?;
        }
        Ok(())
    }

    /// Lists the columns of one table for each definition.
    async fn read_columns_ahead(&mut self, conn: &mut Connection) -> DbResult<()> {
        let by_key = |(name, definition): (&'_ String, &Option<String>)| {
            Some((columns_key(definition.as_deref()?)?, name.clone()))
        };
        let mut distinct: HashMap<_, _> = self.definitions.iter().filter_map(by_key).collect();
        distinct.retain(|key, _| !self.columns_by_definition.contains_key(key));
        let (keys, names): (Vec<_>, Vec<_>) = distinct.into_iter().unzip();
        let listed = keys.into_iter().zip(TableColumn::list_each(conn, &names).await?);
        self.columns_by_definition
            .extend(listed.filter_map(|(key, columns)| Some((key, columns.ok()?))));
        Ok(())
    }

    pub async fn describe(&mut self, conn: &mut Connection, name: &str) -> DbResult<Table> {
        let definition = match self.definitions.remove(name) {
            Some(definition) => definition,
            None => catalog::body(conn, name).await?,
        };
        let columns = self.columns(conn, name, definition.as_deref()).await?;
        // The server resolves the name, however the job quoted or qualified it.
        let no_columns = || {
            DbError::Other(
                "the server lists no column of it; spell the database and the table as SHOW does"
                    .to_owned(),
            )
        };
        let first = identifier(&columns.first().ok_or_else(no_columns)?.name);
        let described = match self.described.remove(&all_of(name)) {
            Some(described) => described,
            None => conn.describe(&format!("SELECT {first} FROM {name}")).await?,
        };
        let origin = described.first().ok_or_else(no_columns)?;
        let (database, table) =
            (origin.schema_str().into_owned(), origin.org_table_str().into_owned());

        // Some sql_modes leave the engine out of the definition.
        let options = definition.as_deref().and_then(|text| text.split_once("\n) ENGINE="));
        let engine = match options.and_then(|(_, rest)| rest.split_whitespace().next()) {
            Some(engine) => Some(engine.to_owned()),
            None => {
                let (database, table) = (utf8_literal(&database), utf8_literal(&table));
                conn.row(&format!("SELECT MAX(ENGINE) FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table}"))
                    .await?
            }
        };
        let has_triggers = self.has_triggers(conn, &database, &table).await?;
        let grants = match self.grants.take() {
            Some(grants) => grants,
            None => Grants::fetch(conn).await,
        };
        let sees_triggers = self.grants.insert(grants).can_see_triggers(&database, &table);
        let triggers = match has_triggers {
            true => Triggers::Some,
            false if sees_triggers => Triggers::None,
            false => Triggers::Unknown,
        };
        let engine = engine.unwrap_or_default().to_lowercase();
        Ok(Table {
            name: name.to_owned(),
            resolved: (database, table),
            definition,
            columns,
            engine,
            triggers,
        })
    }

    async fn columns(
        &mut self,
        conn: &mut Connection,
        name: &str,
        definition: Option<&str>,
    ) -> DbResult<Vec<TableColumn>> {
        let key = definition.and_then(columns_key);
        if let Some(known) = key.as_ref().and_then(|key| self.columns_by_definition.get(key)) {
            return Ok(known.clone());
        }
        let columns = TableColumn::list(conn, name).await?;
        self.columns_by_definition.extend(key.map(|key| (key, columns.clone())));
        Ok(columns)
    }

    async fn has_triggers(
        &mut self,
        conn: &mut Connection,
        database: &str,
        table: &str,
    ) -> DbResult<bool> {
        let query = format!(
            "SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS \
             WHERE EVENT_MANIPULATION = 'INSERT' AND EVENT_OBJECT_SCHEMA = {}",
            utf8_literal(database)
        );
        let Some(by_database) = &mut self.tables_with_triggers else {
            let own = format!("{query} AND EVENT_OBJECT_TABLE = {}", utf8_literal(table));
            return Ok(!conn.rows::<Row>(&own).await?.is_empty());
        };
        if !by_database.contains_key(database) {
            let names = conn.rows::<String>(&query).await?;
            by_database.insert(
                database.to_owned(),
                names.iter().map(|name| name.to_lowercase()).collect(),
            );
        }
        Ok(by_database[database].contains(&table.to_lowercase()))
    }
}

/// What all tables with the same columns share. A definition without its options does not show the
/// columns' default charset.
fn columns_key(definition: &str) -> Option<String> {
    definition.contains("\n) ENGINE=").then(|| catalog::without_counter(definition))
}

fn all_of(table: &str) -> String {
    format!("SELECT * FROM {table}")
}
