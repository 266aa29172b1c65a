//! mysqlreader's job half: it chooses a URL for each connection, checks the queries and splits.

mod cells;
mod check;
mod columns;
mod config;
mod failover;
mod session;
mod split;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::Formats;
use datax_engine::plan::Slice;
use datax_engine::plugin::{Reader, ReaderSession, Scrutiny, Source};
use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Node};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::charsets::Collations;
use crate::endpoint::Endpoint;
use crate::link::{Link, Purpose};
use config::{Config, Query};

/// DataX multiplies the ranges by splitFactor again at each connection, without bound.
const MOST_RANGES: usize = 10_000;

pub struct MysqlReader {
    shared: Arc<Shared>,
    formats: Arc<Formats>,
    channels: usize,
    /// By connection, the index of the alternative that serves it.
    chosen: HashMap<usize, usize>,
    /// By connection and query, the fixed scales that the check found in FLOAT and DOUBLE columns.
    scales: HashMap<(usize, usize), Vec<Option<u8>>>,
}

struct Shared {
    config: Config,
    collations: Vec<OnceCell<Collations>>,
}

#[derive(Serialize, Deserialize)]
struct ReadTask {
    connection: usize,
    alternative: usize,
    query: Query,
    scales: Vec<Option<u8>>,
}

/// Runs after the job's `session`. Text arrives in each column's own charset, as a trip through
/// utf8mb4 would change some bytes.
fn result_settings(endpoint: &Endpoint, purpose: Purpose) -> String {
    let mut statement =
        "SET character_set_client = utf8mb4, character_set_results = NULL".to_owned();
    if endpoint.options().collation.is_none() {
        statement += &format!(", {}", crate::sql::KEEP_LITERALS);
    }
    if let (Some(rows), Purpose::Working) = (endpoint.options().most_rows, purpose) {
        statement += &format!(", sql_select_limit = {rows}");
    }
    statement
}

impl MysqlReader {
    pub fn new(parameter: &Node<'_>, formats: Arc<Formats>, channels: usize) -> Self {
        let config = Config::read(parameter);
        if config.split_key.is_none() && (1..channels).contains(&config.query_count()) {
            parameter.advise(format_args!(
                "the job asks for {channels} channels, but only {} can read; give a table's splitPk, or more querySql",
                config.query_count()
            ));
        }
        let collations = config.connections.iter().map(|_| OnceCell::new()).collect();
        let shared = Arc::new(Shared { config, collations });
        Self { shared, formats, channels, chosen: HashMap::new(), scales: HashMap::new() }
    }

    /// A link to the connection's server that sees what a task's session will.
    async fn link(&mut self, connection: usize) -> Result<(Endpoint, Link)> {
        let config = &self.shared.config;
        let (alternative, mut link) = match self.chosen.get(&connection) {
            Some(&chosen) => {
                (chosen, Link::connect(self.shared.endpoint(connection, chosen)?).await?)
            }
            None => failover::choose(config, &config.connections[connection]).await?,
        };
        self.chosen.insert(connection, alternative);
        self.shared.collations[connection].get_or_try_init(|| Collations::fetch(&mut link)).await?;
        link.run_session(&format!("{}.session", config.path), &config.session, Purpose::Inspecting)
            .await?;
        let endpoint = self.shared.endpoint(connection, alternative)?;
        link.run(&result_settings(endpoint, Purpose::Inspecting)).await?;
        Ok((endpoint.clone(), link))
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
    ) -> Result<Vec<(usize, Query)>> {
        let shared = Arc::clone(&self.shared);
        let queries = shared.config.connections[connection].queries.iter().cloned().enumerate();
        if key.is_none() && self.chosen.contains_key(&connection) {
            return Ok(queries.collect());
        }
        let (endpoint, mut link) = self.link(connection).await?;
        let collations = shared.collations(connection, &endpoint).await?;
        let mut tasks = Vec::new();
        for (index, query) in queries {
            let (Query::Table(table), Some(key)) = (&query, key) else {
                tasks.push((index, query));
                continue;
            };
            let parts = split::by_key(&mut link, collations, table, key, ranges).await.map_err(
                |error| {
                    Error::from(error)
                        .at(format_args!("{}.splitPk, table {}", shared.config.path, table.table))
                },
            )?;
            tasks.extend(parts.into_iter().map(|part| (index, Query::Table(part))));
        }
        link.close().await;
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

    async fn collations(&self, connection: usize, endpoint: &Endpoint) -> Result<&Collations> {
        let fetch = async || Ok(Collations::fetch(&mut Link::connect(endpoint).await?).await?);
        self.collations[connection].get_or_try_init(fetch).await
    }
}

#[async_trait]
impl Reader for MysqlReader {
    fn name(&self) -> &'static str {
        "mysqlreader"
    }

    async fn check(&mut self, scrutiny: Scrutiny, problems: &Diagnostics) -> Vec<Source> {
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
            match self.check_connection(connection, scrutiny, problems).await {
                Ok(found) => sources.extend(found),
                Err(error) => problems.error("", error),
            }
        }
        sources
    }

    async fn split(&mut self, channels: usize) -> Result<Vec<Slice>> {
        let shared = Arc::clone(&self.shared);
        let key = self.key_in_use(channels);
        let mut ranges = channels.div_ceil(shared.config.query_count().max(1));
        let mut slices = Vec::new();
        for (connection, entry) in shared.config.connections.iter().enumerate() {
            if entry.queries.len() == 1 {
                ranges = ranges.saturating_mul(shared.config.split_factor);
            }
            for (index, query) in
                self.split_connection(connection, key.as_deref(), ranges.min(MOST_RANGES)).await?
            {
                let alternative = self.chosen[&connection];
                let scales = self.scales.get(&(connection, index)).cloned().unwrap_or_default();
                let mut slice =
                    Slice::new(query.sql(), &ReadTask { connection, alternative, query, scales })?;
                slice.mark = shared.endpoint(connection, alternative)?.mark();
                slices.push(slice);
            }
        }
        Ok(slices)
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(session::Session::new(Arc::clone(&self.shared)))
    }
}
