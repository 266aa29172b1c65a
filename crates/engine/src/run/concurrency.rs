//! Bounds a job's memory and connections however many channels it has: task groups wait for free
//! channels, and many channels get smaller batches. The plan stays as it is.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::api::{BatchLimits, Plan, TaskGroup};

/// More channels than this share the memory that so many would have.
const CHANNELS_WITH_FULL_BATCHES: usize = 100;
/// The memory for one row on each channel, in all. A channel holds about four rows at a time.
const ROW_BUDGET_BYTES: usize = 128 << 20;

/// Limits how many channels run at once. An extra writer counts as a channel here.
pub struct Concurrency {
    channels: usize,
    /// A permit for each free channel; `None` if all channels can run at once.
    free: Option<Semaphore>,
}

/// A group's right to run, until it is dropped.
pub struct Admission<'a> {
    pub channels: usize,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Concurrency {
    /// `row_bytes` is the size of a row, as far as it is known beforehand.
    pub fn new(plan: &Plan, row_bytes: usize) -> Self {
        let extra: usize = plan.assigned_tasks().iter().map(|(task, _)| task.extra_writers).sum();
        let planned = plan.channels() + extra;
        let by_count = if plan.concurrent_channels() < plan.wanted_channels {
            plan.concurrent_channels()
        } else {
            planned
        };
        let channels = planned.min(by_count).min(ROW_BUDGET_BYTES / row_bytes.max(1)).max(1);
        Self { channels, free: (channels < planned).then(|| Semaphore::new(channels)) }
    }

    /// How many channels run at once, if not all do.
    pub fn limit(&self) -> Option<usize> {
        self.free.as_ref().map(|_| self.channels)
    }

    /// Shrinks the batch limits to fit memory. `added_bytes` is what transformers add to each row
    /// once its batch is closed.
    pub fn fit(&self, limits: BatchLimits, added_bytes: usize) -> BatchLimits {
        let held_bytes = limits.held_bytes * CHANNELS_WITH_FULL_BATCHES
            / self.channels.max(CHANNELS_WITH_FULL_BATCHES);
        let rows = held_bytes.checked_div(added_bytes).map_or(u64::MAX, |rows| rows.max(1) as u64);
        BatchLimits { held_bytes, rows: limits.rows.min(rows), ..limits }
    }

    /// Waits until the group may run. Groups are admitted in the order in which they ask.
    pub async fn admit(&self, group: &TaskGroup, extra_writers: usize) -> Admission<'_> {
        let Some(free) = &self.free else {
            return Admission { channels: group.channels, _permit: None };
        };
        let channels = group.channels.min(self.channels / (1 + extra_writers)).max(1);
        let weight = (channels * (1 + extra_writers)).min(self.channels);
        Admission { channels, _permit: free.acquire_many(weight as u32).await.ok() }
    }
}
