//! mysqlwriter's task half: one connection at a time, opened again when it is lost.

mod recovery;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datax_engine::api::{Batch, Rejection, Repetition, Task, TaskProgress, WriterSession};
use datax_engine::{Error, ErrorKind, Result};
use datax_mysql_client::{DbResult, Fault, MANY_TABLES, Purpose};
use datax_record::Rows;

use super::deadlock_gate::DeadlockGate;
use super::destination::Destination;
use super::hook::Hook;
use super::sample;
use super::shared::Shared;
use crate::target::{TargetConnection, WriteTask};

/// A small table commits within this time of its opening, and spares a round trip.
const FRESH_ADMISSION: Duration = Duration::from_millis(500);

pub struct Session {
    shared: Arc<Shared>,
    task: Option<(usize, WriteTask)>,
    open: Option<Open>,
    /// Under `--resume`, the number of the named lock that its connection holds.
    writer_lock: Option<usize>,
    deadlock_gate: DeadlockGate,
    has_generated_ids: bool,
    has_dirty_records: bool,
}

struct Open {
    connection: TargetConnection,
    destination: Destination,
    uncommitted_rows: usize,
    /// Under `--resume`, a small row of the open transaction that the target took.
    sample: Option<Rows>,
    /// When the fence admitted the table's opening, if that may stand for its first commit too.
    admitted: Option<Instant>,
}

impl Open {
    /// Fails unless the connection may make that many rows permanent.
    async fn pass_fence(&mut self, shared: &Shared, rows: usize) -> DbResult<()> {
        let Some(fence) = &shared.config.fence else { return Ok(()) };
        let table = &self.destination.task.table;
        let is_fresh = |at: Instant| at.elapsed() < FRESH_ADMISSION;
        if !self.admitted.take().is_some_and(is_fresh) {
            fence.admit(&mut self.connection.conn, table).await?;
        }
        fence.announce(table, rows as u64);
        Ok(())
    }

    async fn write(&mut self, shared: &Shared, batch: &Arc<Batch>) -> DbResult<Vec<Rejection>> {
        // These rows are permanent before any commit.
        if !self.destination.table.can_roll_back() {
            self.pass_fence(shared, batch.rows.len()).await?;
        }
        let follows_rows = self.uncommitted_rows > 0;
        self.uncommitted_rows += batch.rows.len();
        self.destination.write(shared, &mut self.connection, batch, follows_rows).await
    }
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            task: None,
            open: None,
            writer_lock: None,
            deadlock_gate: DeadlockGate::default(),
            has_generated_ids: false,
            has_dirty_records: false,
        }
    }

    fn task(&self) -> Result<(usize, &WriteTask)> {
        let (id, task) =
            self.task.as_ref().ok_or_else(|| Error::fatal("mysqlwriter has no open task"))?;
        Ok((*id, task))
    }

    /// Keeps the last task's connection and statements where this task can use them.
    async fn move_to_task(&mut self) -> Result<()> {
        let (endpoint, config) = (self.task()?.1.endpoint, &self.shared.config);
        // Java gives each task a new connection; that shows wherever a session holds state.
        let is_reusable =
            |open: &Open| open.destination.task.endpoint == endpoint && config.session.is_empty();
        match self.open.take() {
            Some(open) if !is_reusable(&open) => open.connection.conn.close().await,
            Some(open) if config.has_one_table() => self.open = Some(open),
            Some(Open { mut connection, destination, .. }) => {
                destination.release(&mut connection).await?;
                self.open = Some(self.open_table(connection).await?);
            }
            None => {}
        }
        self.connected().await.map(drop)
    }

    async fn connected(&mut self) -> Result<&mut Open> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let (shared, (id, task)) = (Arc::clone(&self.shared), self.task()?);
                let endpoint = task.endpoint;
                let mut conn = shared.connect(endpoint).await?;
                if let Some(ledger) = &shared.ledger {
                    ledger
                        .lock_writer_connection(&mut conn, endpoint, id, &mut self.writer_lock)
                        .await?;
                }
                let server = shared.endpoint(endpoint)?;
                self.open_table(
                    TargetConnection::on(conn, &shared.config, server, Purpose::Working).await?,
                )
                .await?
            }
        };
        Ok(self.open.insert(open))
    }

    async fn open_table(&self, mut connection: TargetConnection) -> Result<Open> {
        let task = self.task()?.1;
        let place = format!("{} on {}", task.table, self.shared.endpoint(task.endpoint)?);
        let destination = Destination::open(&self.shared, &mut connection, task.clone()).await;
        let destination = destination.map_err(|error| Error::from(error).at(place))?;
        if !destination.table.can_roll_back() {
            self.shared.restart_detector(task.endpoint)?.note_non_transactional_table();
        }
        let mut open =
            Open { connection, destination, uncommitted_rows: 0, sample: None, admitted: None };
        open.pass_fence(&self.shared, 0).await?;
        open.admitted = (self.shared.config.tables.len() >= MANY_TABLES).then(Instant::now);
        Ok(open)
    }

    async fn run_hook(&self, hook: Hook) -> Result<()> {
        let task = self.task()?.1;
        if hook.is_run_by_tasks(&self.shared) {
            hook.run(&self.shared, task.endpoint, &task.table).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl WriterSession for Session {
    async fn start_task(&mut self, task: &Task) -> Result<()> {
        (self.task, self.has_generated_ids) = (Some((task.id, task.writer.config()?)), false);
        self.run_hook(Hook::PreSql).await?;
        match self.move_to_task().await {
            // The first batch connects again.
            Err(error) if error.kind == ErrorKind::Transient => self.disconnect_after_fault(),
            outcome => outcome?,
        }
        Ok(())
    }

    async fn write(&mut self, batch: &Arc<Batch>) -> Result<Vec<Rejection>> {
        if batch.rows.is_empty() {
            return Ok(Vec::new());
        }
        let shared = Arc::clone(&self.shared);
        self.deadlock_gate.take(&shared.deadlock_lock).await;
        let open = self.connected().await?;
        let written = open.write(&shared, batch).await;
        if let (Some(_), Ok(rejections)) = (&shared.ledger, &written) {
            let is_taken = |row: &usize| {
                rejections.binary_search_by_key(row, |rejection| rejection.row).is_err()
            };
            let is_small = |&row: &usize| batch.rows.row(row).held_bytes() < 1 << 20;
            let last = (0..batch.rows.len()).rev().filter(is_taken).find(is_small);
            open.sample = last.map(|row| batch.rows.copy_of_row(row)).or(open.sample.take());
        }
        let has_generated_ids = open.destination.has_generated_ids;
        self.has_generated_ids |= has_generated_ids;
        match written {
            Ok(mut rejections) => {
                for rejection in
                    rejections.iter_mut().filter(|_| shared.config.options.names_table_of_bad_row)
                {
                    rejection.reason = format!("{}: {}", self.task()?.1.table, rejection.reason);
                }
                Ok(rejections)
            }
            Err(error) => Err(self.failure(error).await),
        }
    }

    async fn commit(&mut self, task_progress: &TaskProgress) -> Result<()> {
        self.has_dirty_records = task_progress.counters.dirty > 0;
        let rows = self.open.as_ref().map_or(0, |open| open.uncommitted_rows);
        let (ledger, id) = (self.shared.ledger.clone(), self.task()?.0);
        if rows == 0 && ledger.is_none() {
            return Ok(());
        }
        let shared = Arc::clone(&self.shared);
        let open = self.connected().await?;
        if open.destination.table.can_roll_back()
            && let Err(error) = open.pass_fence(&shared, rows).await
        {
            return Err(self.failure(error).await);
        }
        let (conn, task) = (&mut open.connection.conn, &open.destination.task);
        if let Some(ledger) = ledger {
            let advancing = async {
                let sample = match open.sample.take().filter(|_| task_progress.commits == 1) {
                    Some(record) => {
                        sample::take(conn, &open.destination, &record, &shared.formats).await?
                    }
                    None => None,
                };
                ledger.advance(conn, task.endpoint, id, task_progress, sample.as_deref()).await
            };
            match advancing.await {
                Ok(true) => {}
                Ok(false) => return Err(crate::ledger::ownership_lost()),
                Err(error) => return Err(self.failure(error).await),
            }
        }
        match conn.run("COMMIT").await {
            Ok(()) => open.uncommitted_rows = 0,
            Err(error) if error.fault() == Fault::Connection => {
                let error = Error::from(error).at(format_args!("writing to {}", task.table));
                self.settle(error, task_progress, rows).await?;
            }
            Err(error) => return Err(self.failure(error).await),
        }
        if let Some(fence) = &shared.config.fence {
            fence.confirm(&self.task()?.1.table, rows as u64);
        }
        self.deadlock_gate.end();
        Ok(())
    }

    async fn rollback(&mut self) {
        if let Some(open) = &mut self.open {
            (open.uncommitted_rows, open.sample) = (0, None);
            // A transaction that cannot be rolled back must never be added to.
            if open.connection.conn.run("ROLLBACK").await.is_err() {
                self.open = None;
            }
        }
        self.deadlock_gate.end();
    }

    async fn repetition(&mut self) -> Result<Repetition> {
        self.assess_repetition().await
    }

    async fn finish_task(&mut self) -> Result<()> {
        if self.has_dirty_records && self.shared.fails_on_dirty.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.run_hook(Hook::PostSql).await
    }

    async fn close(&mut self) {
        self.deadlock_gate.end();
        if let Some(open) = self.open.take() {
            open.connection.conn.close().await;
        }
    }
}
