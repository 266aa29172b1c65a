//! A run whose task groups are worked by separate processes, which share only the ledger.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::batch::TaskProgress;
use super::counters::Counters;
use super::plan::TaskGroup;
use crate::error::Result;

/// A cluster run as the ledger holds it. Whoever prepares or finishes the run holds the job lock.
#[async_trait]
pub trait ClusterRun: Send + Sync {
    /// Fails soon if the first target is not there, where the other steps would go on retrying.
    async fn reach(&self) -> Result<()>;

    /// Reads the phase. Changes nothing, and waits for nobody. Fails if the run has been abandoned.
    async fn look(&self) -> Result<Phase>;

    /// Takes the job lock, unless another process still holds it after a moment.
    async fn try_job_lock(&self) -> Result<bool>;

    /// Fails if this may be an unfinished run's job after an edit, as all its rows would be copied again.
    async fn refuse_edited_job(&self, run_id: &str) -> Result<()>;

    /// Records how the group's last worker has failed, or that a new one has begun.
    async fn set_failure(&self, group: usize, failure: Option<WorkerFailure>) -> Result<()>;

    /// Each recorded failure, with the index of its group.
    async fn failures(&self) -> Result<Vec<(usize, WorkerFailure)>>;

    /// With the job lock, takes a run whose `progress` is complete, to finish it.
    async fn adopt(&self, progress: RunProgress) -> Result<()>;
}

/// How a group's last worker has failed. The ledger stores it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum WorkerFailure {
    /// Another attempt may pass.
    Transient,
    Lasting,
}

pub enum Phase {
    /// `is_busy` while some process holds the job lock.
    Unprepared {
        is_busy: bool,
    },
    Open(RunProgress),
    Finished(RunProgress),
}

/// How far each group of a run has come. A run's receipt stores it, so a change needs a new format.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunProgress {
    /// When the run began, in seconds since 1970 by the first target's clock.
    pub began: i64,
    pub ended: Option<i64>,
    pub groups: Vec<GroupProgress>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupProgress {
    pub channels: usize,
    pub tasks: usize,
    pub complete_tasks: usize,
    #[serde(rename = "tallies")]
    pub counters: Counters,
    #[serde(skip)]
    pub has_worker: bool,
}

impl RunProgress {
    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        self.groups.iter().for_each(|group| totals += group.counters);
        totals
    }

    pub fn is_complete(&self) -> bool {
        self.groups.iter().all(GroupProgress::is_complete)
    }
}

impl GroupProgress {
    pub fn new(group: &TaskGroup, progress_by_task: &[TaskProgress], has_worker: bool) -> Self {
        let own: Vec<_> = group.tasks.iter().map(|&task| progress_by_task[task].clone()).collect();
        Self {
            channels: group.channels,
            tasks: own.len(),
            complete_tasks: own.iter().filter(|task| task.is_complete).count(),
            counters: TaskProgress::totals(&own),
            has_worker,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete_tasks == self.tasks
    }
}
