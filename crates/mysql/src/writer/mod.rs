//! mysqlwriter's job half: it checks the targets, runs preSql and postSql, and pairs tables with
//! tasks.

mod catalog;
mod check;
mod column;
mod config;
mod connection;
mod convert;
mod deadlock_gate;
mod destination;
mod fence;
mod hook;
mod insert;
mod inspect;
mod keyed_upsert;
mod ledger;
mod load;
mod mapping;
mod narrowing;
mod notices;
mod origin;
mod quoting;
mod repetition;
mod restart_detector;
mod sample;
mod session;
mod shared;
mod sharing;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::Formats;
use datax_engine::plan::{Sharing, TaskConfig};
use datax_engine::plugin::{BatchLimits, CheckLevel, Source, Writer, WriterSession};
use datax_engine::{Error, Ledger, Result, RunOptions, retrying};
use datax_job::{Diagnostics, Node};
use serde::{Deserialize, Serialize};

use crate::connection::Purpose;
use crate::error::NO_SUCH_TABLE;
use check::Finding;
pub(crate) use column::{Kind, TargetColumn};
pub(crate) use config::{Config, TableOptions, WriteMode};
use connection::TargetConnection;
use destination::Destination;
pub(crate) use fence::Fence;
pub(crate) use hook::Hook;
pub(crate) use inspect::{Target, TargetInspector};
pub(crate) use keyed_upsert::KeyedUpsert;
pub use ledger::{ClusterRun, GroupProgress, Phase, Progress};
pub(crate) use ledger::{MysqlLedger, RecordedTable, RecordedTables};
pub(crate) use narrowing::loss;
use origin::InitialState;
use shared::Shared;
use table::Table;

pub struct MysqlWriter {
    shared: Arc<Shared>,
    channels: usize,
    /// As in Java, `*` stands for the columns that the first table has before preSql.
    columns: Option<Vec<String>>,
    /// By table, from its check until its sources are known.
    findings: HashMap<usize, Finding>,
    /// Kept to check a table that only preSql creates.
    unchecked_sources: Vec<Source>,
    /// By table, under `--resume` or `--verify`.
    origins: Vec<InitialState>,
    /// The check has found an unfinished run of this job, which this run will not continue.
    has_stale_ledger: bool,
}

/// The writer's half of a task. Ledgers store it, so a change needs a new ledger format.
#[derive(Clone, Serialize, Deserialize)]
struct WriteTask {
    endpoint: usize,
    table: String,
    /// `None` is the table's own visible columns.
    columns: Option<Vec<String>>,
    mode: WriteMode,
    origin: Option<InitialState>,
}

impl MysqlWriter {
    pub fn new(
        parameter: &Node<'_>,
        formats: Arc<Formats>,
        channels: usize,
        run_options: &RunOptions,
    ) -> Self {
        Self::of(Arc::new(Config::read(parameter)), formats, channels, run_options)
    }

    pub(crate) fn of(
        config: Arc<Config>,
        formats: Arc<Formats>,
        channels: usize,
        run_options: &RunOptions,
    ) -> Self {
        Self {
            columns: config.columns.clone(),
            shared: Arc::new(Shared::new(config, formats, run_options, channels)),
            channels,
            findings: HashMap::new(),
            unchecked_sources: Vec::new(),
            origins: Vec::new(),
            has_stale_ledger: false,
        }
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.shared.config)
    }

    /// Present if the job is part of one.
    pub fn cluster_run(&self) -> Option<ClusterRun> {
        ClusterRun::of(self.shared.ledger.as_ref()?)
    }

    fn form(&self, position: usize) -> TableOptions {
        let config = &self.shared.config;
        let common = || TableOptions { columns: self.columns.clone(), mode: config.mode.clone() };
        config.table_options.get(position).cloned().unwrap_or_else(common)
    }

    async fn run_job_hook(&self, hook: Hook) -> Result<()> {
        if !self.shared.has_hooks_around_each_task() {
            for (endpoint, table) in &self.shared.config.tables {
                hook.run(&self.shared, *endpoint, table).await?;
            }
        }
        Ok(())
    }

    /// The ledger that this job would keep under `--resume`.
    fn unkept_ledger(&self) -> MysqlLedger {
        MysqlLedger::new(&self.shared.config, &self.shared.run_options, self.channels)
    }

    async fn fetch_origins(&self) -> Result<Vec<InitialState>> {
        let (shared, mut origins) = (&self.shared, Vec::new());
        for tables in shared.config.tables.chunk_by(|one, other| one.0 == other.0) {
            let endpoint = tables[0].0;
            let mut connection = TargetConnection::open(
                &shared.config,
                shared.endpoint(endpoint)?,
                Purpose::Inspecting,
            )
            .await?;
            for (_, name) in tables {
                let table = shared.describe(&mut connection, endpoint, name).await?;
                if let Some(refusal) = cannot_resume(shared, &table) {
                    return Err(Error::fatal(refusal).at(name));
                }
                origins.push(InitialState::fetch(&mut connection.conn, &table).await?);
            }
            connection.conn.close().await;
        }
        Ok(origins)
    }
}

fn cannot_resume(shared: &Shared, table: &Table) -> Option<&'static str> {
    (shared.ledger.is_some() && !table.is_innodb()).then_some(
        "is not an InnoDB table, so its rows cannot commit together with the ledger of --resume \
         or of a cluster run; convert it to InnoDB, or run the job without those",
    )
}

#[async_trait]
impl Writer for MysqlWriter {
    fn name(&self) -> &'static str {
        "mysqlwriter"
    }

    fn batch_limits(&self) -> BatchLimits {
        self.shared.config.batch_limits
    }

    fn supports_fail_over(&self) -> bool {
        self.shared.config.mode == WriteMode::Replace
    }

    fn ledger(&self) -> Option<Arc<dyn Ledger>> {
        Some(self.shared.ledger.clone()?)
    }

    async fn check(&mut self, level: CheckLevel, problems: &Diagnostics) {
        let may_be_created =
            self.shared.run_options.create_table || !self.shared.config.pre_sql.is_empty();
        self.check_tables(level, may_be_created, problems).await;
    }

    fn check_fit(&mut self, sources: &[Source], problems: &Diagnostics) {
        self.check_sources(sources, problems);
    }

    async fn prepare(&mut self) -> Result<()> {
        // A later `--resume` must not add the rest of an old run to what this one writes.
        if self.has_stale_ledger {
            self.unkept_ledger().abandon().await?;
        }
        self.run_job_hook(Hook::PreSql).await?;
        if self.shared.config.alters_after_check || !self.shared.config.pre_sql.is_empty() {
            self.shared.settled_tables().clear();
        }
        self.check_created_table().await?;
        let run_options = &self.shared.run_options;
        if run_options.resume || run_options.verify {
            self.origins = retrying(run_options.retry_window, || self.fetch_origins()).await?;
        }
        Ok(())
    }

    async fn split(&mut self, readers: &[TaskConfig]) -> Result<Vec<TaskConfig>> {
        let (config, tasks) = (&self.shared.config, readers.len());
        let pairs_by_source = config.is_of_copy();
        if !pairs_by_source && !config.has_one_table() && config.tables.len() != tasks {
            return Err(Error::fatal(format_args!(
                "{}: names {} tables, but the reader splits into {tasks} tasks; give one table, or one for each task",
                config.key("connection"),
                config.tables.len()
            )));
        }
        let task_config = |index: usize| {
            let ((endpoint, table), TableOptions { columns, mode }) =
                (&config.tables[index], self.form(index));
            let task = WriteTask {
                endpoint: *endpoint,
                table: table.clone(),
                columns,
                mode,
                origin: self.origins.get(index).copied(),
            };
            TaskConfig::new(format!("{table} on {}", self.shared.endpoint(*endpoint)?), &task)
        };
        // The tasks of one table share its task config, whose list of columns may be long.
        let task_configs = (0..config.tables.len()).map(task_config).collect::<Result<Vec<_>>>()?;
        let of_task = |(task, reader): (usize, &TaskConfig)| {
            task_configs[if pairs_by_source { reader.source } else { task } % task_configs.len()]
                .clone()
        };
        Ok(readers.iter().enumerate().map(of_task).collect())
    }

    async fn sharing(&mut self, task_configs: &[TaskConfig]) -> Result<Vec<Sharing>> {
        let shared = &self.shared;
        if let Some(reason) = sharing::job_obstacle(shared) {
            return Ok(vec![Sharing::refused(reason); task_configs.len()]);
        }
        let mut verdicts = Vec::new();
        for task_config in if shared.config.has_one_table() {
            &task_configs[..task_configs.len().min(1)]
        } else {
            task_configs
        } {
            let task: WriteTask = task_config.config()?;
            let mut connection = TargetConnection::open(
                &shared.config,
                shared.endpoint(task.endpoint)?,
                Purpose::Inspecting,
            )
            .await?;
            verdicts.push(match Destination::open(shared, &mut connection, task).await {
                Ok(target) => sharing::assess(&mut connection.conn, &target).await?,
                Err(error) if error.code() == Some(NO_SUCH_TABLE) => {
                    Sharing::refused("the table does not exist yet")
                }
                Err(error) => return Err(Error::from(error).at(&task_config.summary)),
            });
            connection.conn.close().await;
        }
        Ok(verdicts.into_iter().cycle().take(task_configs.len()).collect())
    }

    fn session(&self) -> Box<dyn WriterSession> {
        Box::new(session::Session::new(Arc::clone(&self.shared)))
    }

    fn advice(&self) -> Option<&'static str> {
        self.shared.notices.advice()
    }

    async fn finish(&mut self) -> Result<()> {
        let shared = &self.shared;
        if let Some(ledger) = &shared.ledger {
            ledger.check_owner().await?;
        }
        // A restart after a channel's last commit has met no writer.
        for endpoint in 0..shared.config.endpoints.len() {
            if shared.restart_detector(endpoint)?.is_needed() {
                retrying(shared.run_options.retry_window, || shared.connect(endpoint))
                    .await?
                    .close()
                    .await;
            }
        }
        self.run_job_hook(Hook::PostSql).await
    }
}
