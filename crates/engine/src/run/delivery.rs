//! The writing half of a channel: rows count when their transaction commits.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::state::Run;
use super::{error_limit, queue};
use crate::api::{Batch, Checkpoint, DirtyRecord, Rejection, Side, WriterSession};
use crate::cancel::{unless_cancelled, with_grace};
use crate::error::{Error, ErrorKind, Result};
use crate::events::Event;

/// How long a stopping job waits to learn the outcome of a commit.
const COMMIT_GRACE: Duration = Duration::from_millis(1500);

/// What an open transaction accounts for.
pub struct Written {
    checkpoint: Checkpoint,
    dirty: Vec<DirtyRecord>,
}

impl Written {
    pub fn new(batch: &Batch, rejections: Vec<Rejection>) -> Self {
        let (mut checkpoint, mut dirty) = (batch.checkpoint.clone(), batch.dirty.clone());
        for Rejection { row, reason } in rejections {
            let record = batch.rows.copy_of_row(row);
            checkpoint.counters.dirty += 1;
            checkpoint.counters.dirty_bytes += record.counted_bytes();
            dirty.push(DirtyRecord { side: Side::Writer, reason, record });
        }
        Self { checkpoint, dirty }
    }

    fn followed_by(mut self, mut later: Self) -> Self {
        later.checkpoint.counters += self.checkpoint.counters;
        self.dirty.append(&mut later.dirty);
        Self { checkpoint: later.checkpoint, dirty: self.dirty }
    }
}

#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub run: &'a Run,
    pub cancel: &'a CancellationToken,
}

impl Delivery<'_> {
    /// Writes batches, each as one transaction, until the task's last one is committed.
    pub async fn drain(
        self,
        writer: &mut dyn WriterSession,
        mut queue: queue::Receiver,
    ) -> Result<()> {
        loop {
            let batch = self.next_batch(&mut queue).await?;
            self.deliver(writer, &batch).await?;
            if batch.checkpoint.ends_task {
                return Ok(());
            }
        }
    }

    /// Writes the whole task as one transaction, so a transient error means reading it again.
    pub async fn drain_at_once(
        self,
        writer: &mut dyn WriterSession,
        mut queue: queue::Receiver,
    ) -> Result<()> {
        let mut written = self.write_next(writer, &mut queue).await?;
        while !written.checkpoint.ends_task {
            let mut totals = self.run.totals();
            totals += written.checkpoint.counters;
            if let Err(error) = error_limit::check_so_far(self.run.settings.error_limit, &totals) {
                let task = written.checkpoint.task;
                self.run.report(Event::Refused { task, dirty: written.dirty });
                return Err(error);
            }
            written = written.followed_by(self.write_next(writer, &mut queue).await?);
        }
        self.commit(writer, written).await
    }

    pub async fn next_batch(self, queue: &mut queue::Receiver) -> Result<Arc<Batch>> {
        let started = Instant::now();
        let mut batch = unless_cancelled(self.cancel, queue.receive()).await?;
        batch.checkpoint.counters.waited_for_reader = started.elapsed();
        Ok(Arc::new(batch))
    }

    /// Writes and commits one batch, trying again after transient errors.
    pub async fn deliver(self, writer: &mut dyn WriterSession, batch: &Arc<Batch>) -> Result<()> {
        let mut backoff = self.run.backoff();
        loop {
            let attempt = async {
                let written = self.write(writer, batch).await?;
                self.commit(writer, written).await
            };
            let error = match attempt.await {
                Err(error) if error.kind == ErrorKind::Transient => error,
                done => return done,
            };
            let recovery = async {
                writer.rollback().await;
                let next_step = format!("taskId[{}] writes its batch again", batch.checkpoint.task);
                backoff.retry(error, &next_step).await
            };
            unless_cancelled(self.cancel, recovery).await?;
        }
    }

    pub async fn commit(self, writer: &mut dyn WriterSession, written: Written) -> Result<()> {
        let Written { checkpoint, dirty } = written;
        let task_progress = self.run.task_progress(checkpoint.task).after(&checkpoint);
        let committed = with_grace(self.cancel, COMMIT_GRACE, writer.commit(&task_progress)).await;
        committed.ok_or_else(|| {
            Error::in_doubt(format_args!(
                "stopped during a commit; {} rows may or may not be in the target",
                checkpoint.counters.written()
            ))
        })??;
        self.run.count_commit(checkpoint.task, task_progress, dirty);
        Ok(())
    }

    async fn write_next(
        self,
        writer: &mut dyn WriterSession,
        queue: &mut queue::Receiver,
    ) -> Result<Written> {
        let mut batch = self.next_batch(queue).await?;
        let written = self.write(writer, &batch).await;
        // A reader that is stopped midway loses its connection, and with it the snapshot.
        if self.run.run_options.snapshot
            && written.as_ref().is_err_and(|error| error.kind == ErrorKind::Transient)
        {
            while !batch.checkpoint.ends_task {
                batch = self.next_batch(queue).await?;
            }
        }
        written
    }

    async fn write(self, writer: &mut dyn WriterSession, batch: &Arc<Batch>) -> Result<Written> {
        Ok(Written::new(batch, unless_cancelled(self.cancel, writer.write(batch)).await?))
    }
}
