//! Runs any query as the reader would run a task's: in its session, and in its snapshot if it has one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datax_engine::api::ReaderSession;
use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint, ResultColumn};
use datax_record::{Column, Value};
use tokio::sync::OnceCell;

use super::config::{Config, TableQuery};
use super::held_rows::HeldRows;
use super::layout::ResultLayout;
use super::session::{Borrowed, Session};
use super::shared::Shared;
use super::snapshot::{LockingTables, ManualSnapshot, Tables, positioned};
use super::snapshot_pool::Turn;
use super::streaming::SentRow;

/// A runner's clones share their connections.
#[derive(Clone)]
pub struct QueryRunner {
    shared: Arc<Shared>,
    /// A connection of the job's, and its alternative.
    server: (usize, usize),
    idle: Arc<Mutex<Idle>>,
    locking: Arc<OnceCell<LockingTables>>,
}

#[derive(Default)]
struct Idle {
    sessions: Vec<Session>,
    connections: Vec<Connection>,
}

pub struct ResultRow<'a, R> {
    row: &'a R,
    layout: &'a ResultLayout,
}

#[async_trait]
pub trait RowSink: Send {
    /// Says whether it is time to [`Self::flush`].
    fn take(&mut self, row: &ResultRow<'_, impl SentRow>) -> DbResult<bool>;

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl<'a, R: SentRow> ResultRow<'a, R> {
    pub fn columns(&self) -> &'a [Column] {
        &self.layout.schema
    }

    #[inline(always)]
    pub fn value(&self, index: usize) -> DbResult<Value<'a>> {
        self.layout.value(self.row, index)
    }
}

impl QueryRunner {
    /// A snapshot would cover the `tables`, whose names are quoted.
    pub fn new(
        endpoint: &Endpoint,
        session: Vec<String>,
        tables: impl Iterator<Item = String>,
    ) -> Self {
        let tables = tables.map(|table| (TableQuery::whole(table), None)).collect();
        let config = Config { session, ..Config::of_tables(endpoint.clone(), tables) };
        Self::of(Arc::new(Shared::new(config)), (0, 0))
    }

    pub(super) fn of(shared: Arc<Shared>, server: (usize, usize)) -> Self {
        Self { shared, server, idle: Arc::default(), locking: Arc::default() }
    }

    /// Which of the job's it uses.
    pub(super) fn connection(&self) -> usize {
        self.server.0
    }

    /// Whether the two are clones of one runner.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.idle, &other.idle)
    }

    pub fn endpoint(&self) -> Result<&Endpoint> {
        self.shared.endpoint(self.server.0, self.server.1)
    }

    pub fn session(&self) -> &[String] {
        &self.shared.config.session
    }

    /// `--snapshot`: from now on, up to `scans` at a time see one instant.
    pub async fn take_snapshot(&self, scans: usize) -> Result<()> {
        positioned::take(&self.shared, [(self.server, scans)].into()).await
    }

    /// The connections for up to `scans` at a time, whose snapshots the caller starts.
    pub async fn manual_snapshot(&self, scans: usize) -> Result<ManualSnapshot> {
        ManualSnapshot::connect(&self.shared, self.server, scans).await
    }

    pub async fn release_snapshot(&self) {
        self.shared.snapshot.release().await;
    }

    /// How many scans can start now; `None` is any number.
    pub fn free_scans(&self) -> Option<usize> {
        Some(self.shared.snapshot.pool(self.server.0)?.connections())
    }

    /// Lends a connection that is outside the snapshot, for questions about definitions.
    pub async fn ask<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> DbResult<T>,
    ) -> Result<T> {
        let mut conn = self.connection_for_questions().await?;
        let answer = work(&mut conn).await?;
        self.idle().connections.push(conn);
        Ok(answer)
    }

    /// The column as [`Self::scan`] would give it.
    pub async fn column(&self, sent: &mysql_async::Column) -> Result<Column> {
        let collations = self.shared.collations(self.server.0, self.endpoint()?).await?;
        Ok(ResultColumn::from(sent)
            .to_column(collations, self.shared.config.mandatory_encoding.as_ref())?)
    }

    /// Whether the query would keep a table's writers waiting for as long as it runs.
    pub async fn locks_table(&self, sql: &str) -> Result<bool> {
        let queries = &self.shared.config.connections[self.server.0].queries;
        let fetch = async || {
            let mut conn = self.connection_for_questions().await?;
            let tables = Tables::fetch(&mut conn, queries).await?;
            self.idle().connections.push(conn);
            Ok::<_, Error>(tables.locking)
        };
        Ok(self.locking.get_or_try_init(fetch).await?.are_read_by(sql))
    }

    /// Streams the query's rows, by the binary protocol. If it locks a table, all are read first.
    pub async fn scan(&self, sql: &str, sink: &mut impl RowSink) -> Result<()> {
        let (shared, endpoint) = (&self.shared, self.endpoint()?);
        let collations = shared.collations(self.server.0, endpoint).await?;
        let mut held = self.locks_table(sql).await?.then(HeldRows::default);
        let idle = self.idle().sessions.pop();
        let mut session = idle.unwrap_or_else(|| Session::new(Arc::clone(shared)));
        let mut borrowed = session.borrow(self.server).await?;
        let Borrowed { streaming, turn } = &mut borrowed;
        let failed = |error: DbError| {
            let error = Turn::explain(turn.as_ref(), error).at(endpoint);
            // Comparisons that wait for fewer connections on both sides could deadlock.
            match turn.as_ref().and_then(Turn::pool).map(|pool| pool.check_renewable()) {
                Some(Err(lost)) if error.is_retryable() => lost.at(error),
                _ => error,
            }
        };
        // Without a limit of its own, the query would take that of maxRows.
        let unlimited = format!("{sql} LIMIT {}", u64::MAX);
        let (mut rows, mut known) = (streaming.query(unlimited).await.map_err(failed)?, None);
        while let Some(row) = rows.next().await.map_err(failed)? {
            let layout = match &known {
                Some(layout) => layout,
                None => {
                    let relabel = shared.config.mandatory_encoding.as_ref();
                    &*known.insert(
                        ResultLayout::of(&row, 0, &[], collations, relabel).map_err(failed)?,
                    )
                }
            };
            if let Some(held) = &mut held {
                held.push(&row)?;
            } else if sink.take(&ResultRow { row: &row, layout }).map_err(failed)? {
                drop(row);
                sink.flush().await?;
            }
        }
        drop(rows);
        session.give_back(self.server, sql, borrowed).await;
        self.idle().sessions.push(session);
        let Some((mut held, layout)) = held.zip(known.as_ref()) else { return Ok(()) };
        while let Some(block) = held.take_block()? {
            for row in block.rows() {
                if sink.take(&ResultRow { row: &row, layout })? {
                    sink.flush().await?;
                }
            }
        }
        Ok(())
    }

    /// Leaves a snapshot open.
    pub async fn close(&self) {
        let Idle { sessions, connections } = std::mem::take(&mut *self.idle());
        for mut session in sessions {
            session.close().await;
        }
        futures_util::future::join_all(connections.into_iter().map(Connection::close)).await;
    }

    async fn connection_for_questions(&self) -> Result<Connection> {
        let idle = self.idle().connections.pop();
        match idle {
            Some(conn) => Ok(conn),
            None => self.shared.connect(self.server.0, self.server.1).await,
        }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
