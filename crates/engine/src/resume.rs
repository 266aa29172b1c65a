//! Whether a recorded run may be continued.

use tracing::{info, warn};

use crate::api::{Ledger, Reader, RecordedRun, RunOptions};
use crate::backoff::retrying;
use crate::error::{Error, Result};

const RESTART: &str = "add --restart to abandon it and start over";

impl RecordedRun {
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
            warn!(target: "JobContainer", "The run's snapshot is lost: the rest is read as it is now.");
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
            info!(
                target: "JobContainer",
                "Continuing the task group, which has read {} records.",
                self.totals().read
            );
        }
        Ok(())
    }
}
