//! The reading half of a channel: a batch passes the transformers and the rate limits, and joins
//! the queue.

use std::num::Wrapping;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datax_record::Rows;
use tokio::time::Instant;

use super::huge_rows::Reservation;
use super::queue;
use super::state::Run;
use super::throttle::Throttle;
use crate::api::{Batch, BatchLimits, BatchSink, Checkpoint, DirtyRecord, Position, RecordSender};
use crate::error::{Error, Result};
use crate::events::{Event, WaitReason};

pub struct Handover {
    run: Arc<Run>,
    task: usize,
    throttle: Arc<Throttle>,
    queue: queue::Sender,
    sequence: u64,
    reservation: Reservation,
    waited_for_writer: Duration,
}

impl Handover {
    /// A sender whose batches go to `queue`.
    pub fn sender(
        run: &Arc<Run>,
        task: usize,
        throttle: &Arc<Throttle>,
        queue: queue::Sender,
    ) -> RecordSender {
        let (own, shared) = (throttle.batch_allowance(), run.job_throttle.batch_allowance());
        let limits = BatchLimits {
            rows: run.batch_limits.rows.min(own.0).min(shared.0),
            counted_bytes: run.batch_limits.counted_bytes.min(own.1).min(shared.1),
            ..run.batch_limits
        };
        let handover = Self {
            run: Arc::clone(run),
            task,
            throttle: Arc::clone(throttle),
            queue,
            sequence: 0,
            reservation: Reservation::default(),
            waited_for_writer: Duration::ZERO,
        };
        RecordSender::new(Box::new(handover), limits, run.task_progress(task))
    }
}

#[async_trait]
impl BatchSink for Handover {
    async fn send(
        &mut self,
        rows: Rows,
        mut dirty: Vec<DirtyRecord>,
        key_sum: Wrapping<u64>,
        position: Option<Position>,
        ends_task: bool,
    ) -> Result<()> {
        if !rows.is_empty() {
            self.run.huge_rows.adjust(&mut self.reservation, rows.last_row_bytes()).await;
        }
        let (rows, refused, mut counters) =
            self.run.transformers.apply(rows).map_err(Error::fatal)?;
        dirty.extend(refused);
        counters.dirty = dirty.len() as u64;
        counters.dirty_bytes = dirty.iter().map(|dirty| dirty.record.counted_bytes()).sum();
        counters.read = rows.len() as u64 + counters.dirty;
        counters.read_bytes = rows.counted_bytes() + counters.dirty_bytes;
        counters.waited_for_writer = self.waited_for_writer;
        counters.key_sum = key_sum;

        let now = Instant::now();
        let reserve =
            |throttle: &Throttle| throttle.reserve(now, rows.len() as u64, rows.counted_bytes());
        if let Some(due) = reserve(&self.throttle).max(reserve(&self.run.job_throttle)) {
            tokio::time::sleep_until(due).await;
            self.run.report(Event::Held {
                by: WaitReason::RateLimit,
                time: due.saturating_duration_since(now),
            });
        }
        self.run.wait_while_paused().await?;
        let checkpoint =
            Checkpoint { task: self.task, sequence: self.sequence, position, ends_task, counters };
        self.sequence += 1;
        let started = Instant::now();
        let bytes = rows.held_bytes();
        self.queue.send(Batch { checkpoint, rows, dirty }).await?;
        if !ends_task {
            // A next batch with nowhere to go would only take memory.
            drop(self.queue.room_for(bytes).await?);
        }
        self.waited_for_writer = started.elapsed();
        // A reader whose data is always ready would otherwise keep its thread from the writers.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn expect_huge_rows(&mut self) {
        self.reservation = Reservation::default();
        self.reservation = self.run.huge_rows.admit().await;
    }
}
