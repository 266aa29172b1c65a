//! Follows one table's preSql without running it, and finds a statement that empties a source.

use std::collections::HashMap;

use datax_mysql_client::DbResult;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::same_data::{Overlap, ServerPair, SourceRows, stored_code};
use datax_mysql_client::sql::{Sql, TableName, only_shapes_session, utf8_literal};

use super::effects::{Effect, Selection};
use super::expansion::effects_of;

pub struct Simulation<'a, 'b> {
    pub servers: &'a mut ServerPair<'b>,
    pub rows: &'a SourceRows,
    pub reads: &'a HashMap<TableName, Vec<Option<String>>>,
    /// What the statements so far remove from each table. Together they may leave no row.
    pub removals: HashMap<TableName, Vec<Selection>>,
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
                    // The statement may need a table that an earlier statement makes.
                    unless_refused(self.servers.target.run(&text).await)?;
                    database = self.servers.target.database().await?;
                    continue;
                }
                for (effect, database) in
                    effects_of(self.servers.target, &statement, &database).await?
                {
                    if let Effect::Fills(table) = &effect {
                        self.removals.remove(&table.in_database(&database));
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
        let removals = self.removals.entry(tables[0].clone()).or_default();
        if !removals.contains(selection) {
            removals.push(selection.clone());
        }
        let all = removals.clone();
        for selections in [&all[..], std::slice::from_ref(selection)] {
            for condition in read.as_deref().into_iter().chain(["TRUE"]) {
                // A condition may use an alias or a variable that only its own statement has.
                let counting = self.remove_all(&tables[0], selections, condition).await;
                if let Some(removes_all) = unless_refused(counting)? {
                    return Ok(removes_all.then_some(overlap));
                }
            }
        }
        Ok(None)
    }

    /// Whether some rows of `table` meet the reader's `condition`, and all of those would go.
    async fn remove_all(
        &mut self,
        table: &TableName,
        selections: &[Selection],
        condition: &str,
    ) -> DbResult<bool> {
        let count = |query: String| format!("SELECT COUNT(*) FROM (SELECT {query}) counted");
        let (conn, mut removed, mut uncounted) =
            (&mut *self.servers.target, 0, format!("({condition})"));
        // A condition tells later selections which rows are counted; a partition or a limit cannot.
        let mut selections: Vec<_> = selections.iter().collect();
        selections
            .sort_by_key(|selection| selection.condition.is_none() || selection.limit.is_some());
        for Selection { rows, from, condition: own, limit } in selections {
            let clause = limit.as_ref().map(|count| format!(" LIMIT {count}")).unwrap_or_default();
            let selected = own.as_deref().unwrap_or("TRUE");
            let query =
                count(format!("{rows} FROM {from} WHERE ({selected}) AND {uncounted}{clause}"));
            removed += conn.row::<u64>(&query).await?;
            if own.is_some() && limit.is_none() {
                uncounted += &format!(" AND ({selected}) IS NOT TRUE");
            }
        }
        let read =
            count(format!("1 FROM {} WHERE {condition} LIMIT {}", table.quoted(), removed + 1));
        Ok((1..=removed).contains(&conn.row(&read).await?))
    }

    async fn tables_of(&mut self, database: &str) -> DbResult<Vec<TableName>> {
        let query = format!(
            "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE <> 'VIEW' AND TABLE_SCHEMA = {}",
            stored_code::stored_name(database)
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
