//! The unit of hand-over, and of commit.

use datax_record::Rows;
use serde::{Deserialize, Serialize};

use super::counters::Counters;

/// Where a reader stands in its task. Only that reader can interpret it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub String);

/// A batch's place in its task, and what it accounts for.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub task: usize,
    pub sequence: u64,
    /// The position after the batch's last source row, if the reader can continue from there.
    pub position: Option<Position>,
    pub ends_task: bool,
    pub counters: Counters,
}

/// What a task has committed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskProgress {
    pub commits: u64,
    pub position: Option<Position>,
    pub is_complete: bool,
    #[serde(rename = "tallies")]
    pub counters: Counters,
}

impl TaskProgress {
    /// The progress once a transaction that ends at `checkpoint` has committed.
    pub(crate) fn after(mut self, checkpoint: &Checkpoint) -> Self {
        self.commits += 1;
        self.position.clone_from(&checkpoint.position);
        self.is_complete = checkpoint.ends_task;
        self.counters += checkpoint.counters;
        self
    }

    pub fn totals(progress_by_task: &[Self]) -> Counters {
        let mut totals = Counters::default();
        progress_by_task.iter().for_each(|task_progress| totals += task_progress.counters);
        totals
    }
}

/// Rows on their way to a writer. A batch travels even when every row was filtered, so that its
/// position and counters arrive.
pub struct Batch {
    pub checkpoint: Checkpoint,
    pub rows: Rows,
    /// Records that the reader or a transformer refused, reported when the batch commits.
    pub dirty: Vec<DirtyRecord>,
}

impl Batch {
    pub fn is_whole_task(&self) -> bool {
        self.checkpoint.sequence == 0 && self.checkpoint.ends_task
    }
}

#[derive(Clone)]
pub struct DirtyRecord {
    pub side: Side,
    pub reason: String,
    /// The refused record, as exactly one row.
    pub record: Rows,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Reader,
    Writer,
}
