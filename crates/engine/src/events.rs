//! What a running job tells its reporter.

use std::time::Duration;

use crate::api::{Counters, DirtyRecord};
use crate::error::Error;

/// What can keep a channel waiting, apart from its reader and writer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitReason {
    RateLimit,
    PauseSignal,
}

pub enum Event {
    /// About how many rows each assigned task has in all.
    Estimated {
        rows: Vec<Option<u64>>,
    },
    Held {
        by: WaitReason,
        time: Duration,
    },
    GroupStarted {
        group: usize,
        channels: usize,
        tasks: usize,
    },
    TaskStarted {
        group: usize,
        /// The channel's number within its group.
        channel: usize,
        task: usize,
        attempt: u64,
    },
    /// A batch is in the target. `own` covers the task so far, and `totals` the whole job.
    Committed {
        task: usize,
        own: Counters,
        dirty: Vec<DirtyRecord>,
        totals: Counters,
    },
    /// These dirty records have exceeded errorLimit, so their transaction will not commit.
    Refused {
        task: usize,
        dirty: Vec<DirtyRecord>,
    },
    /// The task will start again; `totals` no longer counts the rows that it will read again.
    TaskRequeued {
        group: usize,
        task: usize,
        error: Error,
        own: Counters,
        totals: Counters,
    },
    TaskFinished {
        group: usize,
        task: usize,
        took: Duration,
    },
    GroupFinished {
        group: usize,
    },
}
