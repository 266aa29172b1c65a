//! Several writers for one task, on channels that the plan left unused.
//!
//! The writers work side by side but commit in batch order, so the first row for a key stays. A
//! later batch can take a key first and block an earlier one, which the target cannot see as a
//! deadlock. So when the oldest batch stalls or anything fails, the later ones roll back and the
//! task finishes on one writer.

use std::sync::Arc;
use std::time::Duration;

use datax_record::Value;
use futures_util::TryFutureExt;
use futures_util::future::join_all;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::delivery::{Delivery, Written};
use super::huge_rows::HUGE_BYTES;
use super::queue;
use crate::api::{Batch, Task, WriterSession};
use crate::cancel::unless_cancelled;
use crate::error::{Error, ErrorKind, Result};

/// A writer waits this long for the batch before its own, plus a multiple of its own write's time.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT_FACTOR: u32 = 10;

struct ParallelWriters<'a> {
    delivery: Delivery<'a>,
    task: &'a Task,
    feed: Mutex<Feed>,
    /// The sequence number that may commit next.
    next_commit: watch::Sender<u64>,
    fallback: CancellationToken,
}

struct Feed {
    queue: queue::Receiver,
    has_ended: bool,
}

/// `first` has started the task; the `extra` writers start it when they get a batch.
pub async fn drain(
    delivery: Delivery<'_>,
    task: &Task,
    first: &mut dyn WriterSession,
    extra: &mut [Box<dyn WriterSession>],
    queue: queue::Receiver,
) -> Result<()> {
    let feed = Mutex::new(Feed { queue, has_ended: false });
    let writers = ParallelWriters {
        delivery,
        task,
        feed,
        next_commit: watch::Sender::new(0),
        fallback: CancellationToken::new(),
    };
    let mut workers = vec![writers.work(first, true)];
    for writer in extra {
        workers.push(writers.work(writer.as_mut(), false));
    }
    let stop_all = |_: &Error| delivery.cancel.cancel();
    let mut outcomes = join_all(workers.into_iter().map(|work| work.inspect_err(stop_all))).await;
    outcomes.sort_by_key(|outcome| {
        outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Cancelled)
    });

    let mut given_up: Vec<_> =
        outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    given_up.sort_by_key(|batch| batch.checkpoint.sequence);
    for batch in given_up {
        delivery.deliver(first, &batch).await?;
    }
    let Feed { queue, has_ended } = writers.feed.into_inner();
    if has_ended { Ok(()) } else { delivery.drain(first, queue).await }
}

impl ParallelWriters<'_> {
    /// Works until the batches end or the task falls back to one writer. Returns the batch that it gave up.
    async fn work(
        &self,
        writer: &mut dyn WriterSession,
        is_first: bool,
    ) -> Result<Option<Arc<Batch>>> {
        let (cancel, mut has_started) = (self.delivery.cancel, is_first);
        while let Some(batch) = self.next_batch().await? {
            if self.fallback.is_cancelled() {
                return Ok(Some(batch));
            }
            let started = Instant::now();
            let writing = async {
                if !std::mem::replace(&mut has_started, true) {
                    writer.start_task(self.task).await?;
                }
                writer.write(&batch).await
            };
            match unless_cancelled(cancel, writing).await {
                Ok(rejections) if self.wait_to_commit(&batch, started.elapsed()).await => {
                    match self.delivery.commit(writer, Written::new(&batch, rejections)).await {
                        Ok(()) => {
                            self.next_commit.send_replace(batch.checkpoint.sequence + 1);
                            continue;
                        }
                        Err(error) if error.kind == ErrorKind::Transient => {
                            self.fall_back_to_one(&error.message)
                        }
                        Err(error) => return Err(error),
                    }
                }
                Ok(_) => self.fall_back_to_one("an earlier batch has stalled"),
                Err(error)
                    if matches!(error.kind, ErrorKind::Cancelled | ErrorKind::InDoubt)
                        || is_first && error.kind != ErrorKind::Transient =>
                {
                    return Err(error);
                }
                // If the fault is the job's, the first writer will meet it too.
                Err(error) => self.fall_back_to_one(&error.message),
            }
            unless_cancelled(cancel, async {
                if is_first {
                    writer.rollback().await
                } else {
                    writer.close().await
                }
                Ok(())
            })
            .await?;
            return Ok(Some(batch));
        }
        Ok(None)
    }

    async fn next_batch(&self) -> Result<Option<Arc<Batch>>> {
        let mut feed = self.feed.lock().await;
        if feed.has_ended {
            return Ok(None);
        }
        let batch =
            self.fallback.run_until_cancelled(self.delivery.next_batch(&mut feed.queue)).await;
        let Some(batch) = batch.transpose()? else { return Ok(None) };
        feed.has_ended = batch.checkpoint.ends_task;
        // Fall back before any later batch is written, as its ids would move the target's counter.
        let is_given = |value| matches!(value, Value::Long(1..) | Value::Unsigned(1..));
        if let Some(key) =
            self.task.sharing.generated_key.filter(|&key| key < batch.rows.schema().len())
            && !batch.rows.iter().all(|row| is_given(row.value(key)))
        {
            self.fall_back_to_one("the target generates some of the ids");
        }
        if batch.rows.last_row_bytes() >= HUGE_BYTES {
            self.fall_back_to_one("its rows are too large to hold several");
        }
        Ok(Some(batch))
    }

    /// Whether the batch may commit. Each commit before it restarts the timeout.
    async fn wait_to_commit(&self, batch: &Batch, own_time: Duration) -> bool {
        let mut next_commit = self.next_commit.subscribe();
        while *next_commit.borrow_and_update() != batch.checkpoint.sequence {
            tokio::select! {
                biased;
                _ = next_commit.changed() => {}
                () = self.fallback.cancelled() => return false,
                () = self.delivery.cancel.cancelled() => return false,
                () = tokio::time::sleep(MIN_TIMEOUT + own_time * TIMEOUT_FACTOR) => return false,
            }
        }
        // The commit before may have been the one that exceeded errorLimit.
        !self.delivery.cancel.is_cancelled()
    }

    fn fall_back_to_one(&self, reason: &str) {
        if !self.fallback.is_cancelled() && !self.delivery.cancel.is_cancelled() {
            info!(target: "Channel", "taskId[{}] finishes on one writer: {reason}.", self.task.id);
        }
        self.fallback.cancel();
    }
}
