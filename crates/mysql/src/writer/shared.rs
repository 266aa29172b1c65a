//! What mysqlwriter's job half and its sessions share.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datax_engine::api::RunOptions;
use datax_engine::{Error, ErrorKind, Result};
use datax_mysql_client::{Connection, DbResult, Endpoint, RepeatedTimes};
use datax_record::Formats;
use tokio::sync::{OnceCell, RwLock};

use super::notices::Notices;
use super::restart_detector::RestartDetector;
use crate::ledger::MysqlLedger;
use crate::target::{Config, Table, TargetConnection};

pub struct Shared {
    pub config: Arc<Config>,
    pub formats: Arc<Formats>,
    pub run_options: RunOptions,
    pub notices: Notices,
    /// The ledger, kept under `--resume`.
    pub ledger: Option<Arc<MysqlLedger>>,
    pub deadlock_lock: Arc<RwLock<()>>,
    /// Any dirty record fails the job after its last row.
    pub fails_on_dirty: AtomicBool,
    /// A table that is listed twice may be emptied by its next preSql, so its postSql cannot wait.
    repeats_table: bool,
    /// Each endpoint's repeated times.
    repeated_times: Vec<OnceCell<RepeatedTimes>>,
    /// Each endpoint's restart detector.
    restart_detectors: Vec<RestartDetector>,
    /// The tables that no preSql can still change, by endpoint and name.
    final_tables: Mutex<HashMap<(usize, String), Table>>,
}

impl Shared {
    pub fn new(
        config: Arc<Config>,
        formats: Arc<Formats>,
        run_options: &RunOptions,
        channels: usize,
    ) -> Self {
        Self {
            ledger: run_options
                .resume
                .then(|| Arc::new(MysqlLedger::new(&config, run_options, channels))),
            restart_detectors: config
                .endpoints
                .iter()
                .map(|_| RestartDetector::default())
                .collect(),
            fails_on_dirty: AtomicBool::default(),
            repeats_table: config.tables.iter().collect::<HashSet<_>>().len() < config.tables.len(),
            repeated_times: config.endpoints.iter().map(|_| OnceCell::new()).collect(),
            config,
            formats,
            run_options: run_options.clone(),
            notices: Notices::default(),
            deadlock_lock: Arc::default(),
            final_tables: Mutex::default(),
        }
    }

    pub fn endpoint(&self, index: usize) -> Result<&Endpoint> {
        self.config.endpoint(index)
    }

    pub fn restart_detector(&self, endpoint: usize) -> Result<&RestartDetector> {
        self.endpoint(endpoint).map(|_| &self.restart_detectors[endpoint])
    }

    /// With several tables Java runs preSql and postSql around each task. A ledger and a verification
    /// both need all preSql before the first row, and all postSql after the last.
    pub fn has_hooks_around_each_task(&self) -> bool {
        !(self.config.has_one_table() || self.run_options.resume || self.run_options.verify)
    }

    pub fn has_post_sql_after_each_task(&self) -> bool {
        self.has_hooks_around_each_task()
            && (self.repeats_table || !self.fails_on_dirty.load(Ordering::Relaxed))
    }

    pub async fn repeated_times(
        &self,
        conn: &mut Connection,
        endpoint: usize,
    ) -> DbResult<RepeatedTimes> {
        self.repeated_times[endpoint].get_or_try_init(|| RepeatedTimes::fetch(conn)).await.cloned()
    }

    /// One attempt at a connection for writing, to a server that still has the run's rows.
    pub async fn connect(&self, endpoint: usize) -> Result<Connection> {
        let (server, restart_detector) =
            (self.endpoint(endpoint)?, self.restart_detector(endpoint)?);
        let connecting = async {
            let conn = Connection::connect_once(server).await;
            let mut conn = conn.map_err(|error| Error::from(error).at(server.place()))?;
            if self.ledger.is_none() {
                restart_detector.observe(&mut conn, server).await?;
            }
            Ok(conn)
        };
        connecting.await.inspect_err(|error: &Error| {
            if error.kind == ErrorKind::Transient {
                restart_detector.note_lost_connection();
            }
        })
    }

    pub async fn describe(
        &self,
        connection: &mut TargetConnection,
        endpoint: usize,
        name: &str,
    ) -> DbResult<Table> {
        let key = (endpoint, name.to_owned());
        let known = self.final_tables().get(&key).cloned();
        if let Some(table) = known {
            return Ok(table);
        }
        let table = connection.tables.describe(&mut connection.conn, name).await?;
        if self.config.pre_sql.is_empty() || !self.has_hooks_around_each_task() {
            self.final_tables().insert(key, table.clone());
        }
        Ok(table)
    }

    pub fn final_tables(&self) -> MutexGuard<'_, HashMap<(usize, String), Table>> {
        self.final_tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn cannot_resume(shared: &Shared, table: &Table) -> Option<&'static str> {
    (shared.ledger.is_some() && !table.is_innodb()).then_some(
        "is not an InnoDB table, so its rows cannot commit together with the ledger of --resume \
         or of a cluster run; convert it to InnoDB, or run the job without those",
    )
}
