//! Streams a task's rows through sqlx.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datax_engine::api::{Position, ReaderSession, RecordSender, TaskConfig};
use datax_engine::{Error, ErrorKind, Result};
use datax_mysql_client::sql::is_call;
use sqlx::Connection;

use super::held_rows::HeldRows;
use super::shared::Shared;
use super::snapshot::{self, moved_rows, unlocked};
use super::snapshot_pool::Turn;
use super::streaming::StreamingConnection;
use super::task::ReadTask;
use super::task_rows::TaskRows;
use super::turns::TurnSize;
use super::volatility;

pub struct Session {
    shared: Arc<Shared>,
    /// Left by the last task, for the next one with the same connection and alternative.
    idle: Option<((usize, usize), StreamingConnection)>,
}

pub struct Borrowed {
    pub streaming: StreamingConnection,
    /// Present if the connection is a snapshot's.
    pub turn: Option<Turn>,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, idle: None }
    }

    /// `server` is a connection of the job's and its alternative.
    pub async fn borrow(&mut self, server: (usize, usize)) -> Result<Borrowed> {
        while let Some(pool) = self.shared.snapshot.pool(server.0) {
            match pool.borrow().await {
                Some((streaming, turn)) => return Ok(Borrowed { streaming, turn: Some(turn) }),
                None => unlocked::renew(&self.shared, server.0, &pool).await?,
            }
        }
        if let Some((_, streaming)) = self.idle.take_if(|(at, _)| *at == server) {
            return Ok(Borrowed { streaming, turn: None });
        }
        self.close().await;
        let endpoint = self.shared.endpoint(server.0, server.1)?;
        let streaming = StreamingConnection::open(&self.shared.config, endpoint).await?;
        Ok(Borrowed { streaming, turn: None })
    }

    /// Takes back a connection that has run the query `sql`.
    pub async fn give_back(&mut self, server: (usize, usize), sql: &str, borrowed: Borrowed) {
        let Borrowed { mut streaming, turn } = borrowed;
        streaming.conn.shrink_buffers();
        match turn {
            Some(turn) => turn.give_back(streaming),
            // Java gives each task a new connection; that shows wherever a session holds state.
            None if self.shared.config.session.is_empty() && !sql.contains('@') => {
                self.idle = Some((server, streaming))
            }
            None => streaming.close().await,
        }
    }

    async fn read_task(
        &mut self,
        task: &ReadTask,
        mut after: Option<Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        let (shared, server) = (Arc::clone(&self.shared), (task.connection, task.alternative));
        if task.facts.may_be_huge {
            sender.expect_huge_rows().await;
        }
        let (mut borrowed, sql) = (self.borrow(server).await?, task.query.sql());
        // With no snapshot to continue in, the rows so far must be those of the next query's instant.
        let starts_snapshot = task.rows_can_move
            && !shared.accepts_moved_rows
            && after.is_some()
            && borrowed.turn.is_none();
        if starts_snapshot {
            let streaming = &mut borrowed.streaming;
            streaming.run(format!("{}; {}", snapshot::ISOLATION, snapshot::START)).await?;
            moved_rows::check(streaming, task, after.as_ref(), sender.key_sum()).await?;
        }
        let mut out = TaskRows::new(&shared, task, sender).await?;
        let (mut size, mut held) = (TurnSize::default(), HeldRows::default());
        loop {
            let turn = borrowed.turn.as_ref();
            if let Some((pool, table)) = turn.and_then(Turn::pool).zip(task.table()) {
                pool.note_read(table);
            }
            let takes_turns = task.order.as_ref().is_some_and(|order| {
                turn.is_some_and(Turn::must_be_short) || order.takes_turns && !order.can_change
            });
            let size = takes_turns.then_some(&mut size);
            after = read_turn(&mut borrowed, &mut out, &mut held, after.as_ref(), size).await?;
            let is_last = after.is_none();
            if starts_snapshot {
                borrowed.streaming.run("COMMIT".to_owned()).await?;
            }
            let kept = match is_last || borrowed.turn.is_some() {
                true => {
                    self.give_back(server, &sql, borrowed).await;
                    None
                }
                false => Some(borrowed),
            };
            out.take_all(&mut held).await?;
            borrowed = match kept {
                _ if is_last => return Ok(()),
                Some(borrowed) => borrowed,
                None => self.borrow(server).await?,
            };
        }
    }
}

/// Runs one query, for a turn of this `size` or else for all that is left. Its last rows may be `held`
/// still. Gives the position of the next turn, if one is needed.
async fn read_turn(
    Borrowed { streaming, turn }: &mut Borrowed,
    out: &mut TaskRows<'_>,
    held: &mut HeldRows,
    after: Option<&Position>,
    mut size: Option<&mut TurnSize>,
) -> Result<Option<Position>> {
    let failed = |out: &TaskRows<'_>, error| out.at_query(Turn::explain(turn.as_ref(), error));
    let mut sql = out.task.sql(out.chosen_rows, after);
    sql.extend(size.as_ref().map(|size| format!(" limit {}", size.rows())));
    let (locks_table, began) = (out.task.facts.locks_table, Instant::now());
    let mut rows = streaming.query(sql).await.map_err(|error| failed(out, error))?;
    let (mut count, mut bytes, mut latency, mut next) = (0, 0, Duration::ZERO, None);
    while let Some(row) = rows.next().await.map_err(|error| failed(out, error))? {
        count += 1;
        if count == 1 {
            latency = began.elapsed();
            out.begin(&row)?;
        }
        let mut is_held = locks_table;
        if let Some(size) = size.as_deref_mut() {
            let row_bytes = HeldRows::size_of(&row);
            bytes += row_bytes;
            // The rows may be far larger than those by which the limit was chosen.
            is_held |= held.has_room_for(row_bytes);
            if !is_held {
                out.take_all(held).await?;
            }
            if count == size.rows() {
                next = out.position_after(&row)?;
                size.adjust(bytes, latency);
            }
        }
        if is_held {
            held.push(&row)?;
        } else if out.take(&row)? {
            out.flush(row).await?;
        }
    }
    Ok(next)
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
        match self.read_task(&task, after.cloned(), sender).await {
            Err(error) if error.kind == ErrorKind::Transient && is_call(&task.query.sql()) => {
                let why = "A procedure is not called again, as its first call may have had effects";
                Err(Error::fatal(format_args!("{error}. {why}")))
            }
            outcome => outcome,
        }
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
