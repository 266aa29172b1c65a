//! What a copy does to the target before its rows.

use std::sync::atomic::Ordering;

use datax_database::Pool;
use datax_database::state::{dropped_triggers, pending, watermarks};
use datax_engine::api::Ledger;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;

use crate::database_copy::DatabaseCopy;
use crate::origins;
use crate::steps::Stage;
use crate::table_copy::TableAction;

impl DatabaseCopy {
    pub(crate) async fn create_database(&self) -> Result<()> {
        if self.continues || !self.has_earlier_run && self.database_step().is_none() {
            return Ok(());
        }
        let endpoint = &self.request.databases.target.endpoint;
        let mut conn = Connection::connect(&endpoint.without_database()).await?;
        self.check_locks(&mut conn, &[]).await?;
        if self.has_earlier_run {
            self.request.databases.ledger(&self.run_options).abandon().await?;
        }
        if let Some(step) = self.database_step() {
            step.run(&mut conn, &self.request.databases.target, &self.notes)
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
        let pending = self
            .tables
            .iter()
            .filter_map(|table| Some((table.target.table.as_str(), table.pending_ddl?)));
        let pending: Vec<_> = pending.collect();
        pool.with(async |conn| Ok(pending::add(conn, &pending).await?)).await?;
        self.run_stage(&pool, Stage::DroppingTables).await?;
        self.run_stage(&pool, Stage::CreatingTables).await?;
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
            self.run_stage(&pool, Stage::Emptying).await?;
            self.run_stage(&pool, Stage::SettingCounters).await?;
            let written = self
                .tables
                .iter()
                .filter(|table| table.starts_empty() || !self.request.schema_only);
            let rules = written.map(|table| (table.target.table.as_str(), &table.rules));
            self.target.provenance.rules.update(&pool, rules).await?;
            self.record_origins(&pool).await?;
            self.record_triggers(&pool).await?;
            self.run_stage(&pool, Stage::DroppingTriggers).await?;
        }
        if let Some(locks) = self.locks.as_ref().filter(|_| self.request.incremental.is_some()) {
            let staged = pool
                .with(async |conn| Ok(watermarks::staged(conn, &self.run_options.job_id).await?));
            locks.expect_marks(Some(staged.await?));
        }
        pool.close().await;
        Ok(())
    }

    /// On one connection, as several deadlock on the record's gaps.
    async fn record_triggers(&self, pool: &Pool) -> Result<()> {
        let tables = self.tables.iter().filter(|table| !table.triggers_to_drop.is_empty());
        let tables = Vec::from_iter(
            tables.map(|table| (table.target.table.as_str(), &table.to_restore[..])),
        );
        if tables.is_empty() {
            return Ok(());
        }
        pool.with(async |conn| {
            self.check_locks(conn, &Vec::from_iter(tables.iter().map(|(name, _)| *name))).await?;
            dropped_triggers::add(conn, &tables).await?;
            self.lacks_triggers.store(true, Ordering::Relaxed);
            Ok(())
        })
        .await
    }

    async fn record_origins(&self, pool: &Pool) -> Result<()> {
        let Self { request, target, .. } = self;
        let written =
            self.tables.iter().filter(|table| table.starts_empty() || !request.schema_only);
        let origins: Vec<_> = written
            .map(|table| (table.target.table.as_str(), origins::to_record(&table.origins, request)))
            .collect();
        if origins.iter().all(|(table, origins)| target.provenance.has_on_record(table, origins)) {
            return Ok(());
        }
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

    async fn stage_marks(&self, pool: &Pool) -> Result<()> {
        if self.target.provenance.watermarks.is_empty() && self.marks.is_empty() {
            return Ok(());
        }
        let emptied = self.tables.iter().filter(|table| table.starts_empty());
        let emptied: Vec<_> = emptied.map(|table| table.target.table.as_str()).collect();
        let staging = pool.with(async |conn| {
            self.check_locks(conn, &[]).await?;
            if !self.target.provenance.watermarks.is_empty() {
                watermarks::forget(conn, &emptied).await?;
                for (mark, table) in self.marks.iter().zip(&self.tables) {
                    if !table.origins.is_repeated {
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
}
