//! The record of a run that a writer keeps in its target, for `--resume` and cluster runs.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tracing::warn;

use super::batch::TaskProgress;
use super::counters::Counters;
use super::plan::{Plan, TaskGroup};
use super::task::Task;
use crate::error::Result;

/// An earlier run of the job that has not ended.
pub struct RecordedRun {
    pub began: Timestamp,
    /// The time since the run began, by the target's clock.
    pub age: Duration,
    pub had_snapshot: bool,
    /// Whether the run's postSql has run, so that only later entries of `job.content` are left.
    pub is_finished: bool,
    pub tasks: Vec<Task>,
    /// Each task's progress. A worker sees the other groups' tasks as untouched.
    pub progress_by_task: Vec<TaskProgress>,
    pub share: Option<Share>,
}

/// The part of a cluster run that falls to one worker.
pub struct Share {
    pub group: TaskGroup,
    /// The channels of all groups together.
    pub job_channels: usize,
}

/// What a takeover is to do with a run that it finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Continue,
    Abandon,
}

/// A run's record in the target. Writer sessions add to it in the transaction of each batch.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Makes this process the job's only writer, and fails while another run is alive. A worker
    /// takes its group instead, from any older worker.
    async fn take_over(&self, intent: Intent) -> Result<()>;

    async fn read(&self) -> Result<Option<RecordedRun>>;

    /// Fails if the target no longer holds what the run had written.
    async fn check_targets(&self, run: &RecordedRun) -> Result<()>;

    /// Records a new run, after its preSql.
    async fn begin(&self, plan: &Plan) -> Result<()>;

    async fn mark_finished(&self) -> Result<()>;

    /// Takes over and erases a run, if one is on record. The target's database need not exist.
    async fn abandon(&self) -> Result<()>;

    /// Removes all that earlier runs have left.
    async fn erase(&self) -> Result<()>;

    /// Removes this run. From here on, the same command copies everything again, unless it
    /// names a cluster run, which leaves a receipt.
    async fn end(&self) -> Result<()>;
}

impl RecordedRun {
    pub fn totals(&self) -> Counters {
        TaskProgress::totals(&self.progress_by_task)
    }

    /// The tasks that this process is to run.
    pub fn own_tasks(&self) -> Vec<(&Task, &TaskProgress)> {
        let with_progress = |task: usize| (&self.tasks[task], &self.progress_by_task[task]);
        match &self.share {
            Some(share) => share.group.tasks.iter().copied().map(with_progress).collect(),
            None => (0..self.tasks.len()).map(with_progress).collect(),
        }
    }

    pub fn warn_of_abandonment(&self) {
        warn!(
            target: "JobContainer",
            "Abandoning the unfinished run of this job that began at {}. The {} rows that it wrote stay in the target unless preSql removes them.",
            self.began,
            self.totals().written()
        );
    }
}
