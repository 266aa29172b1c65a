//! Follows one table's preSql without running it, and finds a statement that empties a source.

use std::collections::{HashMap, HashSet};

use super::effects::{self, Effect, Selection};
use crate::error::{DbResult, unless_refused};
use crate::same_data::{Overlap, ServerPair, SourceRows};
use crate::sql::{Sql, TableName, only_shapes_session, utf8_literal};

pub struct Simulation<'a, 'b> {
    pub servers: &'a mut ServerPair<'b>,
    pub rows: &'a SourceRows,
    pub reads: &'a HashMap<TableName, Vec<Option<String>>>,
}

/// A statement of preSql, by its place, that leaves a source table without its rows.
pub type Finding = (usize, Overlap);

impl Simulation<'_, '_> {
    /// A job may empty and fill a table in order to read it, unless that is its own `target`.
    pub async fn run(&mut self, target: &str, statements: &[String]) -> DbResult<Option<Finding>> {
        let (conn, mut emptied) = (&mut *self.servers.target, Vec::<Finding>::new());
        let (mut database, has_escapes) =
            (conn.database().await?, conn.reads_backslash_escapes().await?);
        let target = Sql::scan(target).reference_at(0).map(|table| table.in_database(&database));
        let own =
            self.servers.overlap(target.as_slice(), self.rows).await?.map(|overlap| overlap.read);
        for (index, text) in statements.iter().enumerate() {
            for statement in Sql::scan_with(text, has_escapes).statements() {
                let text = statement.to_string();
                if only_shapes_session(&text) {
                    // It may need a table that an earlier statement makes.
                    unless_refused(self.servers.target.run(&text).await)?;
                    database = self.servers.target.database().await?;
                    continue;
                }
                for (effect, database) in self.effects_of(&statement, &database).await? {
                    if let Effect::Fills(table) = &effect {
                        let filled = self
                            .servers
                            .overlap(&[table.in_database(&database)], self.rows)
                            .await?;
                        let filled = filled
                            .map(|overlap| overlap.read)
                            .filter(|read| Some(read) != own.as_ref());
                        emptied.retain(|(_, overlap)| Some(&overlap.read) != filled.as_ref());
                    }
                    emptied.extend(
                        self.emptied_by(&effect, &database).await?.map(|overlap| (index, overlap)),
                    );
                }
            }
        }
        Ok(emptied.into_iter().next())
    }

    /// In order, those of the procedures and prepared statements that it runs included. Each comes
    /// with the database that its names stand in.
    async fn effects_of(
        &mut self,
        statement: &Sql,
        database: &str,
    ) -> DbResult<Vec<(Effect, String)>> {
        let in_reverse = |sql: &Sql, database: &str| {
            let effects: Vec<_> =
                sql.statements().flat_map(|statement| effects::of(&statement)).collect();
            effects
                .into_iter()
                .rev()
                .map(|effect| (effect, database.to_owned()))
                .collect::<Vec<_>>()
        };
        let (mut waiting, mut found, mut seen) =
            (in_reverse(statement, database), Vec::new(), HashSet::new());
        while let Some((effect, database)) = waiting.pop() {
            let (query, database) = match &effect {
                Effect::Calls(procedure) => {
                    let TableName { database, table: name } = procedure.in_database(&database);
                    let query = format!(
                        "SELECT MAX(ROUTINE_DEFINITION) FROM information_schema.ROUTINES \
                         WHERE ROUTINE_TYPE = 'PROCEDURE' AND ROUTINE_SCHEMA = {} AND ROUTINE_NAME = CONVERT({} USING utf8)",
                        utf8_literal(&database),
                        utf8_literal(&name)
                    );
                    (query, database)
                }
                Effect::Executes(expression) => (format!("SELECT {expression}"), database),
                _ => {
                    found.push((effect, database));
                    continue;
                }
            };
            if seen.insert(query.clone()) {
                let text: Option<Option<Vec<u8>>> =
                    unless_refused(self.servers.target.row(&query).await)?;
                let text = text.flatten().unwrap_or_default();
                waiting.extend(in_reverse(&Sql::scan(&String::from_utf8_lossy(&text)), &database));
            }
        }
        Ok(found)
    }

    async fn emptied_by(&mut self, effect: &Effect, database: &str) -> DbResult<Option<Overlap>> {
        let tables = match effect {
            Effect::Empties(table) | Effect::Deletes(table) | Effect::Removes(table, _) => {
                vec![table.in_database(database)]
            }
            Effect::DropsDatabase(name) => self.tables_of(name).await?,
            _ => return Ok(None),
        };
        let mut written = tables.clone();
        if matches!(effect, Effect::Deletes(_) | Effect::Removes(..)) {
            written.extend(self.cascades(&tables).await?);
        }
        let Some(overlap) = self.servers.overlap(&written, self.rows).await? else {
            self.servers.warn_of_doubt(&written, self.rows);
            return Ok(None);
        };
        let Effect::Removes(_, selection) = effect else { return Ok(Some(overlap)) };
        let conditions = match self.reads.get(&overlap.read) {
            Some(conditions) if overlap.written == tables[0] => conditions.clone(),
            _ => Vec::new(),
        };
        let read = conditions.into_iter().collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        let read = read.map(|conditions| format!("({})", conditions.join(") OR (")));
        for condition in read.as_deref().into_iter().chain(["TRUE"]) {
            // The reader's condition may use an alias or a variable that only its own query has.
            if let Some(removes_all) =
                unless_refused(self.removes_all(&tables[0], selection, condition).await)?
            {
                return Ok(removes_all.then_some(overlap));
            }
        }
        Ok(None)
    }

    /// Whether some rows of `table` meet the reader's `condition`, and all of those would go.
    async fn removes_all(
        &mut self,
        table: &TableName,
        selection: &Selection,
        condition: &str,
    ) -> DbResult<bool> {
        let Selection { from, condition: own, limit } = selection;
        let count = |rows: String| format!("SELECT COUNT(*) FROM (SELECT 1 FROM {rows}) counted");
        let limit = limit.as_ref().map(|count| format!(" LIMIT {count}")).unwrap_or_default();
        let own = own.as_deref().unwrap_or("TRUE");
        let conn = &mut *self.servers.target;
        let removed: u64 =
            conn.row(&count(format!("{from} WHERE ({own}) AND ({condition}){limit}"))).await?;
        let read = count(format!("{} WHERE {condition} LIMIT {}", table.quoted(), removed + 1));
        Ok(removed > 0 && conn.row::<u64>(&read).await? == removed)
    }

    async fn tables_of(&mut self, database: &str) -> DbResult<Vec<TableName>> {
        let query = format!(
            "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE <> 'VIEW' AND TABLE_SCHEMA = \
             IF(@@lower_case_table_names = 1, LOWER(CONVERT({0} USING utf8)), {0})",
            utf8_literal(database)
        );
        let names: Vec<String> = self.servers.target.rows(&query).await?;
        Ok(names.iter().map(|name| TableName::new(database, name)).collect())
    }

    /// The tables whose rows go when rows of `parents` are deleted.
    async fn cascades(&mut self, parents: &[TableName]) -> DbResult<Vec<TableName>> {
        let (mut waiting, mut found) = (parents.to_vec(), Vec::new());
        while let Some(TableName { database, table }) = waiting.pop() {
            let query = format!(
                "SELECT CONSTRAINT_SCHEMA, TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS \
                 WHERE @@foreign_key_checks AND DELETE_RULE = 'CASCADE' AND CONSTRAINT_SCHEMA IN ({}) \
                 AND UNIQUE_CONSTRAINT_SCHEMA = {} AND REFERENCED_TABLE_NAME = {}",
                self.rows
                    .databases()
                    .map(utf8_literal)
                    .chain([utf8_literal(&database)])
                    .collect::<Vec<_>>()
                    .join(","),
                utf8_literal(&database),
                utf8_literal(&table)
            );
            for (database, table) in self.servers.target.rows::<(String, String)>(&query).await? {
                let child = TableName { database, table };
                if !found.contains(&child) {
                    found.push(child.clone());
                    waiting.push(child);
                }
            }
        }
        Ok(found)
    }
}
