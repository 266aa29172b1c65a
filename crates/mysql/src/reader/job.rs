//! mysqlreader's job half: it chooses a URL for each connection, checks the queries and splits.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datax_engine::Result;
use datax_engine::api::{
    CheckLevel, PluginContext, Reader, ReaderSession, RunOptions, SnapshotPosition, Source,
    TaskConfig, TaskProgress,
};
use datax_job::{Diagnostics, MAX_SQL_BYTES};
use datax_mysql_client::{Connection, Endpoint};
use datax_record::Formats;

use super::config::{Config, Query};
use super::instant::{OneInstant, Scope};
use super::own_target::{Targets, full_name, tables_written_on};
use super::parts::Part;
use super::shared::Shared;
use super::snapshot::positioned;
use super::task::{QueryFacts, ReadTask};
use super::{estimate, failover, recorded, session, snapshot};

/// DataX multiplies the ranges by splitFactor again at each connection, without bound.
const MAX_RANGES: usize = 10_000;

pub struct MysqlReader {
    pub(super) shared: Arc<Shared>,
    pub(super) formats: Arc<Formats>,
    pub(super) channels: usize,
    /// The index of the alternative that serves each connection.
    pub(super) chosen: HashMap<usize, usize>,
    /// The facts of each query, by connection and query.
    pub(super) facts: HashMap<(usize, usize), QueryFacts>,
    /// By connection and query, the definitions of whole tables, as the check has read them. A server opens a
    /// table anew for each connection, which takes far longer than the question.
    pub(super) definitions: HashMap<(usize, usize), String>,
    /// The rewritten form of each query that cannot be read as the job has it, by connection and query.
    pub(super) rewritten: HashMap<(usize, usize), Query>,
    pub(super) wants_snapshot: bool,
    pub instant: OneInstant,
    /// Set if the job's writer is mysqlwriter.
    pub(crate) targets: OnceLock<Targets>,
}

impl MysqlReader {
    pub(crate) fn new(context: &PluginContext<'_>) -> Self {
        let &PluginContext { parameter, formats, channels, run_options } = context;
        let config = Config::read(parameter);
        if config.split_key.is_none() && (1..channels).contains(&config.query_count()) {
            parameter.advise(format_args!(
                "the job asks for {channels} channels, but only {} can read; give a table's splitPk, or more querySql",
                config.query_count()
            ));
        }
        Self::of(config, Arc::clone(formats), channels, run_options)
    }

    pub fn of(
        config: Config,
        formats: Arc<Formats>,
        channels: usize,
        run_options: &RunOptions,
    ) -> Self {
        let shared =
            Arc::new(Shared { accepts_moved_rows: run_options.no_snapshot, ..Shared::new(config) });
        Self {
            instant: OneInstant::new(&shared, run_options),
            targets: OnceLock::new(),
            shared,
            formats,
            channels,
            chosen: HashMap::new(),
            facts: HashMap::new(),
            definitions: HashMap::new(),
            rewritten: HashMap::new(),
            wants_snapshot: run_options.snapshot,
        }
    }

    /// Takes the snapshot of a job with one connection before its tasks are known.
    pub async fn take_snapshot_early(&self) -> Result<()> {
        positioned::take(&self.shared, [((0, 0), self.channels)].into()).await
    }

    /// A connection to the connection's server that sees what a task's session will.
    pub(super) async fn connect(&mut self, connection: usize) -> Result<(Endpoint, Connection)> {
        let config = &self.shared.config;
        let (alternative, conn) = match self.chosen.get(&connection) {
            Some(&chosen) => {
                (chosen, Connection::connect(self.shared.endpoint(connection, chosen)?).await?)
            }
            None => failover::choose(config, &config.connections[connection]).await?,
        };
        self.chosen.insert(connection, alternative);
        let conn = self.shared.set_up(conn, connection, alternative).await?;
        Ok((self.shared.endpoint(connection, alternative)?.clone(), conn))
    }

    /// The split key, if the channels outnumber the tables.
    pub(super) fn key_in_use(&self, channels: usize) -> Option<String> {
        self.shared.config.split_key.clone().filter(|_| channels > self.shared.config.query_count())
    }

    pub(super) async fn read_own_targets_at_once(
        &self,
        conn: &mut Connection,
        parts: &mut [Part],
    ) -> Result<()> {
        let takes_turns =
            |part: &&mut Part| part.order.as_ref().is_ok_and(|order| order.takes_turns);
        let parts: Vec<_> = parts.iter_mut().filter(takes_turns).collect();
        let Some(targets) = self.targets.get().filter(|_| !parts.is_empty()) else { return Ok(()) };
        let written = tables_written_on(conn, targets).await?;
        for part in parts.into_iter().filter(|_| !written.is_empty()) {
            if let (Query::Table(query), Ok(order)) = (&part.query, &mut part.order) {
                order.takes_turns = !written.contains(&full_name(conn, &query.table).await?);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for MysqlReader {
    async fn check(&mut self, level: CheckLevel, problems: &Diagnostics) -> Vec<Source> {
        let mut sources = Vec::new();
        let shared = Arc::clone(&self.shared);
        // A connection without a URL was reported when the job was read.
        let usable = shared
            .config
            .connections
            .iter()
            .enumerate()
            .filter(|(_, entry)| !entry.alternatives.is_empty());
        for (connection, _) in usable {
            match self.check_connection(connection, level, problems).await {
                Ok(found) => sources.extend(found),
                Err(error) => error.add_to(problems),
            }
        }
        sources
    }

    fn task_count(&self, channels: usize) -> RangeInclusive<usize> {
        let queries = self.shared.config.query_count();
        // A job without a query has been refused for that.
        queries..=if queries == 0 || self.key_in_use(channels).is_some() {
            usize::MAX
        } else {
            queries
        }
    }

    async fn split(&mut self, channels: usize) -> Result<Vec<TaskConfig>> {
        let shared = Arc::clone(&self.shared);
        let key = self.key_in_use(channels);
        let mut ranges = channels.div_ceil(shared.config.query_count().max(1));
        // Each range repeats its table's query.
        let max_ranges =
            (MAX_SQL_BYTES / shared.config.repeated_bytes().max(1)).clamp(1, MAX_RANGES);
        let (mut task_configs, mut earlier_sources) = (Vec::new(), 0);
        for (connection, entry) in shared.config.connections.iter().enumerate() {
            if entry.queries.len() == 1 {
                ranges = ranges.saturating_mul(shared.config.split_factor);
            }
            for Part { index, query, order, has_changing_range } in
                self.split_connection(connection, key.as_deref(), ranges.min(max_ranges)).await?
            {
                let alternative = self.chosen[&connection];
                let facts = self.facts.get(&(connection, index)).cloned().unwrap_or_default();
                let rows_can_move = self.instant.scope == Scope::MovingRows
                    && (has_changing_range || order.as_ref().is_ok_and(|order| order.can_change));
                let mut task_config =
                    ReadTask { connection, alternative, query, order: None, rows_can_move, facts }
                        .into_task_config(order)?;
                task_config.mark = shared.endpoint(connection, alternative)?.mark();
                task_config.source = earlier_sources + index;
                task_configs.push(task_config);
            }
            earlier_sources += entry.queries.len();
        }
        Ok(task_configs)
    }

    async fn check_recorded(&self, task_configs: &[&TaskConfig]) -> Result<()> {
        recorded::check(&self.shared, &read_tasks(task_configs)?).await
    }

    async fn estimate(&self, task_configs: &[&TaskConfig]) -> Vec<Option<u64>> {
        estimate::rows(&self.shared, task_configs).await
    }

    async fn take_snapshot(&mut self, task_configs: &[&TaskConfig], channels: usize) -> Result<()> {
        if self.shared.snapshot.is_taken() {
            return Ok(());
        }
        let counts = snapshot::connections_for(&read_tasks(task_configs)?, channels);
        positioned::take(&self.shared, counts).await
    }

    async fn begin(
        &mut self,
        task_configs: &[&TaskConfig],
        progress: &[TaskProgress],
        channels: usize,
    ) -> Result<()> {
        self.instant.begin(read_tasks(task_configs)?, progress, channels).await
    }

    async fn confirm(&self, progress: &[TaskProgress]) -> Result<()> {
        self.instant.confirm(progress).await
    }

    fn snapshot_positions(&self) -> Vec<SnapshotPosition> {
        self.shared.snapshot.positions().clone()
    }

    async fn release_snapshot(&mut self) {
        self.shared.snapshot.release().await;
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(session::Session::new(Arc::clone(&self.shared)))
    }
}

fn read_tasks(task_configs: &[&TaskConfig]) -> Result<Vec<ReadTask>> {
    task_configs.iter().map(|task_config| task_config.config()).collect()
}
