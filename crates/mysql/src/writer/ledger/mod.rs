//! The ledger: a table in each target database, with a row for each task and, in the first, one
//! for the run. A batch's transaction advances its task's row, so the two commit together.
//!
//! Each takeover stamps the rows with a new epoch, which fences off the earlier owner.

mod cluster;
mod commits;
mod ledger_table;
mod ownership;
mod record;
mod summary;
mod targets;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datax_engine::data::TaskProgress;
use datax_engine::plan::Plan;
use datax_engine::{Error, Intent, Ledger, RecordedRun, Result, RunOptions, retrying};

use super::WriteTask;
use super::config::Config;
use crate::connection::Connection;
use crate::endpoint::Endpoint;
use crate::error::{DbError, DbResult, NO_SUCH_TABLE, UNKNOWN_DATABASE};
use crate::sql::identifier;
use cluster::Layout;
pub use cluster::{ClusterRun, GroupProgress, Phase, Progress};
pub use commits::ownership_lost;
use ledger_table::{Entry, LedgerTable, RUN, TABLE, to_json};
use ownership::Ownership;
use record::Header;
pub use summary::{RecordedTable, RecordedTables};

const MANY_CHANNELS: usize = 999;
const MICROSECONDS: i64 = 1_000_000;

pub struct MysqlLedger {
    config: Arc<Config>,
    run_options: RunOptions,
    /// One for preSql and postSql, and one for each channel of this run or an earlier one.
    writer_locks: usize,
    /// By endpoint.
    ledger_tables: Vec<LedgerTable>,
    ownership: Mutex<Ownership>,
}

impl MysqlLedger {
    pub fn new(config: &Arc<Config>, run_options: &RunOptions, channels: usize) -> Self {
        let ledger_table = |(index, endpoint): (usize, &Endpoint)| {
            let first_table = config.tables.iter().find(|(at, _)| *at == index);
            let qualifier =
                first_table.and_then(|(_, name)| Some(name.rsplit_once('.')?.0.to_owned()));
            let database = endpoint.database().map(identifier).or(qualifier);
            let table = database.map_or(TABLE.to_owned(), |database| format!("{database}.{TABLE}"));
            LedgerTable { table, job_id: run_options.job_id.clone() }
        };
        Self {
            config: Arc::clone(config),
            run_options: run_options.clone(),
            writer_locks: channels.max(MANY_CHANNELS) + 1,
            ledger_tables: config.endpoints.iter().enumerate().map(ledger_table).collect(),
            ownership: Mutex::default(),
        }
    }

    /// Whether the first endpoint, which `conn` leads to, records a run. Changes nothing.
    pub async fn has_run(&self, conn: &mut Connection) -> bool {
        let Some(ledger_table) = self.ledger_tables.first() else { return false };
        ledger_table.has_run(conn).await.unwrap_or(false)
    }

    /// Where the run's own row and its locks are.
    fn first_endpoint(&self) -> Result<&Endpoint> {
        self.config.endpoints.first().ok_or_else(|| Error::fatal("the job has no target"))
    }

    fn ledger_table(&self, endpoint: usize) -> DbResult<&LedgerTable> {
        self.ledger_tables.get(endpoint).ok_or_else(|| {
            DbError::Other("the task names a connection that the job lacks".to_owned())
        })
    }

    /// Does `work`, which must be safe to repeat, on a new connection that it gives back.
    async fn at<'a, T, F>(
        &'a self,
        endpoint: usize,
        work: impl Fn(&'a LedgerTable, Connection) -> F,
    ) -> Result<T>
    where
        F: Future<Output = DbResult<(T, Connection)>>,
    {
        let (ledger_table, server) =
            (self.ledger_table(endpoint)?, &self.config.endpoints[endpoint]);
        let attempt = || async {
            let working =
                async { work(ledger_table, Connection::connect_once(server).await?).await };
            let (answer, conn) = working.await.map_err(|error| {
                let needs = if error.is_denial() {
                    ", which needs CREATE, SELECT, INSERT, UPDATE and DELETE"
                } else {
                    ""
                };
                Error::from(error).at(format_args!("the ledger {TABLE} on {server}{needs}"))
            })?;
            conn.close().await;
            Ok(answer)
        };
        retrying(self.run_options.retry_window, attempt).await
    }

    /// What `reading` finds in all the ledger tables, by task.
    async fn gather<'a, F>(
        &'a self,
        reading: impl Fn(&'a LedgerTable, Connection) -> F,
    ) -> Result<BTreeMap<i64, Entry>>
    where
        F: Future<Output = DbResult<(Vec<Entry>, Connection)>>,
    {
        let mut entries = BTreeMap::new();
        for endpoint in 0..self.ledger_tables.len() {
            // Two connections of a job may share one database, and so list the same rows.
            entries.extend(
                self.at(endpoint, &reading).await?.into_iter().map(|entry| (entry.task, entry)),
            );
        }
        Ok(entries)
    }

    /// Since 1970, by the first target's clock.
    async fn microseconds(&self) -> Result<i64> {
        let query = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";
        self.at(0, |_, mut conn| async move { Ok((conn.row(query).await?, conn)) }).await
    }

    async fn now(&self) -> Result<i64> {
        Ok(self.microseconds().await? / MICROSECONDS)
    }

    fn first_table(&self) -> String {
        self.config.tables.first().map(|(_, name)| name.clone()).unwrap_or_default()
    }

    /// The unfinished runs of other jobs into this job's first table.
    async fn other_runs_into_table(&self) -> Result<Vec<Header>> {
        let others = self.at(0, |ledger_table, mut conn| async move {
            Ok((ledger_table.other_runs(&mut conn).await?, conn))
        });
        let readable =
            others.await?.into_iter().filter_map(|json| serde_json::from_slice(&json).ok());
        Ok(readable.filter(|other: &Header| other.first_table == self.first_table()).collect())
    }

    async fn erase_at(&self, endpoint: usize) -> Result<()> {
        self.fenced(endpoint, |ledger_table, mut conn| async move {
            Ok((ledger_table.erase(&mut conn, self.epochs()).await?, conn))
        })
        .await
    }

    async fn add(&self, endpoint: usize, definitions: &[(i64, String)]) -> Result<()> {
        self.check_job_lock()?;
        self.fenced(endpoint, |ledger_table, mut conn| async move {
            ledger_table.create(&mut conn).await?;
            Ok((ledger_table.add(&mut conn, self.epoch(), definitions).await?, conn))
        })
        .await
    }
}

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
            cluster: role.map(|role| Layout::new(role, plan, self.epoch())),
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
