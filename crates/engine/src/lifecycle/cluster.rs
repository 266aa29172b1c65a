//! `cluster prepare` and `cluster work`: the job container's steps, each safe to repeat.

use std::time::Duration;

use tracing::{info, warn};

use super::transfer::Transfer;
use crate::api::{CheckLevel, ClusterRun, Phase, WorkerFailure};
use crate::cancel::unless_cancelled;
use crate::container::JobContainer;
use crate::error::{Error, Result};

const RECORDING_TIMEOUT: Duration = Duration::from_secs(3);

/// One process's view of a cluster run.
pub struct ClusterProcess<'a> {
    pub(super) run_id: &'a str,
    pub(super) run: Box<dyn ClusterRun>,
    pub(super) container: JobContainer,
}

impl<'a> ClusterProcess<'a> {
    pub async fn join(run_id: &'a str, container: JobContainer) -> Result<Self> {
        let run = container
            .writer
            .plugin
            .cluster_run()
            .ok_or_else(|| Error::fatal("the writer keeps no ledger"))?;
        run.reach().await?;
        Ok(Self { run_id, run, container })
    }

    pub async fn look(&self) -> Result<Phase> {
        self.run.look().await
    }

    pub async fn prepare(&mut self) -> Result<()> {
        let (run_id, is_due) =
            (self.run_id, |phase: &Phase| matches!(phase, Phase::Unprepared { .. }));
        let (state, groups) = match self.wait_for_lock(is_due).await? {
            Phase::Open(progress) => {
                let (groups, max) = (progress.groups.len(), self.container.settings.max_groups());
                if max < groups {
                    warn!(
                        target: "JobContainer",
                        "The job's settings now give {max} task groups, but the run keeps its {groups}, and each needs a worker."
                    );
                }
                ("is already prepared", groups)
            }
            Phase::Finished(progress) => ("has already finished", progress.groups.len()),
            Phase::Unprepared { .. } => {
                self.run.refuse_edited_job(run_id).await?;
                self.container.check(CheckLevel::BeforeRun).await?;
                self.container.guard_sources().await?;
                self.container.take_over_ledger(true).await?;
                self.container.create_tables().await?;
                ("is prepared", self.container.prepare(None).await?.plan.groups.len())
            }
        };
        info!(target: "JobContainer", groups, "Run {run_id:?} {state}, with [{groups}] task groups.");
        Ok(())
    }

    pub async fn work(&mut self, group: usize, transfer: Transfer<'_>) -> Result<()> {
        let (run_id, stop) = (self.run_id, transfer.stop);
        let progress = match unless_cancelled(stop, self.run.look()).await? {
            Phase::Unprepared { .. } => return Err(self.unprepared()),
            Phase::Open(progress) | Phase::Finished(progress) => progress,
        };
        match progress.groups.get(group) {
            None => {
                info!(
                    target: "JobContainer",
                    "Run {run_id:?} has [{}] task groups, so index {group} has nothing to do.",
                    progress.groups.len()
                )
            }
            Some(own) if own.is_complete() => {
                info!(
                    target: "JobContainer",
                    "Task group {group} of run {run_id:?} is already complete."
                )
            }
            Some(_) => {
                info!(
                    target: "Engine",
                    "datax-rs {} works on task group {group} of run {run_id:?}.",
                    env!("CARGO_PKG_VERSION")
                );
                unless_cancelled(stop, self.run.set_failure(group, None)).await?;
                let outcome = self.move_share(transfer).await;
                if let Err(error) = &outcome
                    && !stop.is_cancelled()
                {
                    let failure = if error.is_retryable() {
                        WorkerFailure::Transient
                    } else {
                        WorkerFailure::Lasting
                    };
                    // The target itself may be the cause, and then `finish` cannot reach it either.
                    let _ = tokio::time::timeout(
                        RECORDING_TIMEOUT,
                        self.run.set_failure(group, Some(failure)),
                    )
                    .await;
                }
                outcome?;
            }
        }
        Ok(())
    }

    async fn move_share(&mut self, transfer: Transfer<'_>) -> Result<()> {
        // An earlier worker's dirty records must stay.
        transfer.observer.checked(true)?;
        let share = unless_cancelled(transfer.stop, self.container.take_over_ledger(false)).await?;
        let share = share.ok_or_else(|| self.unprepared())?;
        let start = unless_cancelled(transfer.stop, self.container.prepare(Some(share))).await?;
        transfer.move_rows(&self.container, start).await.map(drop)
    }

    /// Returns the run's phase. A phase that `is_due` is returned only with the job lock held, so
    /// that it stays due.
    pub(super) async fn wait_for_lock(&self, is_due: impl Fn(&Phase) -> bool) -> Result<Phase> {
        let (mut has_job_lock, mut has_waited) = (false, false);
        loop {
            let phase = self.run.look().await?;
            if has_job_lock || !is_due(&phase) {
                return Ok(phase);
            }
            has_job_lock = self.run.try_job_lock().await?;
            if !has_job_lock && !std::mem::replace(&mut has_waited, true) {
                info!(
                    target: "JobContainer",
                    "Waiting for another process that prepares, runs or finishes this job."
                );
            }
        }
    }

    pub fn unprepared(&self) -> Error {
        Error::fatal(format_args!(
            "run {:?} of this job is not prepared; run `datax-rs cluster prepare` first, with the same \
             job content, variables and --run-id",
            self.run_id
        ))
    }
}
