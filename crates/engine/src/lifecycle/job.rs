//! DataX's lifecycle for the entries of a job file, from the check to postSql.

use tracing::{info, warn};

use super::transfer::Transfer;
use crate::api::{CheckLevel, RecordedRun};
use crate::cancel::unless_cancelled;
use crate::container::JobContainer;
use crate::error::Result;

/// Runs each entry in turn.
pub async fn run_job(entries: &mut [JobContainer], transfer: Transfer<'_>) -> Result<()> {
    let Transfer { observer, stop } = transfer;
    if let [first, _, ..] = entries
        && first.run_options.snapshot
    {
        warn!(
            target: "Engine",
            "--snapshot: each entry of job.content is read at an instant of its own; for one instant, use one entry, or `datax-rs copy`."
        );
    }
    let ledgers: Vec<_> = entries.iter().map(JobContainer::ledger).collect();
    for (index, entry) in entries.iter_mut().enumerate() {
        let mut earlier =
            unless_cancelled(stop, entry.take_over_ledger(entry.run_options.restart)).await?;
        observer.begin_entry(index);
        if let Some(finished) = earlier.take_if(|run| run.is_finished) {
            if entry.run_options.verify {
                warn!(
                    target: "Engine",
                    "job.content[{index}] is finished, so --verify leaves it out; `datax-rs verify` checks it."
                );
            }
            observer.checked(true)?;
            observer.skip_entry(&entry.start_from(finished));
            continue;
        }
        let next_ledger = ledgers.get(index + 1).and_then(Option::as_ref);
        // Once this entry is on record, the next entry's record would count as the same run.
        if let Some(next) = next_ledger.filter(|_| earlier.is_none()) {
            unless_cancelled(stop, next.abandon()).await?;
        }
        run_entry(entry, earlier, transfer).await?;
        if let Some(ledger) = next_ledger.and(ledgers[index].as_ref()) {
            unless_cancelled(stop, ledger.mark_finished()).await?;
        }
    }
    transfer.end_ledgers(ledgers.into_iter().flatten()).await
}

/// `job.setting.dryRun`: checks and plans, and changes nothing.
pub async fn dry_run(entries: &mut [JobContainer]) -> Result<()> {
    for entry in entries {
        entry.check(CheckLevel::Thorough).await?;
        entry.guard_sources().await?;
        entry.plan().await?;
    }
    info!(target: "JobContainer", "PreCheck通过");
    Ok(())
}

async fn run_entry(
    entry: &mut JobContainer,
    earlier: Option<RecordedRun>,
    transfer: Transfer<'_>,
) -> Result<()> {
    let stop = transfer.stop;
    unless_cancelled(stop, entry.check(CheckLevel::BeforeRun)).await?;
    if earlier.is_none() {
        unless_cancelled(stop, entry.guard_sources()).await?;
    }
    transfer.observer.checked(earlier.is_some())?;
    let _watch = transfer.watch(entry.services.load_monitor.as_deref(), &entry.run_options).await?;
    if earlier.is_none() {
        unless_cancelled(stop, entry.create_tables()).await?;
    }
    let start = unless_cancelled(stop, entry.prepare(earlier)).await?;
    let to_verify = entry.run_options.verify.then(|| start.plan.clone());
    let running = async {
        let moved = transfer.move_rows(entry, start).await?;
        if let Some(plan) = to_verify {
            transfer.verify_before_post_sql(entry, &plan, moved.dirty).await?;
        }
        unless_cancelled(stop, entry.finish(&moved)).await
    };
    running.await.map_err(|error| entry.with_resume_advice(error))
}
