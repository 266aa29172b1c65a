//! mysqlreader's job half: it chooses a URL for each connection, checks the queries and splits.

mod cells;
mod check;
mod columns;
mod comparable;
mod config;
mod estimate;
mod failover;
mod fingerprint;
mod inspect;
mod layout;
mod order;
mod position;
mod queries;
mod session;
mod snapshot;
mod split;
mod streaming;
mod task;
mod volatility;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::Formats;
use datax_engine::plan::TaskConfig;
use datax_engine::plugin::{CheckLevel, Reader, ReaderSession, Source};
use datax_engine::{Error, Result, RunOptions};
use datax_job::{Diagnostics, MAX_SQL_BYTES, Node};
use tokio::sync::OnceCell;

use crate::charsets::Collations;
use crate::connection::{Connection, Purpose};
use crate::endpoint::Endpoint;
pub(crate) use columns::Definition;
pub(crate) use config::{Config, OwnSplit, Query, TableQuery};
pub(crate) use inspect::{Selection, SourceInspector, key_ranges};
use order::{Found, OrderFinder};
pub(crate) use queries::SourceQueries;
use snapshot::Snapshot;
use task::{ColumnFacts, ReadTask};

/// DataX multiplies the ranges by splitFactor again at each connection, without bound.
const MAX_RANGES: usize = 10_000;

pub struct MysqlReader {
    shared: Arc<Shared>,
    formats: Arc<Formats>,
    channels: usize,
    /// By connection, the index of the alternative that serves it.
    chosen: HashMap<usize, usize>,
    /// By connection and query.
    facts: HashMap<(usize, usize), ColumnFacts>,
    /// By connection and query, what the check has read of many whole tables. A server opens a
    /// table anew for each connection, which takes far longer than the question.
    definitions: HashMap<(usize, usize), String>,
    wants_snapshot: bool,
}

struct Shared {
    config: Config,
    collations: Vec<OnceCell<Collations>>,
    snapshot: Snapshot,
}

/// Runs after the job's `session`. Text arrives in each column's own charset, as a trip through
/// utf8mb4 would change some bytes.
fn result_settings(endpoint: &Endpoint, purpose: Purpose) -> String {
    let mut statement =
        "SET character_set_client = utf8mb4, character_set_results = NULL".to_owned();
    if endpoint.options().collation.is_none() {
        statement += &format!(", {}", crate::sql::KEEP_LITERALS);
    }
    if let (Some(rows), Purpose::Working) = (endpoint.options().max_rows, purpose) {
        statement += &format!(", sql_select_limit = {rows}");
    }
    statement
}

impl MysqlReader {
    pub fn new(
        parameter: &Node<'_>,
        formats: Arc<Formats>,
        channels: usize,
        run_options: &RunOptions,
    ) -> Self {
        let config = Config::read(parameter);
        if config.split_key.is_none() && (1..channels).contains(&config.query_count()) {
            parameter.advise(format_args!(
                "the job asks for {channels} channels, but only {} can read; give a table's splitPk, or more querySql",
                config.query_count()
            ));
        }
        Self::of(config, formats, channels, run_options)
    }

    pub(crate) fn of(
        config: Config,
        formats: Arc<Formats>,
        channels: usize,
        run_options: &RunOptions,
    ) -> Self {
        let collations = config.connections.iter().map(|_| OnceCell::new()).collect();
        let shared = Arc::new(Shared { config, collations, snapshot: Snapshot::default() });
        Self {
            shared,
            formats,
            channels,
            chosen: HashMap::new(),
            facts: HashMap::new(),
            definitions: HashMap::new(),
            wants_snapshot: run_options.snapshot,
        }
    }

    /// Takes the snapshot of a job with one connection before its tasks are known.
    pub(crate) async fn take_snapshot_early(&self) -> Result<()> {
        snapshot::take(&self.shared, [((0, 0), self.channels)].into()).await
    }

    /// A connection to the connection's server that sees what a task's session will.
    async fn connect(&mut self, connection: usize) -> Result<(Endpoint, Connection)> {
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
    fn key_in_use(&self, channels: usize) -> Option<String> {
        self.shared.config.split_key.clone().filter(|_| channels > self.shared.config.query_count())
    }

    /// Each of the connection's queries, by index, as one task or as `ranges` of them.
    async fn split_connection(
        &mut self,
        connection: usize,
        key: Option<&str>,
        ranges: usize,
    ) -> Result<Vec<(usize, Query, Found)>> {
        let shared = Arc::clone(&self.shared);
        let queries = &shared.config.connections[connection].queries;
        let verbatim = |(index, query): (usize, &Query)| {
            (index, query.clone(), Err("it is a querySql".to_owned()))
        };
        if matches!(queries.first(), Some(Query::Verbatim(_)))
            && self.chosen.contains_key(&connection)
        {
            return Ok(queries.iter().enumerate().map(verbatim).collect());
        }
        let (endpoint, mut conn) = self.connect(connection).await?;
        let collations = shared.collations(connection, &endpoint).await?;
        let (mut tasks, mut orders) = (Vec::new(), OrderFinder::new(collations));
        for (index, query) in queries.iter().enumerate() {
            let Query::Table(table) = query else {
                tasks.push(verbatim((index, query)));
                continue;
            };
            let parts = match (shared.config.own_splits.get(&index), key) {
                (Some(OwnSplit { key, ranges }), _) => {
                    split::by_key_without_nulls(&mut conn, collations, table, key, *ranges)
                        .await
                        .map_err(|error| {
                            Error::from(error).at(format_args!("splitting {}", table.table))
                        })?
                }
                (None, Some(key)) => split::by_key(&mut conn, collations, table, key, ranges)
                    .await
                    .map_err(|error| {
                        Error::from(error).at(format_args!(
                            "{}.splitPk, table {}",
                            shared.config.path, table.table
                        ))
                    })?,
                (None, None) => vec![table.clone()],
            };
            let found = match shared.config.order_obstacle(&endpoint) {
                Some(why) => vec![Err(why.to_owned()); parts.len()],
                None => {
                    let definition = self.definitions.remove(&(connection, index));
                    orders.find_each(&mut conn, &parts, definition.as_deref()).await?
                }
            };
            tasks.extend(
                parts
                    .into_iter()
                    .zip(found)
                    .map(|(part, order)| (index, Query::Table(part), order)),
            );
        }
        conn.close().await;
        Ok(tasks)
    }
}

impl Shared {
    fn endpoint(&self, connection: usize, alternative: usize) -> Result<&Endpoint> {
        let found = self
            .config
            .connections
            .get(connection)
            .and_then(|entry| entry.alternatives.get(alternative));
        found.ok_or_else(|| Error::fatal("the task names a connection that the job lacks"))
    }

    /// A connection to a server that has been chosen, which sees what a task's session will.
    async fn connect(&self, connection: usize, alternative: usize) -> Result<Connection> {
        let conn = Connection::connect(self.endpoint(connection, alternative)?).await?;
        self.set_up(conn, connection, alternative).await
    }

    async fn set_up(
        &self,
        mut conn: Connection,
        connection: usize,
        alternative: usize,
    ) -> Result<Connection> {
        let (config, endpoint) = (&self.config, self.endpoint(connection, alternative)?);
        self.collations[connection].get_or_try_init(|| Collations::fetch(&mut conn)).await?;
        conn.run_session(&format!("{}.session", config.path), &config.session, Purpose::Inspecting)
            .await?;
        conn.run(&result_settings(endpoint, Purpose::Inspecting)).await?;
        Ok(conn)
    }

    async fn collations(&self, connection: usize, endpoint: &Endpoint) -> Result<&Collations> {
        let fetch =
            async || Ok(Collations::fetch(&mut Connection::connect(endpoint).await?).await?);
        self.collations[connection].get_or_try_init(fetch).await
    }
}

#[async_trait]
impl Reader for MysqlReader {
    fn name(&self) -> &'static str {
        "mysqlreader"
    }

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
            for (index, query, order) in
                self.split_connection(connection, key.as_deref(), ranges.min(max_ranges)).await?
            {
                let alternative = self.chosen[&connection];
                let columns = self.facts.get(&(connection, index)).cloned().unwrap_or_default();
                let mut task_config =
                    ReadTask { connection, alternative, query, order: None, columns }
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
        let tasks = task_configs
            .iter()
            .map(|task_config| task_config.config())
            .collect::<Result<Vec<_>>>()?;
        fingerprint::check(&self.shared, &tasks).await
    }

    async fn estimate(&self, task_configs: &[&TaskConfig]) -> Vec<Option<u64>> {
        estimate::rows(&self.shared, task_configs).await
    }

    async fn take_snapshot(&mut self, task_configs: &[&TaskConfig], channels: usize) -> Result<()> {
        if self.shared.snapshot.is_taken() {
            return Ok(());
        }
        let tasks = task_configs
            .iter()
            .map(|task_config| task_config.config())
            .collect::<Result<Vec<_>>>()?;
        snapshot::take(&self.shared, snapshot::connections_for(&tasks, channels)).await
    }

    async fn release_snapshot(&mut self) {
        self.shared.snapshot.release().await;
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(session::Session::new(Arc::clone(&self.shared)))
    }
}
