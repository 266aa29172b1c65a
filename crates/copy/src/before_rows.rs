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
use crate::table_copy::{TableAction, TableCopy};

impl DatabaseCopy {
    pub(crate) async fn create_database(&self) -> Result<()> {
        let databases = &self.request.databases;
        let home = databases.home_step().filter(|_| self.run_options.resume);
        if self.continues
            || !self.has_earlier_run && self.new_databases.is_empty() && home.is_none()
        {
            return Ok(());
        }
        let endpoint = &databases.target.endpoint;
        let mut conn = Connection::connect(&endpoint.without_database()).await?;
        self.check_locks(&mut conn, &[]).await?;
        if self.has_earlier_run {
            self.request.databases.ledger(&self.run_options).abandon().await?;
        }
        for step in self.database_steps().chain(home) {
            step.run(&mut conn, &self.request.databases.target, &self.notes).await.map_err(
                |error| {
                    Error::from(error)
                        .at(format_args!("{endpoint}: {}", step.statement(&databases.target)))
                },
            )?;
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
        let recording =
            pool.each(self.by_database(), async |conn, (database, _, tables)| {
                let pending =
                    Vec::from_iter(tables.iter().filter(|table| table.is_first()).filter_map(
                        |table| Some((table.target.table.as_str(), table.pending_ddl?)),
                    ));
                if !pending.is_empty() {
                    conn.enter(database).await?;
                }
                Ok(pending::add(conn, &pending).await?)
            });
        recording.await?;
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
            for (database, held, mut tables) in self.by_database() {
                tables.retain(|table| table.starts_empty() || !self.request.schema_only);
                let rules = tables
                    .iter()
                    .filter(|table| table.is_first())
                    .map(|table| (table.target.table.as_str(), &table.rules));
                held.provenance.rules.update(&pool, database, rules).await?;
                self.record_origins(&pool, database, &tables).await?;
                self.record_triggers(&pool, database, &tables).await?;
            }
            self.run_stage(&pool, Stage::DroppingTriggers).await?;
        }
        if let Some(locks) = self
            .locks
            .as_ref()
            .filter(|_| self.request.incremental.is_some() && !self.tables.is_empty())
        {
            let databases = Vec::from_iter(self.by_database().map(|(name, ..)| name.to_owned()));
            let staged = pool.with(async |conn| {
                Ok(watermarks::staged(conn, &self.run_options.job_id, &databases).await?)
            });
            locks.expect_marks(Some(staged.await?));
        }
        pool.close().await;
        Ok(())
    }

    /// On one connection, as several deadlock on the record's gaps.
    async fn record_triggers(
        &self,
        pool: &Pool,
        database: &str,
        tables: &[&TableCopy],
    ) -> Result<()> {
        let tables =
            tables.iter().filter(|table| table.is_first() && !table.triggers_to_drop.is_empty());
        let (quoted, tables): (Vec<_>, Vec<_>) = tables
            .map(|table| {
                (table.quoted.as_str(), (table.target.table.as_str(), &table.to_restore[..]))
            })
            .unzip();
        if tables.is_empty() {
            return Ok(());
        }
        pool.with_in(database, async |conn| {
            self.check_locks(conn, &quoted).await?;
            dropped_triggers::add(conn, &tables).await?;
            self.lacks_triggers.store(true, Ordering::Relaxed);
            Ok(())
        })
        .await
    }

    async fn record_origins(
        &self,
        pool: &Pool,
        database: &str,
        tables: &[&TableCopy],
    ) -> Result<()> {
        let (request, held) = (&self.request, &self.target.database(database).provenance);
        let origins = origins::to_record(tables, request);
        if origins.iter().all(|(table, origins)| held.has_on_record(table, origins)) {
            return Ok(());
        }
        // Two origins of one table would otherwise share a watermark.
        let is_needed =
            request.incremental.is_some() && origins.iter().any(|(_, origins)| origins.len() > 1);
        pool.with_in(database, async |conn| match held.record(conn, &origins).await {
            Err(error) if error.is_denial() && !is_needed => {
                let remark = format!("where its rows came from is not recorded, so a later repair cannot tell them from another source's: {error}");
                self.notes.add(request.databases.map.database_label(database), remark);
                Ok(conn.run("ROLLBACK").await?)
            }
            outcome => Ok(outcome?),
        })
        .await
    }

    async fn stage_marks(&self, pool: &Pool) -> Result<()> {
        for (database, held, tables) in self.by_database() {
            let (is_on_record, all) =
                (!held.provenance.watermarks.is_empty(), self.marks.iter().zip(&self.tables));
            let marks = Vec::from_iter(all.filter(|(_, table)| table.target.database == database));
            if !is_on_record && marks.is_empty() {
                continue;
            }
            let emptied =
                tables.iter().filter(|table| table.starts_empty() && table.own_rows.is_none());
            let emptied: Vec<_> = emptied.map(|table| table.target.table.as_str()).collect();
            let staging = pool.with_in(database, async |conn| {
                self.check_locks(conn, &[]).await?;
                if is_on_record {
                    watermarks::forget(conn, &emptied).await?;
                    for table in tables.iter().filter(|table| {
                        !table.origins.is_repeated
                            && (!marks.is_empty()
                                || table.starts_empty() && table.own_rows.is_some())
                    }) {
                        watermarks::unset(conn, &table.origins.own.name, &table.target.table)
                            .await?;
                    }
                }
                if !marks.is_empty() {
                    watermarks::stage(
                        conn,
                        &self.run_options.job_id,
                        &Vec::from_iter(marks.iter().map(|&(mark, _)| mark.clone())),
                    )
                    .await?;
                }
                Ok(())
            });
            staging.await?;
        }
        Ok(())
    }
}
