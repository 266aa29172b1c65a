//! `cluster finish`: the steps that follow the last task group.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::cluster::ClusterProcess;
use super::transfer::Transfer;
use crate::api::{CheckLevel, Phase, RunProgress, WorkerFailure};
use crate::cancel::unless_cancelled;
use crate::error::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a failed worker may take to be started again. Kubernetes waits up to six minutes.
const AFTER_LASTING_FAILURE: Duration = Duration::from_secs(10);
const AFTER_TRANSIENT_FAILURE: Duration = Duration::from_secs(420);

impl ClusterProcess<'_> {
    /// `wait` is how long nobody may have worked on an incomplete run before this gives up.
    pub async fn finish(
        &mut self,
        wait: Option<Duration>,
        allow_missing: bool,
        transfer: Transfer<'_>,
    ) -> Result<RunProgress> {
        let stop = transfer.stop;
        if let Some(timeout) = wait {
            unless_cancelled(stop, self.await_groups(timeout)).await?;
        }
        let is_due =
            |phase: &Phase| matches!(phase, Phase::Open(progress) if progress.is_complete());
        let progress = match unless_cancelled(stop, self.wait_for_lock(is_due)).await? {
            Phase::Unprepared { .. } => return Err(self.unprepared()),
            Phase::Open(progress) if !progress.is_complete() => {
                return Err(self.incomplete(&progress));
            }
            Phase::Open(progress) => {
                unless_cancelled(stop, self.conclude(&progress, allow_missing, transfer)).await?;
                transfer.end_ledgers(self.container.ledger().into_iter()).await?;
                progress
            }
            Phase::Finished(progress) => {
                info!(target: "JobContainer", "Run {:?} has already finished.", self.run_id);
                if self.container.run_options.verify {
                    warn!(
                        target: "JobContainer",
                        "--verify: nothing is verified now, as postSql has run; `datax-rs verify` can do it at any time."
                    );
                }
                progress
            }
        };
        Ok(progress)
    }

    /// Checks the target, verifies, applies errorLimit and runs postSql.
    async fn conclude(
        &mut self,
        progress: &RunProgress,
        allow_missing: bool,
        transfer: Transfer<'_>,
    ) -> Result<()> {
        self.run.adopt(progress.clone()).await?;
        let ledger = self.container.ledger().ok_or_else(|| self.unprepared())?;
        let run = ledger.read().await?.ok_or_else(|| self.unprepared())?;
        if !allow_missing {
            ledger.check_targets(&run).await.map_err(|mut error| {
                error.message += "; postSql has not run. Prepare a new run under another --run-id, or add \
                                  --allow-missing if the rows were meant to go";
                error
            })?;
        }
        self.container.confirm_recorded(&run).await?;
        let totals = run.totals();
        if self.container.run_options.verify {
            self.container.check(CheckLevel::BeforeRun).await?;
            let plan = self.container.start_from(run).plan;
            transfer.verify_before_post_sql(&self.container, &plan, totals.dirty).await?;
        }
        self.container.finish(&totals).await
    }

    /// Ends when the groups are complete, or nobody has worked on the run for `timeout`. The wait
    /// is shorter once a worker has failed.
    async fn await_groups(&self, timeout: Duration) -> Result<()> {
        let (started, mut last_sign, mut last_totals) = (Instant::now(), Instant::now(), None);
        info!(target: "JobContainer", "Waiting for the task groups of run {:?}.", self.run_id);
        loop {
            let mut timeout = timeout;
            let is_alive = match self.run.look().await? {
                Phase::Unprepared { is_busy } => is_busy,
                Phase::Open(progress) if !progress.is_complete() => {
                    for (group, failure) in self.run.failures().await? {
                        if progress.groups.get(group).is_some_and(|group| !group.is_complete()) {
                            timeout = timeout.min(match failure {
                                WorkerFailure::Lasting => AFTER_LASTING_FAILURE,
                                WorkerFailure::Transient => AFTER_TRANSIENT_FAILURE,
                            });
                        }
                    }
                    let has_moved = last_totals.replace(progress.totals()) != last_totals;
                    has_moved || progress.groups.iter().any(|group| group.has_worker)
                }
                Phase::Open(_) | Phase::Finished(_) => return Ok(()),
            };
            if is_alive {
                last_sign = Instant::now();
            } else if last_sign.elapsed() >= timeout {
                return Ok(());
            }
            tokio::time::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    fn incomplete(&self, progress: &RunProgress) -> Error {
        let groups = progress.groups.iter().enumerate().filter(|(_, group)| !group.is_complete());
        let lines = groups.map(|(index, group)| {
            let worker = if group.has_worker { "a worker is running" } else { "no worker" };
            format!(
                "\n  task group {index}: {} of {} tasks complete, {worker}",
                group.complete_tasks, group.tasks
            )
        });
        Error::fatal(format_args!(
            "run {:?} is not complete, so postSql has not run; let `datax-rs cluster work --index N` \
             end for each of these, and finish again:{}",
            self.run_id,
            lines.collect::<String>()
        ))
    }
}
