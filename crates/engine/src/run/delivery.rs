//! The writing half of a channel: each batch is one transaction, counted when it commits.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{Run, queue, unless_cancelled};
use crate::data::{Batch, DirtyRecord, Side};
use crate::plugin::{Rejection, WriterSession};
use crate::{Backoff, Error, ErrorKind, Result};

const RETRY_WINDOW: Duration = Duration::from_secs(60);
/// How long a stopping job waits to learn the outcome of a commit.
const COMMIT_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub run: &'a Run,
    pub cancel: &'a CancellationToken,
}

impl Delivery<'_> {
    /// Writes batches until the task's last one is committed.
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

    pub async fn next_batch(self, queue: &mut queue::Receiver) -> Result<Arc<Batch>> {
        let started = Instant::now();
        let mut batch = unless_cancelled(self.cancel, queue.receive()).await?;
        batch.checkpoint.tallies.waited_for_reader = started.elapsed();
        Ok(Arc::new(batch))
    }

    /// Writes and commits one batch, trying again after passing errors.
    pub async fn deliver(self, writer: &mut dyn WriterSession, batch: &Arc<Batch>) -> Result<()> {
        let mut backoff = Backoff::new(RETRY_WINDOW);
        loop {
            let attempt = async {
                let rejections = unless_cancelled(self.cancel, writer.write(batch)).await?;
                self.commit(writer, batch, rejections).await
            };
            let error = match attempt.await {
                Err(error) if error.kind == ErrorKind::Passing => error,
                done => return done,
            };
            let recovery = async {
                writer.rollback().await;
                Ok(backoff.pause().await)
            };
            if !unless_cancelled(self.cancel, recovery).await? {
                return Err(
                    Error::fatal(error).at(format_args!("still failing after {RETRY_WINDOW:?}"))
                );
            }
            warn!(target: "Channel", "taskId[{}] writes its batch again: {error}", batch.checkpoint.task);
        }
    }

    pub async fn commit(
        self,
        writer: &mut dyn WriterSession,
        batch: &Batch,
        rejections: Vec<Rejection>,
    ) -> Result<()> {
        let mut checkpoint = batch.checkpoint.clone();
        let mut dirty = batch.dirty.clone();
        for Rejection { row, reason } in rejections {
            let record = batch.rows.copy_of_row(row);
            checkpoint.tallies.dirty += 1;
            checkpoint.tallies.dirty_bytes += record.counted_bytes();
            dirty.push(DirtyRecord { side: Side::Writer, reason, record });
        }
        let out_of_patience = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(COMMIT_GRACE).await;
        };
        tokio::select! {
            committed = writer.commit(&checkpoint) => committed?,
            () = out_of_patience => return Err(Error::fatal(format_args!(
                "stopped during a commit; {} rows may or may not be in the target",
                batch.rows.len()
            ))),
        }
        self.run.count_commit(checkpoint.task, checkpoint.tallies, dirty);
        Ok(())
    }
}
