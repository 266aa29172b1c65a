//! Streams a task's rows through sqlx.

use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::api::{Position, ReaderSession, RecordSender, TaskConfig};
use datax_engine::{Error, ErrorKind, Result};
use datax_mysql_client::DbError;
use datax_mysql_client::sql::{excerpt, is_call};
use sqlx::Connection;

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

    /// `server` is a connection of the job's and its alternative.
    pub async fn borrow(&mut self, server: (usize, usize)) -> Result<StreamingConnection> {
        if let Some(streaming) = self.shared.snapshot.borrow(server.0)? {
            return Ok(streaming);
        }
        if let Some((_, streaming)) = self.idle.take_if(|(at, _)| *at == server) {
            return Ok(streaming);
        }
        self.close().await;
        StreamingConnection::open(&self.shared.config, self.shared.endpoint(server.0, server.1)?)
            .await
    }

    /// After it has run the query `sql`.
    pub async fn give_back(
        &mut self,
        server: (usize, usize),
        sql: &str,
        mut streaming: StreamingConnection,
    ) {
        streaming.conn.shrink_buffers();
        let Some(streaming) = self.shared.snapshot.give_back(server.0, streaming) else { return };
        // Java gives each task a new connection; that shows wherever a session holds state.
        if self.shared.config.session.is_empty() && !sql.contains('@') {
            self.idle = Some((server, streaming));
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
        let key_parts = task.order.as_ref().map_or(0, |order| order.parts.len());
        let failed = |error: DbError| {
            let query = excerpt(&task.query.sql());
            Error::from(error).at(format_args!("reading [{query}] from {endpoint}"))
        };
        if task.columns.may_be_huge {
            sender.expect_huge_rows().await;
        }
        let (masks, mut by_column, mut buffer) =
            (self.shared.config.masks_of(&task.query), Vec::new(), Vec::new());
        let (mut rows, mut layout) =
            (streaming.query(task.sql(after)).await.map_err(failed)?, None);
        while let Some(row) = rows.next().await.map_err(failed)? {
            let layout = match &layout {
                Some(layout) => layout,
                None => {
                    let first =
                        Layout::of(&row, key_parts, &task.columns.scales, collations, relabel)
                            .map_err(failed)?;
                    by_column.extend(masks.iter().flat_map(|masks| {
                        first.schema.iter().map(|column| masks.get(&column.name))
                    }));
                    sender.begin(first.schema.as_slice().into());
                    &*layout.insert(first)
                }
            };
            match masks {
                None => layout.push(&row, sender.rows()),
                Some(masks) => {
                    layout.push_masked(&row, sender.rows(), masks, &by_column, &mut buffer)
                }
            }
            .map_err(failed)?;
            if sender.is_full() {
                let position = task.order.as_ref().map(|order| layout.position_after(&row, order));
                drop(row);
                sender.flush(position.transpose().map_err(failed)?).await?;
            }
        }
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
        let server = (task.connection, task.alternative);
        let mut streaming = self.borrow(server).await?;
        let Err(error) = self.stream(&mut streaming, &task, after, sender).await else {
            self.give_back(server, &task.query.sql(), streaming).await;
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
