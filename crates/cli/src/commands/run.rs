//! `datax-rs run`: DataX's lifecycle from check to summary.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_engine::data::Tallies;
use datax_engine::plan::Plan;
use datax_engine::plugin::Scrutiny;
use datax_engine::{Error, ErrorKind, RecordedRun, Result};
use datax_mysql::{OtherRows, Verifier};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::transfer::Transfer;
use super::{check_container, load, unless_stopped};
use crate::args::Args;
use crate::log;
use crate::report::{self, DirtyFile};
use crate::wiring::Runnable;

/// How long a signal waits for the statement that ends a run's ledger.
const ENDING_GRACE: Duration = Duration::from_secs(2);

pub async fn run(path: &Path, args: &Args, stop: &CancellationToken) -> bool {
    let Err(error) = run_job(path, args, stop).await else { return true };
    if error.kind != ErrorKind::Cancelled {
        log::print(format_args!("\n经DataX智能分析,该任务最可能的错误原因是:\n{error}"));
    }
    if stop.is_cancelled() {
        log::print(
            "\nStopped by a signal. Committed rows, which the last progress line counts, stay in the target.",
        );
    }
    false
}

async fn run_job(path: &Path, args: &Args, stop: &CancellationToken) -> Result<()> {
    let started = Timestamp::now();
    let (formats, mut entries) = unless_stopped(stop, load(path, args)).await?;
    info!(target: "Engine", "datax-rs {} runs {}.", env!("CARGO_PKG_VERSION"), crate::job_file::display_name(path));
    if entries.iter().any(|entry| entry.container.settings().dry_run) {
        return unless_stopped(stop, dry_run(&mut entries)).await;
    }
    let mut transfer = Transfer { formats, dirty_file: None, stop };
    let (mut totals, mut took, mut restart) =
        (Tallies::default(), Duration::ZERO, args.safety.restart);
    let count = entries.len();
    for (index, entry) in entries.iter_mut().enumerate() {
        let earlier = unless_stopped(stop, entry.container.claim(restart)).await?;
        // The first entry's ledger ends first, so without it the others are left over.
        restart |= index == 0 && earlier.is_none();
        if let (Some(file), None) = (&args.safety.dirty_file, &transfer.dirty_file) {
            transfer.dirty_file = Some(Arc::new(DirtyFile::open(file, path, earlier.is_some())?));
        }
        if let Some(finished) = earlier.as_ref().filter(|run| run.is_finished) {
            totals += finished.totals();
            continue;
        }
        totals += run_entry(entry, earlier, &transfer, &mut took).await?;
        if let Some(ledger) = entry.container.ledger().filter(|_| index + 1 < count) {
            unless_stopped(stop, ledger.mark_finished()).await?;
        }
    }
    end_ledgers(&entries, stop).await?;
    info!(target: "JobContainer", "DataX jobId [{}] completed successfully.", args.jobid.max(0));
    log::print(report::summary(&totals, started, Timestamp::now(), took));
    Ok(())
}

/// Adds the time that the rows took to `took`.
async fn run_entry(
    Runnable { container, verifier }: &mut Runnable,
    earlier: Option<RecordedRun>,
    transfer: &Transfer<'_>,
    took: &mut Duration,
) -> Result<Tallies> {
    let stop = transfer.stop;
    unless_stopped(stop, check_container(container, Scrutiny::BeforeRun)).await?;
    let start = unless_stopped(stop, container.prepare(earlier)).await?;
    let (proof, began) =
        (verifier.take().map(|verifier| (verifier, start.plan.clone())), Instant::now());
    let has_ledger = container.ledger().is_some();
    let running = async {
        let moved = transfer.move_rows(container, start).await?;
        *took += began.elapsed();
        if let Some((verifier, plan)) = proof {
            unless_stopped(stop, prove(verifier, &plan, &moved)).await?;
        }
        unless_stopped(stop, container.finish(&moved)).await?;
        Ok(moved)
    };
    running.await.map_err(|mut error: Error| {
        if has_ledger {
            error.message += "\n--resume continues this run without copying its rows again, and --restart starts over.";
        }
        error
    })
}

async fn prove(verifier: Verifier, plan: &Plan, moved: &Tallies) -> Result<()> {
    let proof =
        verifier.verify(plan, OtherRows::ExtraIfTargetBeganEmpty).await.map_err(|error| {
            let dirty = match moved.dirty {
                0 => String::new(),
                count => format!(" The {count} dirty records count as missing."),
            };
            Error::fatal(format_args!(
                "--verify: {error}\nThe rows stay in the target, and postSql has not run.{dirty}"
            ))
        })?;
    info!(target: "JobContainer", "{proof}");
    Ok(())
}

/// A job whose ledger has ended must say that it is done, or it would be run again.
async fn end_ledgers(entries: &[Runnable], stop: &CancellationToken) -> Result<()> {
    let out_of_patience = async {
        stop.cancelled().await;
        tokio::time::sleep(ENDING_GRACE).await;
    };
    let mut ledgers = entries.iter().filter_map(|entry| entry.container.ledger());
    let Some(first) = ledgers.next() else { return Ok(()) };
    let ended = tokio::select! {
        ended = first.end() => ended,
        () = out_of_patience => Err(Error::fatal("a signal came first")),
    };
    ended.map_err(|error| {
        Error::fatal(format_args!(
            "every row is in the target and postSql has run, but the run may still be in the ledger: {error}"
        ))
    })?;
    for ledger in ledgers {
        let _ = stop.run_until_cancelled(ledger.end()).await;
    }
    Ok(())
}

async fn dry_run(entries: &mut [Runnable]) -> Result<()> {
    for Runnable { container, .. } in entries {
        check_container(container, Scrutiny::Thorough).await?;
        container.plan().await?;
    }
    info!(target: "JobContainer", "PreCheck通过");
    Ok(())
}
