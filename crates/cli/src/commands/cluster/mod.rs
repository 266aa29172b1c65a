//! `datax-rs cluster`: the job container's steps, each as a command that is safe to repeat.

mod finish;
mod manifest;
mod status;

use std::sync::Arc;

use datax_engine::data::Formats;
use datax_engine::plugin::CheckLevel;
use datax_engine::{Error, JobContainer, Result, unless_cancelled};
use datax_mysql::{ClusterRun, Phase};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::recorded::recorded;
use super::transfer::Transfer;
use super::{check_container, load};
use crate::args::Args;
use crate::cluster_args::{ClusterArgs, Verb};
use crate::wiring::{JobServices, Runnable};
pub use manifest::manifest;
pub use status::status;

/// One process's view of a run.
struct ClusterProcess<'a> {
    run_id: &'a str,
    run: ClusterRun,
    container: JobContainer,
    services: JobServices,
    formats: Arc<Formats>,
}

/// Prepares, works or finishes.
pub async fn take_part(cluster: &ClusterArgs, args: &Args, stop: &CancellationToken) -> Result<()> {
    let taking_part = async |transfer: &mut Transfer<'_>| {
        let mut process = unless_cancelled(stop, ClusterProcess::join(cluster, args)).await?;
        match (cluster.verb, cluster.group()) {
            (_, Some(group)) => process.work(group, transfer).await,
            (Verb::Finish, _) => process.finish(cluster, transfer).await,
            _ => unless_cancelled(stop, process.prepare()).await,
        }
    };
    // DataX's summary is the whole job's, so `finish` prints it from the ledger.
    recorded(Some(&cluster.job), args, stop, async |transfer| {
        taking_part(transfer).await.map(|()| false)
    })
    .await
}

impl<'a> ClusterProcess<'a> {
    async fn join(cluster: &'a ClusterArgs, args: &Args) -> Result<Self> {
        let (formats, entries) = load(&cluster.job, args).await?;
        let Runnable { container, mut services } = only_entry(entries)?;
        let run =
            services.cluster.take().ok_or_else(|| Error::fatal("the writer keeps no ledger"))?;
        run.reach().await?;
        Ok(Self { run_id: &cluster.run_id, run, container, services, formats })
    }

    async fn prepare(&mut self) -> Result<()> {
        let (run_id, is_due) =
            (self.run_id, |phase: &Phase| matches!(phase, Phase::Unprepared { .. }));
        let (state, groups) = match self.wait_for_lock(is_due).await? {
            Phase::Open(progress) => {
                let (groups, max) = (progress.groups.len(), self.container.settings().max_groups());
                if max < groups {
                    warn!(target: "JobContainer", "The job's settings now give {max} task groups, but the run keeps its {groups}, and each needs a worker.");
                }
                ("is already prepared", groups)
            }
            Phase::Finished(progress) => ("has already finished", progress.groups.len()),
            Phase::Unprepared { .. } => {
                self.run.refuse_edited_job(run_id).await?;
                check_container(&mut self.container, CheckLevel::BeforeRun).await?;
                self.services.guard_sources().await?;
                self.container.take_over_ledger(true).await?;
                if let Some(maker) = &self.services.table_creator {
                    maker.create_missing().await?;
                }
                ("is prepared", self.container.prepare(None).await?.plan.groups.len())
            }
        };
        info!(target: "JobContainer", groups, "Run {run_id:?} {state}, with [{groups}] task groups.");
        Ok(())
    }

    async fn work(&mut self, group: usize, transfer: &mut Transfer<'_>) -> Result<()> {
        let (run_id, stop) = (self.run_id, transfer.stop);
        let progress = match unless_cancelled(stop, self.run.look()).await? {
            Phase::Unprepared { .. } => return Err(self.unprepared()),
            Phase::Open(progress) | Phase::Finished(progress) => progress,
        };
        match progress.groups.get(group) {
            None => {
                info!(target: "JobContainer", "Run {run_id:?} has [{}] task groups, so index {group} has nothing to do.", progress.groups.len())
            }
            Some(own) if own.is_complete() => {
                info!(target: "JobContainer", "Task group {group} of run {run_id:?} is already complete.")
            }
            Some(_) => {
                info!(target: "Engine", "datax-rs {} works on task group {group} of run {run_id:?}.", env!("CARGO_PKG_VERSION"));
                transfer.formats = Arc::clone(&self.formats);
                // An earlier worker's lines must stay.
                transfer.open_dirty_file(true)?;
                let share = unless_cancelled(stop, self.container.take_over_ledger(false)).await?;
                let share = share.ok_or_else(|| self.unprepared())?;
                let start = unless_cancelled(stop, self.container.prepare(Some(share))).await?;
                transfer.move_rows(&self.container, start).await?;
            }
        }
        Ok(())
    }

    /// Returns a phase that `is_due` only with the job lock held, so that it stays so.
    async fn wait_for_lock(&self, is_due: impl Fn(&Phase) -> bool) -> Result<Phase> {
        let (mut has_job_lock, mut has_waited) = (false, false);
        loop {
            let phase = self.run.look().await?;
            if has_job_lock || !is_due(&phase) {
                return Ok(phase);
            }
            has_job_lock = self.run.try_job_lock().await?;
            if !has_job_lock && !std::mem::replace(&mut has_waited, true) {
                info!(target: "JobContainer", "Waiting for another process that prepares, runs or finishes this job.");
            }
        }
    }

    fn unprepared(&self) -> Error {
        Error::fatal(format_args!(
            "run {:?} of this job is not prepared; run `datax-rs cluster prepare` first, with the same \
             job content, variables and --run-id",
            self.run_id
        ))
    }
}

fn only_entry(entries: Vec<Runnable>) -> Result<Runnable> {
    let Ok([entry]) = <[_; 1]>::try_from(entries) else {
        return Err(Error::fatal(
            "--all-content cannot hold across machines, as each entry must end before the next begins; \
             make a job of each entry",
        ));
    };
    if entry.container.settings().dry_run {
        return Err(Error::fatal(
            "job.setting.dryRun: a dry run stores no plan for workers; run it without `cluster`, or set it to false",
        ));
    }
    Ok(entry)
}
