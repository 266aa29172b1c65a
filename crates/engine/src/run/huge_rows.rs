//! Bounds a job's memory when its rows are huge, by letting fewer tasks run at once.
//!
//! A row's size is known only once it has arrived. So the first task that may meet such rows
//! goes ahead alone, and later ones reserve memory by what has been seen.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// A row this large counts as huge.
pub const HUGE_BYTES: usize = 4 << 20;
const BUDGET_MEGABYTES: usize = 200;
/// The copies of a row in memory: the two drivers, the queue and the writer each hold one, and some
/// of them two.
const COPIES: usize = 10;
/// How long the other tasks wait for the first task's first row.
const FIRST_ROW_WAIT: Duration = Duration::from_secs(2);
/// A task under way may hold locks that the others need, so it does not wait for ever.
const LONGEST_INTERRUPTION: Duration = Duration::from_secs(10);

pub struct HugeRows {
    megabytes: Arc<Semaphore>,
    /// Lets the first task go ahead alone, and is closed once a row has been seen.
    first_task: Arc<Semaphore>,
    latest_weight: AtomicUsize,
    has_seen_any: AtomicBool,
}

/// One task's share of the memory budget.
#[derive(Default)]
pub struct Reservation {
    weight: usize,
    megabytes: Option<OwnedSemaphorePermit>,
    first_task_permit: Option<OwnedSemaphorePermit>,
}

impl HugeRows {
    pub fn new() -> Self {
        Self {
            megabytes: Arc::new(Semaphore::new(BUDGET_MEGABYTES)),
            first_task: Arc::new(Semaphore::new(1)),
            latest_weight: AtomicUsize::new(0),
            has_seen_any: AtomicBool::new(false),
        }
    }

    pub fn are_present(&self) -> bool {
        self.has_seen_any.load(Ordering::Relaxed)
    }

    /// Waits until a task may ask for its rows.
    pub async fn admit(&self) -> Reservation {
        let first_task_permit =
            timeout(FIRST_ROW_WAIT, Arc::clone(&self.first_task).acquire_owned()).await;
        let weight = self.latest_weight.load(Ordering::Relaxed);
        let first_task_permit = first_task_permit.ok().and_then(Result::ok);
        Reservation { weight, megabytes: self.reserve(weight).await, first_task_permit }
    }

    /// Fits a task's share to its latest rows, the largest of which has `row_bytes`.
    pub async fn adjust(&self, reservation: &mut Reservation, row_bytes: usize) {
        let weight = if row_bytes < HUGE_BYTES { 0 } else { (row_bytes * COPIES) >> 20 };
        let weight = weight.min(BUDGET_MEGABYTES);
        if weight > 0 || reservation.weight > 0 {
            self.latest_weight.store(weight, Ordering::Relaxed);
            self.has_seen_any.store(true, Ordering::Relaxed);
        }
        if !(weight..=weight * 2).contains(&reservation.weight) {
            reservation.megabytes = None;
            reservation.megabytes =
                timeout(LONGEST_INTERRUPTION, self.reserve(weight)).await.ok().flatten();
            reservation.weight = weight;
        }
        if reservation.first_task_permit.is_some() {
            self.first_task.close();
            reservation.first_task_permit = None;
        }
    }

    async fn reserve(&self, weight: usize) -> Option<OwnedSemaphorePermit> {
        if weight == 0 {
            return None;
        }
        Arc::clone(&self.megabytes).acquire_many_owned(weight as u32).await.ok()
    }
}
