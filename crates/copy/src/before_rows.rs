//! What a copy does to the target before its rows.

use std::sync::atomic::Ordering;

use datax_engine::api::Ledger;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Fault};
use datax_mysql_schema::{Object, create_table};

use crate::database_copy::DatabaseCopy;
use crate::pending::{self, PendingDdl};
use crate::table_copy::{TableAction, TableCopy};
use crate::{dropped_triggers, watermarks};

impl DatabaseCopy {
    pub(crate) async fn create_database(&self) -> Result<()> {
        if self.continues {
            return Ok(());
        }
        let endpoint = &self.request.target.endpoint;
        let mut conn = Connection::connect(&endpoint.without_database()).await?;
        self.check_locks(&mut conn, &[]).await?;
        if self.has_earlier_run {
            self.ledger().abandon().await?;
        }
        if let Some(statement) = self.database_statement() {
            conn.run(&statement)
                .await
                .map_err(|error| Error::from(error).at(format_args!("creating {endpoint}")))?;
        }
        conn.close().await;
        Ok(())
    }

    /// Creates what the target lacks. No row is touched yet, but for those of `--if-exists recreate`.
    pub(crate) async fn create_tables(&self) -> Result<()> {
        if self.continues {
            return Ok(());
        }
        self.advance_sequences().await?;
        let pool = self.target_pool();
        pool.with(async |conn| Ok(pending::add(conn, &self.pending_tables()).await?)).await?;
        let dropping = pool.each(self.target.replaced.keys(), async |conn, name| {
            self.check_locks(conn, &[name]).await?;
            let statement = format!("DROP TABLE IF EXISTS {}", identifier(name));
            conn.run_ddl(&statement).await.map_err(|error| Error::from(error).at(statement))
        });
        dropping.await?;
        let creating = pool.each(&self.tables, async |conn, TableCopy { name, action, .. }| {
            let TableAction::Create(definition) = action else { return Ok(()) };
            self.check_locks(conn, &[name]).await?;
            let created =
                create_table(conn, &identifier(name), name, definition, &self.notes).await;
            created.map_err(|error| {
                Error::from(error)
                    .at(format_args!("creating {name}, which --exclude can leave out"))
            })
        });
        creating.await?;
        pool.close().await;
        self.share_tables(|table| matches!(table.action, TableAction::Create(_))).await;
        Ok(())
    }

    /// Stages the watermarks, empties the tables that are to start empty, records their rules, and
    /// drops their triggers.
    pub(crate) async fn empty_tables(&self) -> Result<()> {
        let pool = self.target_pool();
        if !self.continues {
            self.stage_marks(&pool).await?;
            let emptied =
                self.tables.iter().filter(|table| matches!(table.action, TableAction::Truncate));
            pool.each(emptied, async |conn, table| self.empty(conn, table).await).await?;
            let written = self
                .tables
                .iter()
                .filter(|table| table.starts_empty() || !self.request.schema_only);
            let rules = written.map(|table| (table.name.as_str(), &table.rules));
            self.target.recorded_rules.update(&pool, rules).await?;
            self.record_origins(&pool).await?;
            // Last, so that a table which cannot be emptied costs no trigger.
            let with_triggers =
                self.tables.iter().filter(|table| !table.triggers_to_drop.is_empty());
            pool.each(with_triggers, async |conn, table| self.drop_triggers(conn, table).await)
                .await?;
        }
        if let Some(locks) = self.locks.as_ref().filter(|_| self.request.incremental.is_some()) {
            let staged = pool
                .with(async |conn| Ok(watermarks::staged(conn, &self.run_options.job_id).await?));
            locks.expect_marks(Some(staged.await?));
        }
        pool.close().await;
        Ok(())
    }

    pub(crate) fn database_statement(&self) -> Option<String> {
        let name = identifier(&self.request.target.database);
        self.target.collation.is_none().then(|| {
            format!("CREATE DATABASE IF NOT EXISTS {name} COLLATE {}", identifier(&self.collation))
        })
    }

    async fn record_origins(&self, pool: &crate::pool::Pool) -> Result<()> {
        let Self { request, target, .. } = self;
        let written =
            self.tables.iter().filter(|table| table.starts_empty() || !request.schema_only);
        let origins: Vec<_> = written
            .map(|table| (table.name.as_str(), target.origins[&table.name].to_record(request)))
            .collect();
        // Two origins of one table would otherwise share a watermark.
        let is_needed =
            request.incremental.is_some() && origins.iter().any(|(_, origins)| origins.len() > 1);
        pool.with(async |conn| match target.provenance.record(conn, &origins).await {
            Err(error) if error.is_denial() && !is_needed => {
                let remark = format!("where its rows came from is not recorded, so a later repair cannot tell them from another source's: {error}");
                self.notes.add("the database", remark);
                Ok(conn.run("ROLLBACK").await?)
            }
            outcome => Ok(outcome?),
        })
        .await
    }

    async fn stage_marks(&self, pool: &crate::pool::Pool) -> Result<()> {
        if self.target.watermarks.is_empty() && self.marks.is_empty() {
            return Ok(());
        }
        let emptied = self.tables.iter().filter(|table| table.starts_empty());
        let emptied: Vec<_> = emptied.map(|table| table.name.as_str()).collect();
        let staging = pool.with(async |conn| {
            self.check_locks(conn, &[]).await?;
            if !self.target.watermarks.is_empty() {
                watermarks::forget(conn, &emptied).await?;
                for mark in &self.marks {
                    if !self.target.origins[&mark.table].is_repeated {
                        watermarks::unset(conn, &mark.source, &mark.table).await?;
                    }
                }
            }
            if !self.marks.is_empty() {
                watermarks::stage(conn, &self.run_options.job_id, &self.marks).await?;
            }
            Ok(())
        });
        staging.await
    }

    async fn empty(&self, conn: &mut Connection, table: &TableCopy) -> Result<()> {
        let [Some(truncate), counter] = emptying_statements(table) else { return Ok(()) };
        self.check_locks(conn, &[&table.name]).await?;
        conn.run_ddl(&truncate).await.map_err(|error| Error::from(error).at(truncate))?;
        self.expect_only_own_rows(table, 0);
        let Some(mut counter) = counter else { return Ok(()) };
        if let Some(held) = self.target.tables.get(&table.name) {
            counter += &held.definition.clauses_that_keep_defaults();
        }
        match conn.run_ddl(&counter).await {
            // The table is empty by now, and needs its rows more than its counter.
            Err(error) if error.fault() == Fault::Job => {
                self.notes.add(
                    &table.name,
                    format!("its AUTO_INCREMENT counter follows its last row, and not the source's counter: {error}"),
                );
                Ok(())
            }
            outcome => outcome.map_err(|error| Error::from(error).at(counter)),
        }
    }

    async fn drop_triggers(&self, conn: &mut Connection, table: &TableCopy) -> Result<()> {
        self.check_locks(conn, &[&table.name]).await?;
        dropped_triggers::add(conn, &table.name, &table.to_restore).await?;
        self.lacks_triggers.store(true, Ordering::Relaxed);
        for statement in table.triggers_to_drop.iter().map(drop_statement) {
            conn.run_ddl(&statement).await.map_err(|error| Error::from(error).at(statement))?;
        }
        Ok(())
    }

    fn pending_tables(&self) -> Vec<(&str, PendingDdl)> {
        self.tables
            .iter()
            .filter_map(|table| Some((table.name.as_str(), table.pending_ddl?)))
            .collect()
    }
}

/// Those that empty the table, and that then set its counter.
pub fn emptying_statements(table: &TableCopy) -> [Option<String>; 2] {
    let name = identifier(&table.name);
    let counter = table
        .definition
        .counter()
        .map(|counter| format!("ALTER TABLE {name} AUTO_INCREMENT = {counter}"));
    [Some(format!("TRUNCATE TABLE {name}")), counter]
        .map(|statement| statement.filter(|_| matches!(table.action, TableAction::Truncate)))
}

pub fn drop_statement(trigger: &Object) -> String {
    format!("DROP TRIGGER {}", identifier(&trigger.name))
}
