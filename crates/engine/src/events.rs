//! What a running job tells its reporter.

use std::time::Duration;

use crate::Error;
use crate::data::{DirtyRecord, Tallies};

pub enum Event {
    GroupStarted {
        group: usize,
        channels: usize,
        tasks: usize,
    },
    TaskStarted {
        group: usize,
        task: usize,
        attempt: u64,
    },
    /// A batch is in the target. `totals` covers the whole job so far.
    Committed {
        task: usize,
        dirty: Vec<DirtyRecord>,
        totals: Tallies,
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
        totals: Tallies,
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
