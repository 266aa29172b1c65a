//! `datax-rs run`: DataX's lifecycle from check to summary.

use std::path::Path;

use datax_engine::plugin::CheckLevel;
use datax_engine::{RecordedRun, Result, unless_cancelled};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::recorded::recorded;
use super::transfer::{Transfer, with_resume_advice};
use super::{check_container, load};
use crate::args::Args;
use crate::wiring::Runnable;

pub async fn run(path: &Path, args: &Args, stop: &CancellationToken) -> Result<()> {
    recorded(Some(path), args, stop, async |transfer| run_job(path, transfer).await).await
}

/// False after a dry run.
async fn run_job(path: &Path, transfer: &mut Transfer<'_>) -> Result<bool> {
    let (args, stop) = (transfer.args, transfer.stop);
    let (formats, mut entries) = unless_cancelled(stop, load(path, args)).await?;
    info!(target: "Engine", "datax-rs {} runs {}.", env!("CARGO_PKG_VERSION"), crate::job_file::display_name(path));
    if entries.iter().any(|entry| entry.container.settings().dry_run) {
        return unless_cancelled(stop, dry_run(&mut entries)).await.map(|()| false);
    }
    transfer.formats = formats;
    if args.reliability.snapshot && entries.len() > 1 {
        warn!(target: "Engine", "--snapshot: each entry of job.content is read at an instant of its own; for one instant, use one entry, or `datax-rs copy`.");
    }
    let ledgers: Vec<_> = entries.iter().map(|entry| entry.container.ledger()).collect();
    for (index, entry) in entries.iter_mut().enumerate() {
        let mut earlier =
            unless_cancelled(stop, entry.container.take_over_ledger(args.reliability.restart))
                .await?;
        transfer.journal.lock().begin_entry(index);
        if let Some(finished) = earlier.take_if(|run| run.is_finished) {
            if args.reliability.verify {
                warn!(target: "Engine", "job.content[{index}] is finished, so --verify leaves it out; `datax-rs verify` checks it.");
            }
            transfer.open_dirty_file(true)?;
            transfer.journal.lock().begin_run(&entry.container.start_from(finished));
            continue;
        }
        let next_ledger = ledgers.get(index + 1).and_then(Option::as_ref);
        // Once this entry is on record, what the next one has on record counts as the same run.
        if let Some(next) = next_ledger.filter(|_| earlier.is_none()) {
            unless_cancelled(stop, next.abandon()).await?;
        }
        run_entry(entry, earlier, transfer).await?;
        if let Some(ledger) = next_ledger.and(ledgers[index].as_ref()) {
            unless_cancelled(stop, ledger.mark_finished()).await?;
        }
    }
    transfer.end_ledgers(ledgers.into_iter().flatten()).await?;
    info!(target: "JobContainer", "DataX jobId [{}] completed successfully.", args.jobid.max(0));
    Ok(true)
}

async fn run_entry(
    Runnable { container, services }: &mut Runnable,
    earlier: Option<RecordedRun>,
    transfer: &mut Transfer<'_>,
) -> Result<()> {
    let stop = transfer.stop;
    unless_cancelled(stop, check_container(container, CheckLevel::BeforeRun)).await?;
    if earlier.is_none() {
        unless_cancelled(stop, services.guard_sources()).await?;
    }
    transfer.open_dirty_file(earlier.is_some())?;
    let _watch = transfer.watch(&services.servers, &container.run_options().pause_signal).await?;
    if let Some(maker) = services.table_creator.as_ref().filter(|_| earlier.is_none()) {
        unless_cancelled(stop, maker.create_missing()).await?;
    }
    let start = unless_cancelled(stop, container.prepare(earlier)).await?;
    let verification = services.verifier.take().map(|verifier| (verifier, start.plan.clone()));
    let running = async {
        let moved = transfer.move_rows(container, start).await?;
        if let Some((verifier, plan)) = verification {
            transfer.verify_before_post_sql(verifier, &plan, moved.dirty).await?;
        }
        unless_cancelled(stop, container.finish(&moved)).await
    };
    running.await.map_err(|error| with_resume_advice(error, container))
}

async fn dry_run(entries: &mut [Runnable]) -> Result<()> {
    for Runnable { container, services } in entries {
        check_container(container, CheckLevel::Thorough).await?;
        services.guard_sources().await?;
        container.plan().await?;
    }
    info!(target: "JobContainer", "PreCheck通过");
    Ok(())
}
