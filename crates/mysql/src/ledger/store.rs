//! A job's rows in the ledger tables of all its targets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint};

use super::ledger_table::{Entry, LEDGER, LedgerTable};
use super::ownership::Ownership;
use super::record::Header;
use crate::target::Config;

const MANY_CHANNELS: usize = 999;
pub(super) const MICROSECONDS: i64 = 1_000_000;

pub struct MysqlLedger {
    pub(super) config: Arc<Config>,
    pub(super) run_options: RunOptions,
    /// The number of writer locks: one for preSql and postSql, and one for each channel of this run or an
    /// earlier one.
    pub(super) writer_locks: usize,
    /// Each endpoint's ledger table.
    pub(super) ledger_tables: Vec<LedgerTable>,
    pub(super) ownership: Mutex<Ownership>,
}

impl MysqlLedger {
    pub fn new(config: &Arc<Config>, run_options: &RunOptions, channels: usize) -> Self {
        let ledger_table = |(index, endpoint): (usize, &Endpoint)| {
            let first_table = config.tables.iter().find(|(at, _)| *at == index);
            let qualifier =
                first_table.and_then(|(_, name)| Sql::scan(name).reference_at(0)?.database);
            let database = config
                .ledger_database
                .as_deref()
                .or(endpoint.database())
                .map(str::to_owned)
                .or(qualifier);
            LedgerTable::new(database, run_options.job_id.clone())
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
    pub(super) fn first_endpoint(&self) -> Result<&Endpoint> {
        self.config.endpoints.first().ok_or_else(|| Error::fatal("the job has no target"))
    }

    pub(super) fn ledger_table(&self, endpoint: usize) -> DbResult<&LedgerTable> {
        self.ledger_tables.get(endpoint).ok_or_else(|| {
            DbError::Other("the task names a connection that the job lacks".to_owned())
        })
    }

    /// Does `work`, which must be safe to repeat, on a new connection that it gives back.
    pub(super) async fn at<'a, T, F>(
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
                Error::from(error).at(format_args!("the ledger {LEDGER} on {server}{needs}"))
            })?;
            conn.close().await;
            Ok(answer)
        };
        retrying(self.run_options.retry_window, attempt).await
    }

    /// What `reading` finds in all the ledger tables, by task.
    pub(super) async fn gather<'a, F>(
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

    /// The time in microseconds since 1970, by the first target's clock.
    pub(super) async fn microseconds(&self) -> Result<i64> {
        let query = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";
        self.at(0, |_, mut conn| async move { Ok((conn.row(query).await?, conn)) }).await
    }

    pub(super) async fn now(&self) -> Result<i64> {
        Ok(self.microseconds().await? / MICROSECONDS)
    }

    pub(super) fn first_table(&self) -> String {
        self.config.tables.first().map(|(_, name)| name.clone()).unwrap_or_default()
    }

    /// The unfinished runs of other jobs into this job's first table.
    pub(super) async fn other_runs_into_table(&self) -> Result<Vec<Header>> {
        let others = self.at(0, |ledger_table, mut conn| async move {
            Ok((ledger_table.other_runs(&mut conn).await?, conn))
        });
        let readable =
            others.await?.into_iter().filter_map(|json| serde_json::from_slice(&json).ok());
        Ok(readable.filter(|other: &Header| other.first_table == self.first_table()).collect())
    }

    pub(super) async fn erase_at(&self, endpoint: usize) -> Result<()> {
        self.fenced(endpoint, |ledger_table, mut conn| async move {
            Ok((ledger_table.erase(&mut conn, self.epochs()).await?, conn))
        })
        .await
    }

    pub(super) async fn add(&self, endpoint: usize, definitions: &[(i64, String)]) -> Result<()> {
        self.check_job_lock()?;
        self.fenced(endpoint, |ledger_table, mut conn| async move {
            ledger_table.create(&mut conn).await?;
            Ok((ledger_table.add(&mut conn, self.epoch(), definitions).await?, conn))
        })
        .await
    }
}
