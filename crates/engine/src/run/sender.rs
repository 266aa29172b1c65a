//! The reading half of a channel: rows gather into a batch, which passes the transformers and
//! the rate limits and joins the queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::huge_rows::Reservation;
use super::{Run, Throttle, queue};
use crate::data::{Batch, Checkpoint, Position, Rows, Schema};
use crate::{Error, Event, Result, WaitReason};

pub struct RecordSender {
    run: Arc<Run>,
    task: usize,
    throttle: Arc<Throttle>,
    queue: queue::Sender,
    rows: Rows,
    sequence: u64,
    /// After the last row handed on.
    position: Option<Position>,
    reservation: Reservation,
    max_rows: u64,
    max_counted_bytes: u64,
    waited_for_writer: Duration,
}

impl RecordSender {
    pub(super) fn new(
        run: &Arc<Run>,
        task: usize,
        throttle: &Arc<Throttle>,
        queue: queue::Sender,
    ) -> Self {
        let (own, shared) = (throttle.batch_allowance(), run.job_throttle.batch_allowance());
        Self {
            run: Arc::clone(run),
            task,
            throttle: Arc::clone(throttle),
            queue,
            rows: Rows::new(Arc::new([])),
            sequence: 0,
            position: run.task_progress(task).position,
            reservation: Reservation::default(),
            max_rows: run.batch_limits.rows.min(own.0).min(shared.0),
            max_counted_bytes: own.1.min(shared.1),
            waited_for_writer: Duration::ZERO,
        }
    }

    /// Call before asking for rows that could be megabytes each. Waits until there is memory.
    pub async fn expect_huge_rows(&mut self) {
        if self.sequence == 0 {
            self.reservation = Reservation::default();
            self.reservation = self.run.huge_rows.admit().await;
        }
    }

    /// Names the task's columns, before its first row.
    pub fn begin(&mut self, schema: Arc<Schema>) {
        self.rows = Rows::new(schema);
    }

    /// The open batch, to push whole rows to.
    #[inline]
    pub fn rows(&mut self) -> &mut Rows {
        &mut self.rows
    }

    /// Whether it is time to [`Self::flush`].
    #[inline]
    pub fn is_full(&self) -> bool {
        let limits = &self.run.batch_limits;
        let (rows, counted) = (self.rows.len() as u64, self.rows.counted_bytes());
        rows >= self.max_rows
            || counted >= self.max_counted_bytes
            || self.rows.held_bytes() >= limits.held_bytes
            || rows * (80 + 24 * self.rows.schema().len() as u64) + counted >= limits.datax_memory
    }

    /// Hands the batch on, waiting while the writer is behind. `position` is after its last row.
    pub async fn flush(&mut self, position: Option<Position>) -> Result<()> {
        let rows = self.rows.take(self.run.batch_limits.held_bytes * 2);
        self.send(rows, position, false).await
    }

    pub(super) fn task(&self) -> usize {
        self.task
    }

    pub(super) fn position(&self) -> Option<&Position> {
        self.position.as_ref()
    }

    pub(super) fn batches_sent(&self) -> u64 {
        self.sequence
    }

    pub(super) fn discard_open_batch(&mut self) {
        self.rows = Rows::new(Arc::clone(self.rows.schema()));
    }

    pub(super) async fn finish(&mut self) -> Result<()> {
        let rows = self.rows.take(0);
        self.send(rows, None, true).await
    }

    async fn send(
        &mut self,
        rows: Rows,
        position: Option<Position>,
        ends_task: bool,
    ) -> Result<()> {
        if !rows.is_empty() {
            self.run.huge_rows.adjust(&mut self.reservation, rows.last_row_bytes()).await;
        }
        let (rows, dirty, mut counters) =
            self.run.transformers.apply(rows).map_err(Error::fatal)?;
        counters.read = rows.len() as u64 + counters.dirty;
        counters.read_bytes = rows.counted_bytes() + counters.dirty_bytes;
        counters.waited_for_writer = self.waited_for_writer;

        let reserve =
            |throttle: &Throttle| throttle.reserve(rows.len() as u64, rows.counted_bytes());
        if let Some(due) = reserve(&self.throttle).max(reserve(&self.run.job_throttle)) {
            let time = due.saturating_duration_since(Instant::now());
            tokio::time::sleep_until(due).await;
            self.run.report(Event::Held { by: WaitReason::RateLimit, time });
        }
        self.run.wait_while_paused().await?;
        self.position.clone_from(&position);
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
}
