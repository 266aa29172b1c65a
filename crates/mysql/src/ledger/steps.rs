//! The ledger's part in each step of a run.

use std::collections::BTreeMap;

use async_trait::async_trait;
use datax_engine::api::{Intent, Ledger, Plan, RecordedRun, TaskProgress};
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::Connection;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};

use super::layout::TaskLayout;
use super::ledger_table::{RUN, to_json};
use super::record::{self, Header};
use super::store::MysqlLedger;
use crate::target::WriteTask;

#[async_trait]
impl Ledger for MysqlLedger {
    async fn take_over(&self, intent: Intent) -> Result<()> {
        if let Some(group) = self.own_group() {
            return self.take_group_over(group).await;
        }
        self.acquire_job_lock().await?;
        let writer_locks = self.writer_locks.max(self.displace_cluster_run(intent).await?);
        for endpoint in 0..self.ledger_tables.len() {
            self.fenced(endpoint, |ledger_table, mut conn| async move {
                self.kill_writers(&mut conn, 0..writer_locks).await?;
                ledger_table.create(&mut conn).await?;
                Ok((ledger_table.stamp(&mut conn, self.epoch()).await?, conn))
            })
            .await?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<RecordedRun>> {
        let reading = self.gather(|ledger_table, mut conn| async move {
            Ok((ledger_table.entries(&mut conn, self.epochs()).await?, conn))
        });
        let entries = reading.await?;
        let now = self.now().await?;
        if let Some(group) = self.own_group() {
            return self.share_of(group, entries, now).map(Some);
        }
        let run = record::assemble(entries, now)?;
        self.ownership().is_recorded |= run.is_some();
        Ok(run)
    }

    async fn check_targets(&self, run: &RecordedRun) -> Result<()> {
        self.check_written_rows(run).await
    }

    async fn begin(&self, plan: &Plan) -> Result<()> {
        let mut by_endpoint: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for task in &plan.tasks {
            let endpoint = task.writer.config::<WriteTask>()?.endpoint;
            by_endpoint.entry(endpoint).or_default().push((task.id as i64, to_json(task)?));
        }
        for (endpoint, definitions) in by_endpoint {
            self.add(endpoint, &definitions).await?;
        }
        let role = self.run_options.cluster.as_ref();
        // Last, so that a run is never on record without its tasks.
        let header = Header {
            began: self.now().await?,
            tasks: plan.tasks.len(),
            has_snapshot: self.run_options.snapshot,
            first_table: self.first_table(),
            cluster: role.map(|role| TaskLayout::new(role, plan, self.epoch())),
        };
        header.warn_of_other_runs(
            &self.other_runs_into_table().await?,
            self.run_options.resume_max_age,
        );
        let header = [(RUN, to_json(&header)?)];
        match role {
            Some(role) => self.begin_cluster_run(role, &header).await?,
            None => self.add(0, &header).await?,
        }
        self.ownership().is_recorded = true;
        Ok(())
    }

    async fn mark_finished(&self) -> Result<()> {
        let finished = &TaskProgress { commits: 1, is_complete: true, ..TaskProgress::default() };
        self.at(0, |ledger_table, mut conn| async move {
            ledger_table.advance(&mut conn, self.epoch(), RUN, finished, None).await?;
            Ok(((), conn))
        })
        .await
    }

    async fn abandon(&self) -> Result<()> {
        let first = self.first_endpoint()?;
        let asking = || async {
            let looking = async {
                let mut conn = Connection::connect_once(first).await?;
                let found = self.ledger_table(0)?.has_run(&mut conn).await;
                conn.close().await;
                found
            };
            match looking.await {
                Err(error) if matches!(error.code(), Some(UNKNOWN_DATABASE | NO_SUCH_TABLE)) => {
                    Ok(false)
                }
                found => found.map_err(|error| Error::from(error).at(first.place())),
            }
        };
        if !retrying(self.run_options.retry_window, asking).await? {
            return Ok(());
        }
        self.take_over(Intent::Abandon).await?;
        if let Ok(Some(run)) = self.read().await {
            run.warn_of_abandonment();
        }
        self.erase().await
    }

    async fn erase(&self) -> Result<()> {
        for endpoint in 0..self.ledger_tables.len() {
            self.erase_at(endpoint).await?;
        }
        self.ownership().is_recorded = false;
        Ok(())
    }

    async fn end(&self) -> Result<()> {
        match &self.run_options.cluster {
            Some(role) => self.end_cluster_run(role).await?,
            None => self.erase_at(0).await?,
        }
        // Without the run's own row the others mean nothing, and the next run erases them.
        for endpoint in 1..self.ledger_tables.len() {
            let _ = self.erase_at(endpoint).await;
        }
        Ok(())
    }
}
