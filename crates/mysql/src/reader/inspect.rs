//! The source as a verification sees it: each task's rows, as something to select from.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datax_engine::api::{ReaderSession, TaskConfig};
use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::sql::{excerpt, identifier};
use datax_mysql_client::{Connection, DbResult, ResultColumn};
use datax_record::Column;
use tokio::sync::Semaphore;

use super::config::TableQuery;
use super::job::MysqlReader;
use super::session::Session;
use super::shared::Shared;
use super::split;
use super::task::ReadTask;

const LONGEST_NAME: usize = 64;

pub struct SourceInspector {
    shared: Arc<Shared>,
    idle: Mutex<Vec<Session>>,
    channels: Semaphore,
}

/// One task's rows.
pub struct Selection {
    task: ReadTask,
    /// A derived table.
    pub from: String,
    /// Each with its quoted name in that table.
    pub columns: Vec<(String, Column)>,
}

impl Selection {
    /// Whether reading it again may give other values.
    pub fn is_volatile(&self) -> bool {
        self.task.is_volatile()
    }
}

impl MysqlReader {
    pub fn inspector(&self) -> SourceInspector {
        SourceInspector {
            shared: Arc::clone(&self.shared),
            idle: Mutex::default(),
            channels: Semaphore::new(0),
        }
    }
}

impl SourceInspector {
    /// Call once. A snapshot has connections for no more than the plan's `channels`.
    pub fn allow(&self, channels: usize) {
        self.channels.add_permits(channels);
    }

    pub async fn select(&self, task_configs: &[&TaskConfig]) -> Result<Vec<Selection>> {
        let (mut conns, mut selections) = (HashMap::new(), Vec::new());
        for task_config in task_configs {
            let task: ReadTask = task_config.config()?;
            let server = (task.connection, task.alternative);
            let conn = match conns.remove(&server) {
                Some(conn) => conn,
                None => self.shared.connect(server.0, server.1).await?,
            };
            let selection = self.describe(conns.entry(server).or_insert(conn), task).await;
            selections.push(
                selection.map_err(|error| {
                    error.at(format_args!("[{}]", excerpt(&task_config.summary)))
                })?,
            );
        }
        futures_util::future::join_all(conns.into_values().map(Connection::close)).await;
        Ok(selections)
    }

    /// Runs a query on the selection's server, in the job's snapshot if it has one.
    pub async fn each_row(
        &self,
        selection: &Selection,
        query: &str,
        take: impl FnMut(Vec<Option<String>>) + Send,
    ) -> Result<()> {
        let _channel = self.channels.acquire().await.map_err(Error::fatal)?;
        let mut session =
            self.idle().pop().unwrap_or_else(|| Session::new(Arc::clone(&self.shared)));
        let outcome = session.each_row(&selection.task, query, take).await;
        self.idle().push(session);
        outcome.map_err(|error| {
            error.at(format_args!("the source, for [{}]", excerpt(&selection.task.query.sql())))
        })
    }

    pub async fn close(&self) {
        let sessions = std::mem::take(&mut *self.idle());
        for mut session in sessions {
            session.close().await;
        }
    }

    async fn describe(&self, conn: &mut Connection, task: ReadTask) -> Result<Selection> {
        let endpoint = self.shared.endpoint(task.connection, task.alternative)?;
        let collations = self.shared.collations(task.connection, endpoint).await?;
        let (sql, relabel) = (task.query.sql(), self.shared.config.mandatory_encoding.as_ref());
        let column = |sent| ResultColumn::from(sent).to_column(collations, relabel);
        let described = conn.describe(&sql).await?;
        let columns: Vec<_> = described.iter().map(column).collect::<DbResult<_>>()?;
        if endpoint.options().max_rows.is_some() {
            return Err(Error::fatal(
                "no proof is possible, as maxRows in jdbcUrl leaves it to chance which rows are read",
            ));
        }
        // The line break ends a trailing comment.
        let mut body = format!("{}\n", sql.trim_end_matches([';', ' ', '\n', '\r', '\t']));
        let mut names: Vec<_> = columns.iter().map(|column| identifier(&column.name)).collect();
        if !are_usable_names(&columns) {
            // The one way to rename columns that every server has. It costs a temporary table.
            names = (0..columns.len()).map(|index| format!("c{index}")).collect();
            let heading: Vec<_> = names.iter().map(|name| format!("NULL AS {name}")).collect();
            body = format!("SELECT {} FROM DUAL WHERE FALSE UNION ALL ({body})", heading.join(","));
        }
        let from = format!("({body}) datax_rs_rows");
        conn.describe(&format!("SELECT 1 FROM {from}")).await.map_err(|error| {
            Error::from(error)
                .at("no proof is possible, as the source cannot checksum what is no plain SELECT")
        })?;
        Ok(Selection { task, from, columns: names.into_iter().zip(columns).collect() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A derived table's columns need distinct names, and an expression's may change inside one.
fn are_usable_names(columns: &[Column]) -> bool {
    let mut seen = HashSet::new();
    !columns.is_empty()
        && columns.iter().all(|Column { name, .. }| {
            (1..=LONGEST_NAME).contains(&name.len())
                && name.trim() == name
                && name.chars().all(|c| c.is_alphanumeric() || " _$-".contains(c))
                && seen.insert(name.to_lowercase())
        })
}

/// Conditions that share a table's rows evenly among about `wanted` queries.
pub async fn key_ranges(
    conn: &mut Connection,
    table: &str,
    key: &str,
    wanted: usize,
) -> DbResult<Vec<Option<String>>> {
    let query =
        TableQuery { columns: "1".into(), table: table.to_owned(), filter: None, range: None };
    let collations = Collations::fetch(conn).await?;
    let parts = split::by_key(conn, &collations, &query, key, wanted).await?;
    Ok(parts.into_iter().map(|part| part.range).collect())
}
