//! The record of a run that a writer keeps in its target, for `--resume` and cluster runs.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tracing::{info, warn};

use crate::data::{Counters, TaskProgress};
use crate::plan::{Plan, Task, TaskGroup};
use crate::plugin::Reader;
use crate::{Error, Result, RunOptions, retrying};

/// An earlier run of the job that has not ended.
pub struct RecordedRun {
    pub began: Timestamp,
    /// By the target's clock.
    pub age: Duration,
    pub had_snapshot: bool,
    /// Its postSql has run; only later entries of `job.content` had not finished.
    pub is_finished: bool,
    pub tasks: Vec<Task>,
    /// By task. A worker sees the other groups' tasks as untouched.
    pub progress_by_task: Vec<TaskProgress>,
    pub share: Option<Share>,
}

/// What falls to one worker of a cluster run.
pub struct Share {
    pub group: TaskGroup,
    /// Of all groups together.
    pub job_channels: usize,
}

/// What a takeover is to do with a run that it finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Continue,
    Abandon,
}

/// Writer sessions add to it in the transaction of each batch.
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

const RESTART: &str = "add --restart to abandon it and start over";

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

    /// Fails if continuing would mix two runs, and otherwise says that the run continues.
    pub(crate) async fn admit(
        &self,
        ledger: &dyn Ledger,
        reader: &dyn Reader,
        run_options: &RunOptions,
    ) -> Result<()> {
        let checking = self.check_both_sides(ledger, reader, run_options);
        if self.share.is_some() {
            return self.admit_worker(checking.await);
        }
        let run = format!("the unfinished run of this job that began at {}", self.began);
        let refusal = |cause: &str| Error::fatal(format_args!("--resume: {run} {cause}"));
        if self.age > run_options.resume_max_age {
            return Err(refusal(&format!(
                "is {} s old, more than the {} s of --resume-max-age; raise that to continue it, or {RESTART}",
                self.age.as_secs(),
                run_options.resume_max_age.as_secs()
            )));
        }
        let changed = |error| refusal(&format!("cannot continue: {error}; {RESTART}"));
        checking.await.map_err(changed)?;
        let complete =
            self.progress_by_task.iter().filter(|task_progress| task_progress.is_complete).count();
        let has_rows = self.totals().read > 0;
        let stays_one_instant = self.had_snapshot && complete == self.tasks.len();
        if has_rows && !stays_one_instant && run_options.snapshot {
            return Err(refusal(&format!(
                "read its rows at an instant that no new snapshot can return to; leave out --snapshot \
                 to copy the rest as it is now, or {RESTART}"
            )));
        } else if has_rows && !stays_one_instant && self.had_snapshot {
            warn!(target: "JobContainer", "The run's snapshot is lost: the rest is read as it is now, so the copy is not of one instant.");
        }
        info!(
            target: "JobContainer",
            "Continuing {run}: {complete} of {} tasks are complete, and {} records were read.",
            self.tasks.len(),
            self.totals().read
        );
        Ok(())
    }

    async fn check_both_sides(
        &self,
        ledger: &dyn Ledger,
        reader: &dyn Reader,
        run_options: &RunOptions,
    ) -> Result<()> {
        ledger.check_targets(self).await?;
        let tasks = self.own_tasks();
        if tasks.iter().all(|(_, task_progress)| task_progress.is_complete) {
            // postSql may have changed the source since.
            return Ok(());
        }
        let task_configs: Vec<_> = tasks.iter().map(|(task, _)| &task.reader).collect();
        retrying(run_options.retry_window, || reader.check_recorded(&task_configs)).await
    }

    /// The run was asked for by its id, so its age does not matter.
    fn admit_worker(&self, checked: Result<()>) -> Result<()> {
        checked.map_err(|error| match error.is_retryable() {
            true => error,
            false => Error::fatal(format_args!(
                "the run cannot continue: {error}; prepare a new one, under another --run-id"
            )),
        })?;
        if self.progress_by_task.iter().any(|task_progress| task_progress.commits > 0) {
            info!(target: "JobContainer", "Continuing the task group, which has read {} records.", self.totals().read);
        }
        Ok(())
    }
}
