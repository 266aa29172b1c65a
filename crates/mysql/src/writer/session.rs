//! mysqlwriter's task half: one connection at a time, opened again when it is lost.

use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::{Batch, Standing};
use datax_engine::plan::Task;
use datax_engine::plugin::{Rejection, Repetition, WriterSession};
use datax_engine::{Backoff, Error, ErrorKind, Result};

use super::connection::Connection;
use super::destination::Destination;
use super::hook::Hook;
use super::turn::Turn;
use super::{Shared, WriteTask, repetition};
use crate::error::{DbError, Fault};
use crate::link::Purpose;

pub struct Session {
    shared: Arc<Shared>,
    task: Option<(usize, WriteTask)>,
    open: Option<Open>,
    /// Under `--resume`, the number of the named lock that its connection holds.
    seat: Option<usize>,
    turn: Turn,
    has_generated_ids: bool,
}

struct Open {
    connection: Connection,
    destination: Destination,
    uncommitted_rows: usize,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            task: None,
            open: None,
            seat: None,
            turn: Turn::default(),
            has_generated_ids: false,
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
            Some(open) if !is_reusable(&open) => open.connection.link.close().await,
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
                let mut link = shared.connect(endpoint).await?;
                if let Some(ledger) = &shared.ledger {
                    ledger.seat_writer(&mut link, endpoint, id, &mut self.seat).await?;
                }
                let server = shared.endpoint(endpoint)?;
                self.open_table(
                    Connection::on(link, &shared.config, server, Purpose::Working).await?,
                )
                .await?
            }
        };
        Ok(self.open.insert(open))
    }

    async fn open_table(&self, mut connection: Connection) -> Result<Open> {
        let task = self.task()?.1;
        let place = format!("{} on {}", task.table, self.shared.endpoint(task.endpoint)?);
        let destination = Destination::open(&self.shared, &mut connection, task.clone()).await;
        let destination = destination.map_err(|error| Error::from(error).at(place))?;
        if !destination.table.can_roll_back() {
            self.shared.witness(task.endpoint)?.note_fragile_table();
        }
        Ok(Open { connection, destination, uncommitted_rows: 0 })
    }

    fn disconnect_after_fault(&mut self) {
        self.open = None;
        self.turn.end();
        if let Ok(witness) = self.task().and_then(|(_, task)| self.shared.witness(task.endpoint)) {
            witness.note_lost_connection();
        }
    }

    /// What an error before COMMIT means for the batch.
    async fn failure(&mut self, error: DbError) -> Error {
        let fault = error.fault();
        let Some(Open { destination, uncommitted_rows: rows, .. }) = &self.open else {
            return error.into();
        };
        let (rows, rolls_back) = (*rows, destination.table.can_roll_back());
        let error = Error::from(error).at(format_args!("writing to {}", destination.table.name));
        match fault {
            Fault::Contention => self.turn.note_loss(),
            // After a failover, a new connection may reach the server that takes writes.
            Fault::Connection | Fault::ReadOnly => self.disconnect_after_fault(),
            Fault::Row | Fault::Job => return error,
        }
        if rolls_back {
            return error;
        }
        let doubt =
            format!("The table cannot roll back, so some of a batch's {rows} rows may be in it");
        self.repeat_if_harmless(error, &doubt).await
    }

    async fn repeat_if_harmless(&mut self, error: Error, doubt: &str) -> Error {
        let in_doubt = |rest: &str| Error::in_doubt(format_args!("{error}. {doubt}{rest}"));
        match self.repetition().await {
            Ok(Repetition::Harmless) => error,
            Ok(_) => in_doubt(
                ", and writing them again could double them or a trigger's work; check the target with `datax-rs verify`",
            ),
            Err(later) => in_doubt(&format!(". Then {later}")),
        }
    }

    /// Finds out whether a COMMIT that got no answer has taken effect.
    async fn settle(&mut self, error: Error, standing: &Standing, rows: usize) -> Result<()> {
        self.disconnect_after_fault();
        let Some(ledger) = self.shared.ledger.clone() else {
            let doubt = format!(
                "A commit got no answer, which only --resume can settle, so {rows} rows may or may not be in the target"
            );
            return Err(self.repeat_if_harmless(error, &doubt).await);
        };
        let (id, endpoint) = self.task().map(|(id, task)| (id, task.endpoint))?;
        let mut backoff = Backoff::new(self.shared.safeguards.retry_window);
        loop {
            let asking = async {
                ledger
                    .has_committed(
                        &mut self.connected().await?.connection.link,
                        endpoint,
                        id,
                        standing,
                    )
                    .await
            };
            match asking.await {
                Ok(true) => return Ok(()),
                Ok(false) => return Err(error),
                Err(error) => {
                    self.disconnect_after_fault();
                    backoff.outlast(error, "Asking the ledger again about a commit").await?;
                }
            }
        }
    }

    async fn run_hook(&self, hook: Hook) -> Result<()> {
        let task = self.task()?.1;
        if self.shared.has_hooks_around_each_task() {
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
            Err(error) if error.kind == ErrorKind::Passing => self.disconnect_after_fault(),
            outcome => outcome?,
        }
        Ok(())
    }

    async fn write(&mut self, batch: &Arc<Batch>) -> Result<Vec<Rejection>> {
        if batch.rows.is_empty() {
            return Ok(Vec::new());
        }
        let shared = Arc::clone(&self.shared);
        self.turn.take(&shared.turns).await;
        let open = self.connected().await?;
        let follows_rows = open.uncommitted_rows > 0;
        open.uncommitted_rows += batch.rows.len();
        let written =
            open.destination.write(&shared, &mut open.connection, batch, follows_rows).await;
        let has_generated_ids = open.destination.has_generated_ids;
        self.has_generated_ids |= has_generated_ids;
        match written {
            Ok(rejections) => Ok(rejections),
            Err(error) => Err(self.failure(error).await),
        }
    }

    async fn commit(&mut self, standing: &Standing) -> Result<()> {
        let rows = self.open.as_ref().map_or(0, |open| open.uncommitted_rows);
        let (ledger, id) = (self.shared.ledger.clone(), self.task()?.0);
        if rows == 0 && ledger.is_none() {
            return Ok(());
        }
        let open = self.connected().await?;
        let (link, task) = (&mut open.connection.link, &open.destination.task);
        if let Some(ledger) = ledger {
            match ledger.advance(link, task.endpoint, id, standing).await {
                Ok(true) => {}
                Ok(false) => return Err(super::ledger::overtaken()),
                Err(error) => return Err(self.failure(error).await),
            }
        }
        match link.run("COMMIT").await {
            Ok(()) => open.uncommitted_rows = 0,
            Err(error) if error.fault() == Fault::Connection => {
                let error = Error::from(error).at(format_args!("writing to {}", task.table));
                self.settle(error, standing, rows).await?;
            }
            Err(error) => return Err(self.failure(error).await),
        }
        self.turn.end();
        Ok(())
    }

    async fn rollback(&mut self) {
        if let Some(open) = &mut self.open {
            open.uncommitted_rows = 0;
            // A transaction that cannot be rolled back must never be added to.
            if open.connection.link.run("ROLLBACK").await.is_err() {
                self.open = None;
            }
        }
        self.turn.end();
    }

    async fn repetition(&mut self) -> Result<Repetition> {
        if !repetition::meets_duplicates(&self.task()?.1.mode) {
            return Ok(Repetition::Doubles);
        }
        let has_generated_ids = self.has_generated_ids
            || self.open.as_ref().is_some_and(|open| open.destination.has_generated_ids);
        let mut backoff = Backoff::new(self.shared.safeguards.retry_window);
        loop {
            let asking = async {
                let Open { connection, destination, .. } = self.connected().await?;
                Ok(repetition::assess(&mut connection.link, destination, has_generated_ids).await?)
            };
            match asking.await {
                Err(error) => {
                    self.disconnect_after_fault();
                    backoff.outlast(error, "Connecting again").await?;
                }
                known => return known,
            }
        }
    }

    async fn finish_task(&mut self) -> Result<()> {
        self.run_hook(Hook::PostSql).await
    }

    async fn close(&mut self) {
        self.turn.end();
        if let Some(open) = self.open.take() {
            open.connection.link.close().await;
        }
    }
}
