//! Runs the source's DDL in its place in the log. The tables of a statement that cannot be run, or
//! whose result is in doubt, become stale.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use datax_binlog::Statement;
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{excerpt, identifier};
use datax_mysql_client::{DbResult, Fault, TableColumn};
use datax_mysql_schema::TableDefinition;
use tracing::info;

use super::Replay;
use crate::cascades::{Cascade, acting_references};
use crate::ddl::{Dialects, Outcome, Translated, Verb};
use crate::resync::column_names;
use crate::state::{Intent, short_hash};

/// Those of some tables that the target has.
type Definitions = BTreeMap<String, TableDefinition>;

impl Replay<'_> {
    /// `tables` are all that the `statement` may be about.
    pub(super) async fn define(
        &mut self,
        statement: &Statement,
        tables: &BTreeSet<String>,
    ) -> Result<()> {
        let hash = short_hash([&statement.text[..], &statement.started.to_le_bytes()].concat());
        // After a failover, the statements may come in another order.
        if let Some(other) = self.record.state.intent.take_if(|intent| intent.statement != hash) {
            self.mark_each_stale(&other.tables, "DDL on it was cut short");
        }
        let outcome = self.replay_ddl(statement, tables, hash).await?;
        self.record.state.intent = None;
        if let Err(cause) = outcome {
            self.mark_each_stale(tables, &format!("the source has run DDL on it that {cause}"));
        }
        Ok(())
    }

    /// The inner error says why the tables need a resync.
    async fn replay_ddl(
        &mut self,
        statement: &Statement,
        tables: &BTreeSet<String>,
        hash: String,
    ) -> Result<Result<(), String>> {
        if !self.touched.is_empty() {
            return Ok(Err("is inside a transaction".to_owned()));
        }
        // A change of the session's settings would commit the rows so far without their position.
        self.commit_if_changed().await?;
        let dialects = self.dialects().await?;
        let ddl = match Translated::new(statement, self.scope(), dialects.translator()) {
            Ok(ddl) => ddl,
            Err(cause) => return Ok(Err(cause.to_owned())),
        };
        let (state, named) = (&self.record.state, BTreeSet::from_iter(ddl.tables.iter().cloned()));
        if named.iter().chain(&ddl.model).any(|table| state.stale.contains(table)) {
            return Ok(Err("also names a table that awaits repair".to_owned()));
        } else if tables.difference(&named).any(|table| state.followed.contains_key(table)) {
            return Ok(Err("is not understood".to_owned()));
        } else if named.is_empty() {
            return Ok(Ok(()));
        }
        let before = self.definitions(named.iter().chain(&ddl.model)).await?;
        let texts =
            before.iter().map(|(name, table)| format!("{name} {}", table.without_counter()));
        let intent = Intent {
            tables: named.clone(),
            statement: hash,
            before: short_hash(String::from_iter(texts)),
        };
        let has_run = match &self.record.state.intent {
            Some(earlier) if earlier.before != intent.before => ddl.verb != Verb::Drop,
            Some(_) if ddl.may_swap() => return Ok(Err("was cut short".to_owned())),
            None if !named
                .iter()
                .chain(&ddl.model)
                .all(|table| self.is_as_followed(table, before.get(table))) =>
            {
                return Ok(Err("meets a table or a column that only one side has".to_owned()));
            }
            _ => false,
        };
        let columns_before = if has_run { None } else { Some(self.columns(&ddl).await?) };
        let (zone, has_zone) =
            Dialects::zone(statement, [&mut self.server.conn, &mut self.owner.conn]).await?;
        if !has_run {
            self.record.state.intent.get_or_insert(intent);
            self.add_databases(&named).await?;
            let sql = ddl.sql.to_string();
            let outcome = dialects.run(&mut self.owner.conn, statement, &zone, &sql).await;
            match outcome {
                Err(error) if !matches!(error.fault(), Fault::Job | Fault::Row) => {
                    return Err(error.into());
                }
                _ => self.owner.restore_settings().await?,
            }
            if let Err(error) = outcome {
                return Ok(Err(format!("the target refuses: {error}")));
            }
            info!(target: "Follow", "Ran {}", excerpt(&sql));
        }
        let is_conditional = ddl.verb == Verb::Create && ddl.sql.has(&["IF", "NOT", "EXISTS"]);
        let is_new = named.iter().any(|table| !self.record.state.followed.contains_key(table));
        let after = self.adopt_definitions(&named).await?;
        if is_conditional && is_new {
            // A server logs it also for a table that it has already.
            return Ok(Err("may have left an earlier table as it was".to_owned()));
        }
        let outcome = Outcome {
            before: columns_before.as_deref(),
            after: &self.columns(&ddl).await?,
            definitions: before.values().collect(),
            is_same_release: dialects.is_same_release(),
            is_same_family: dialects.is_same_family(),
            has_zone,
        };
        Ok(match ddl.doubt(&outcome) {
            Some(doubt) if ddl.sql.has(&["PARTITION"]) || self.has_rows(&after).await? => {
                Err(doubt.to_owned())
            }
            _ => Ok(()),
        })
    }

    /// Commits, and then creates the databases that are new for these `tables`. A resync gives them their
    /// collations.
    async fn add_databases(&mut self, tables: &BTreeSet<String>) -> Result<()> {
        let map = &self.databases.map;
        let mut new = BTreeSet::from_iter(
            tables.iter().filter(|_| map.is_server()).map(|table| map.in_target(table).database),
        );
        new.retain(|name| !self.record.state.databases.contains_key(map.source_database(name)));
        let sources =
            Vec::from_iter(new.iter().map(|name| (map.source_database(name).to_owned(), None)));
        self.commit("").await?;
        for name in &new {
            unless_refused(
                self.owner
                    .conn
                    .run(&format!("CREATE DATABASE IF NOT EXISTS {}", identifier(name)))
                    .await,
            )?;
        }
        self.record.state.databases.extend(sources);
        Ok(())
    }

    async fn dialects(&mut self) -> DbResult<Rc<Dialects>> {
        if let Some(known) = &self.dialects {
            return Ok(Rc::clone(known));
        }
        let fetched = Dialects::fetch([&mut self.server.conn, &mut self.owner.conn]).await?;
        self.owner.restore_settings().await?;
        Ok(Rc::clone(self.dialects.insert(Rc::new(fetched))))
    }

    /// Whether the target has the `table` just if it is followed, and has given it no column of its own.
    fn is_as_followed(&self, table: &str, held: Option<&TableDefinition>) -> bool {
        let state = &self.record.state;
        match held {
            Some(held) => {
                state.columns.get(table).is_some_and(|known| column_names(held).is_subset(known))
            }
            None => !state.followed.contains_key(table),
        }
    }

    async fn definitions(
        &mut self,
        tables: impl Iterator<Item = &String>,
    ) -> DbResult<Definitions> {
        let (names, quoted): (Vec<_>, Vec<_>) =
            tables.map(|name| (name.clone(), self.databases.quote_key(name))).unzip();
        let found = TableDefinition::fetch_each(&mut self.owner.conn, &quoted).await?;
        Ok(names
            .into_iter()
            .zip(found)
            .filter_map(|(name, table)| Some((name, table.ok()?)))
            .collect())
    }

    /// The columns of the table that an ALTER is about, under whichever name it has now.
    async fn columns(&mut self, ddl: &Translated) -> DbResult<Vec<TableColumn>> {
        let names = Vec::from_iter(
            ddl.tables
                .iter()
                .filter(|_| ddl.verb == Verb::Alter)
                .map(|name| self.databases.quote_key(name)),
        );
        let found = TableColumn::list_each(&mut self.owner.conn, &names).await?;
        Ok(found.into_iter().find_map(Result::ok).unwrap_or_default())
    }

    async fn has_rows(&mut self, tables: &Definitions) -> DbResult<bool> {
        let queries = Vec::from_iter(
            tables
                .keys()
                .map(|name| format!("SELECT 1 FROM {} LIMIT 1", self.databases.quote_key(name))),
        );
        let answers = self.owner.conn.answers(&queries).await?;
        Ok(answers.iter().any(|rows| !rows.as_ref().is_ok_and(Vec::is_empty)))
    }

    /// Puts the `named` tables on record as the target has them now. A renamed parent has changed its
    /// children's foreign keys too.
    async fn adopt_definitions(&mut self, named: &BTreeSet<String>) -> DbResult<Definitions> {
        let is_named =
            |parent: &str| named.iter().any(|name| name.to_lowercase() == parent.to_lowercase());
        let of_named =
            self.record.state.cascades.iter().filter(|cascade| is_named(&cascade.parent));
        let changed =
            BTreeSet::from_iter(of_named.map(|cascade| &cascade.child).chain(named).cloned());
        let mut held = self.definitions(changed.iter()).await?;
        let state = &mut self.record.state;
        state.cascades.retain(|cascade| !changed.contains(&cascade.child));
        for table in named {
            state.followed.remove(table);
            state.columns.remove(table);
            if let Some(definition) = held.get(table) {
                state.followed.insert(table.clone(), None);
                state.columns.insert(table.clone(), column_names(definition));
            }
        }
        for (child, definition) in &held {
            for reference in acting_references(definition) {
                let (scope, map) = (self.scope(), &self.databases.map);
                let parent = reference.parent_of(&map.in_target(child));
                let listed =
                    scope.state.listed_as(&map.key(&parent), self.owner.ignores_case).cloned();
                let chosen = || scope.name_for(&scope.stored_name(map.source_of(&parent)));
                match listed
                    .or_else(chosen)
                    .filter(|_| map.is_server() || reference.database.is_none())
                {
                    Some(parent) => {
                        let is_behind = scope.state.stale.contains(&parent);
                        self.record.state.cascades.push(Cascade::new(parent, child, reference));
                        if is_behind {
                            self.mark_stale(child, "its parent awaits repair");
                        }
                    }
                    None => self.mark_stale(child, "its parent is not followed"),
                }
            }
        }
        self.forget_tables();
        held.retain(|table, _| named.contains(table));
        Ok(held)
    }
}
