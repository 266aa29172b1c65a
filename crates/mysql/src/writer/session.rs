//! mysqlwriter's task half: one connection, one transaction for each batch.

use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::{Batch, Checkpoint};
use datax_engine::plan::Slice;
use datax_engine::plugin::{Rejection, WriterSession};
use datax_engine::{Error, Result};

use super::connection::{Connection, Hook};
use super::destination::Destination;
use super::{Shared, WriteTask};
use crate::error::{DbError, Fault};
use crate::link::Purpose;

pub struct Session {
    shared: Arc<Shared>,
    open: Option<Open>,
}

struct Open {
    connection: Connection,
    destination: Destination,
    uncommitted_rows: usize,
}

impl Session {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, open: None }
    }

    /// Keeps the last task's connection and statements where this task can use them.
    async fn open(&mut self, task: WriteTask) -> Result<()> {
        let config = &self.shared.config;
        let endpoint = self.shared.endpoint(task.endpoint)?;
        // Java gives each task a new connection; that shows wherever a session holds state.
        let reusable = |open: &mut Open| {
            open.destination.task.endpoint == task.endpoint && config.session.is_empty()
        };
        let mut connection = match self.open.take_if(reusable) {
            Some(open) if config.has_one_table() => {
                self.open = Some(open);
                return Ok(());
            }
            Some(Open { mut connection, destination, .. }) => {
                destination.release(&mut connection).await?;
                connection
            }
            None => {
                self.open = None;
                Connection::open(config, endpoint, Purpose::Working).await?
            }
        };
        let place = format!("{} on {endpoint}", task.table);
        let destination = Destination::open(&self.shared, &mut connection, task).await;
        let destination = destination.map_err(|error| Error::from(error).at(place))?;
        self.open = Some(Open { connection, destination, uncommitted_rows: 0 });
        Ok(())
    }

    async fn run_hook(&self, hook: Hook, task: &WriteTask) -> Result<()> {
        if self.shared.config.has_one_table() {
            return Ok(());
        }
        hook.run(&self.shared.config, self.shared.endpoint(task.endpoint)?, &task.table).await
    }
}

impl Open {
    fn failure(&self, error: &DbError) -> Error {
        let table = &self.destination.table;
        let passes = error.fault() == Fault::Contention && table.can_roll_back();
        if passes { Error::passing(error) } else { Error::fatal(error) }
            .at(format_args!("writing to {}", table.name))
    }
}

fn no_task() -> Error {
    Error::fatal("mysqlwriter has no open task")
}

#[async_trait]
impl WriterSession for Session {
    async fn start_task(&mut self, slice: &Slice) -> Result<()> {
        let task: WriteTask = slice.config()?;
        self.run_hook(Hook::PreSql, &task).await?;
        self.open(task).await
    }

    async fn write(&mut self, batch: &Arc<Batch>) -> Result<Vec<Rejection>> {
        if batch.rows.is_empty() {
            return Ok(Vec::new());
        }
        let open = self.open.as_mut().ok_or_else(no_task)?;
        open.uncommitted_rows += batch.rows.len();
        let written = open.destination.write(&self.shared, &mut open.connection, batch).await;
        written.map_err(|error| open.failure(&error))
    }

    async fn commit(&mut self, _checkpoint: &Checkpoint) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(no_task)?;
        let rows = std::mem::take(&mut open.uncommitted_rows);
        if rows == 0 {
            return Ok(());
        }
        open.connection.link.run("COMMIT").await.map_err(|error| match error.fault() {
            Fault::Connection => open.failure(&error).at(format_args!(
                "a commit got no answer, so {rows} rows may or may not be in the target"
            )),
            _ => open.failure(&error),
        })
    }

    async fn rollback(&mut self) {
        if let Some(open) = &mut self.open {
            open.uncommitted_rows = 0;
            // A transaction that cannot be rolled back must never be added to.
            if open.connection.link.run("ROLLBACK").await.is_err() {
                self.open = None;
            }
        }
    }

    async fn finish_task(&mut self) -> Result<()> {
        let task = self.open.as_ref().ok_or_else(no_task)?.destination.task.clone();
        self.run_hook(Hook::PostSql, &task).await
    }

    async fn close(&mut self) {
        if let Some(open) = self.open.take() {
            open.connection.link.close().await;
        }
    }
}
