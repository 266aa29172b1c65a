//! A reader's queries and servers, for the work that goes on beside a job.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datax_engine::api::TaskConfig;
use datax_engine::{Error, Result};
use datax_mask::TableMasks;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbResult, Endpoint};

use super::config::{Query, TableQuery};
use super::failover;
use super::job::MysqlReader;
use super::runner::QueryRunner;
use super::shared::Shared;
use super::task::ReadTask;

pub struct SourceQueries(Arc<Shared>);

/// A query, with the number of its runner.
pub type Read = (usize, Query);

impl MysqlReader {
    pub fn queries(&self) -> SourceQueries {
        SourceQueries(Arc::clone(&self.shared))
    }
}

impl SourceQueries {
    pub fn count(&self) -> usize {
        self.0.config.query_count()
    }

    /// The query at `position`, and a connection on which it can run.
    pub async fn open(&self, position: usize) -> Result<(&Query, Connection)> {
        let config = &self.0.config;
        let connections = config.connections.iter().enumerate();
        let mut all = connections
            .flat_map(|(index, entry)| entry.queries.iter().map(move |query| (index, query)));
        let (connection, query) =
            all.nth(position).ok_or_else(|| Error::fatal("the reader has no query"))?;
        Ok((query, self.open_connection(connection).await?.2))
    }

    /// Each task's query, and the runners.
    pub fn of_tasks(&self, tasks: &[&TaskConfig]) -> Result<(Vec<Read>, Vec<QueryRunner>)> {
        let (mut queries, mut runners, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for task in tasks {
            let ReadTask { connection, alternative, query, .. } = task.config()?;
            let number = numbers.entry((connection, alternative)).or_insert_with_key(|&server| {
                runners.push(QueryRunner::of(Arc::clone(&self.0), server));
                runners.len() - 1
            });
            queries.push((*number, self.0.config.chosen_rows.apply(&query)));
        }
        Ok((queries, runners))
    }

    /// The `chosen` among `all` reads of a plan, with each table in place of its ranges, as many
    /// times as the job lists it. The ranges cannot tell how often that is: a skewed key repeats some.
    pub fn unsplit(&self, runners: &[QueryRunner], all: &[Read], chosen: &[Read]) -> Vec<Read> {
        let (mut seen, mut whole_reads) = (HashSet::new(), Vec::new());
        for (runner, query) in chosen {
            match query {
                Query::Table(part) if part.range.is_some() => {
                    if !seen.insert((runner, &part.table)) {
                        continue;
                    }
                    let is_whole = |query: &Query| matches!(query, Query::Table(other) if other.range.is_none() && other.table == part.table);
                    let entry = self.0.config.connections.get(runners[*runner].connection());
                    let listed = entry.iter().flat_map(|entry| &entry.queries);
                    let listed = listed.filter(|query| is_whole(query)).count();
                    let uncut = all.iter().filter(|(at, query)| at == runner && is_whole(query));
                    let whole = Query::Table(TableQuery { range: None, ..part.clone() });
                    let times = listed.saturating_sub(uncut.count()).max(1);
                    whole_reads.extend(std::iter::repeat_n((*runner, whole), times));
                }
                _ => whole_reads.push((*runner, query.clone())),
            }
        }
        whole_reads
    }

    /// A runner for a reader that has one server.
    pub fn runner(&self) -> QueryRunner {
        QueryRunner::of(Arc::clone(&self.0), (0, 0))
    }

    pub fn masks_of(&self, query: &Query) -> TableMasks {
        self.0.config.masks_of(query).cloned().unwrap_or_default()
    }

    /// The query's entry in [`super::Config::constants`].
    pub fn constants_of(&self, query: &Query) -> Option<(String, Vec<(String, String)>)> {
        let Query::Table(query) = query else { return None };
        Some((query.table.clone(), self.0.config.constants.get(&query.table)?.clone()))
    }

    pub fn connection_count(&self) -> usize {
        self.0.config.connections.len()
    }

    pub fn session(&self) -> &[String] {
        &self.0.config.session
    }

    /// The server that serves a connection, its queries, and a connection on which they can run.
    pub async fn open_connection(
        &self,
        connection: usize,
    ) -> Result<(&Endpoint, &[Query], Connection)> {
        let (config, entry) = (&self.0.config, &self.0.config.connections[connection]);
        let (alternative, conn) = failover::choose(config, entry).await?;
        let conn = self.0.set_up(conn, connection, alternative).await?;
        Ok((self.0.endpoint(connection, alternative)?, &entry.queries, conn))
    }

    /// Whether the `test` holds for any URL. It gets the databases that the job names beside the URL's.
    pub async fn any_url(
        &self,
        test: impl AsyncFn(&mut Connection, &BTreeSet<String>) -> DbResult<bool>,
    ) -> Result<bool> {
        let (config, mut urls) = (&self.0.config, BTreeMap::new());
        for entry in &config.connections {
            let url: Vec<_> = entry.alternatives.iter().map(Endpoint::to_string).collect();
            let (_, databases) = urls.entry(url).or_insert((entry, BTreeSet::new()));
            for text in entry.queries.iter().map(Query::sql).chain(config.session.iter().cloned()) {
                let sql = Sql::scan(&text);
                databases.extend(sql.table_references().into_iter().filter_map(|it| it.database));
                let used = sql.0.get(1).filter(|_| sql.matches_at(0, &["USE"]));
                databases.extend(used.map(|token| token.name()));
            }
        }
        for (entry, databases) in urls.into_values() {
            let (_, mut conn) = failover::choose(config, entry).await?;
            let holds = test(&mut conn, &databases).await?;
            conn.close().await;
            if holds {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The server that serves each connection.
    pub async fn servers(&self) -> Result<Vec<Endpoint>> {
        let (config, mut servers) = (&self.0.config, Vec::new());
        for connection in &config.connections {
            let (alternative, conn) = failover::choose(config, connection).await?;
            conn.close().await;
            servers.extend(connection.alternatives.get(alternative).cloned());
        }
        Ok(servers)
    }
}
