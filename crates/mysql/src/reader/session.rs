//! Streams a task's rows through sqlx.

use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::api::{Position, ReaderSession, RecordSender, TaskConfig};
use datax_engine::{Error, ErrorKind, Result};
use datax_mysql_client::DbError;
use datax_mysql_client::endpoint::KEPT_STATEMENTS;
use datax_mysql_client::sql::{excerpt, is_call};
use futures_util::{FutureExt, StreamExt};
use sqlx::{AssertSqlSafe, Connection, Either, Executor};

use super::layout::Layout;
use super::shared::Shared;
use super::streaming::StreamingConnection;
use super::task::ReadTask;
use super::volatility;

pub struct Session {
    shared: Arc<Shared>,
    /// Left by the last task, for the next one with the same connection and alternative.
    idle: Option<((usize, usize), StreamingConnection)>,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, idle: None }
    }

    /// Runs another query where the task's own would run, and hands on its rows as text.
    pub async fn each_row(
        &mut self,
        task: &ReadTask,
        query: &str,
        take: impl FnMut(Vec<Option<String>>) + Send,
    ) -> Result<()> {
        let mut streaming = self.borrow(task).await?;
        let outcome = streaming.each_row(query, take).await;
        outcome.map_err(|error| self.shared.snapshot.explain(error.into()))?;
        self.give_back(task, streaming).await;
        Ok(())
    }

    async fn borrow(&mut self, task: &ReadTask) -> Result<StreamingConnection> {
        if let Some(streaming) = self.shared.snapshot.borrow(task.connection)? {
            return Ok(streaming);
        }
        let server = (task.connection, task.alternative);
        if let Some((_, streaming)) = self.idle.take_if(|(at, _)| *at == server) {
            return Ok(streaming);
        }
        self.close().await;
        StreamingConnection::open(&self.shared.config, self.shared.endpoint(server.0, server.1)?)
            .await
    }

    async fn give_back(&mut self, task: &ReadTask, mut streaming: StreamingConnection) {
        streaming.conn.shrink_buffers();
        let Some(streaming) = self.shared.snapshot.give_back(task.connection, streaming) else {
            return;
        };
        // Java gives each task a new connection; that shows wherever a session holds state.
        if self.shared.config.session.is_empty() && !task.query.sql().contains('@') {
            self.idle = Some(((task.connection, task.alternative), streaming));
        } else {
            streaming.close().await;
        }
    }

    async fn stream(
        &self,
        streaming: &mut StreamingConnection,
        task: &ReadTask,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        let endpoint = self.shared.endpoint(task.connection, task.alternative)?;
        let collations = self.shared.collations(task.connection, endpoint).await?;
        let relabel = self.shared.config.mandatory_encoding.as_ref();
        let failed = |error: DbError| {
            let query = excerpt(&task.query.sql());
            Error::from(error).at(format_args!("reading [{query}] from {endpoint}"))
        };
        if streaming.conn.cached_statements_size() >= KEPT_STATEMENTS {
            streaming
                .kill_on_drop
                .watch(streaming.conn.clear_cached_statements())
                .await
                .map_err(failed)?;
        }
        if task.columns.may_be_huge {
            sender.expect_huge_rows().await;
        }
        streaming.kill_on_drop.busy = true;
        // A query with arguments, though it has none, takes the binary protocol.
        let mut results = streaming.conn.fetch_many(sqlx::query(AssertSqlSafe(task.sql(after))));
        let (mut layout, mut in_first_result) = (None, true);
        loop {
            // Only a real wait for the server pays for a timer.
            let next = match results.next().now_or_never() {
                Some(next) => next,
                None => {
                    streaming.kill_on_drop.within_timeout(results.next()).await.map_err(failed)?
                }
            };
            let row = match next.transpose().map_err(|error| failed(error.into()))? {
                Some(Either::Right(row)) if in_first_result => row,
                // As in Java, a procedure's later results are not the task's rows.
                Some(_) => {
                    in_first_result = false;
                    continue;
                }
                None => break,
            };
            let layout = match &layout {
                Some(layout) => layout,
                None => {
                    let first = Layout::of(&row, task, collations, relabel).map_err(failed)?;
                    sender.begin(first.schema.as_slice().into());
                    &*layout.insert(first)
                }
            };
            layout.push(&row, sender.rows()).map_err(failed)?;
            if sender.is_full() {
                let position = task.order.as_ref().map(|order| layout.position_after(&row, order));
                drop(row);
                sender.flush(position.transpose().map_err(failed)?).await?;
            }
        }
        streaming.kill_on_drop.busy = false;
        Ok(())
    }
}

#[async_trait]
impl ReaderSession for Session {
    async fn read(
        &mut self,
        task_config: &TaskConfig,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        let task: ReadTask = task_config.config()?;
        let mut streaming = self.borrow(&task).await?;
        let Err(error) = self.stream(&mut streaming, &task, after, sender).await else {
            self.give_back(&task, streaming).await;
            return Ok(());
        };
        if error.kind == ErrorKind::Transient && is_call(&task.query.sql()) {
            let why = "A procedure is not called again, as its first call may have had effects";
            return Err(Error::fatal(format_args!("{error}. {why}")));
        }
        Err(self.shared.snapshot.explain(error))
    }

    async fn keeps_values(&mut self, task_config: &TaskConfig) -> Result<bool> {
        let task: ReadTask = task_config.config()?;
        let mut conn = self.shared.connect(task.connection, task.alternative).await?;
        let may_change = volatility::may_change_values(&mut conn, &task.query.sql()).await?;
        conn.close().await;
        Ok(!may_change)
    }

    async fn close(&mut self) {
        if let Some((_, streaming)) = self.idle.take() {
            streaming.close().await;
        }
    }
}
