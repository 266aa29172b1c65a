//! `datax-rs run`: DataX's lifecycle from check to summary.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_engine::data::{Formats, Tallies};
use datax_engine::plugin::Scrutiny;
use datax_engine::{Error, ErrorKind, JobContainer, Result};
use datax_job::Diagnostics;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{load_containers, settle, unless_stopped};
use crate::args::Args;
use crate::log;
use crate::report::{self, Reporter};

pub async fn run(path: &Path, args: &Args, stop: &CancellationToken) -> bool {
    let Err(error) = run_job(path, args, stop).await else { return true };
    if error.kind == ErrorKind::Cancelled {
        log::print(
            "\nStopped by a signal. Committed rows, which the last progress line counts, stay in the target.",
        );
    } else {
        log::print(format_args!("\n经DataX智能分析,该任务最可能的错误原因是:\n{error}"));
    }
    false
}

async fn run_job(path: &Path, args: &Args, stop: &CancellationToken) -> Result<()> {
    let started = Timestamp::now();
    let (formats, mut containers) = unless_stopped(stop, load_containers(path, args)).await?;
    info!(target: "Engine", "datax-rs {} runs {}.", env!("CARGO_PKG_VERSION"), crate::job_file::display_name(path));
    if containers.iter().any(|container| container.settings().dry_run) {
        return unless_stopped(stop, dry_run(&mut containers)).await;
    }
    let (mut totals, mut transfer) = (Tallies::default(), Duration::ZERO);
    for container in &mut containers {
        unless_stopped(stop, check(container, Scrutiny::BeforeRun)).await?;
        let (moved, took) = move_rows(container, &formats, stop).await?;
        unless_stopped(stop, container.finish(&moved)).await?;
        totals += moved;
        transfer += took;
    }
    info!(target: "JobContainer", "DataX jobId [{}] completed successfully.", args.jobid.max(0));
    log::print(report::summary(&totals, started, Timestamp::now(), transfer));
    Ok(())
}

async fn check(container: &mut JobContainer, scrutiny: Scrutiny) -> Result<()> {
    let problems = Diagnostics::default();
    container.check(scrutiny, &problems).await;
    settle(&problems)
}

async fn dry_run(containers: &mut [JobContainer]) -> Result<()> {
    for container in containers {
        check(container, Scrutiny::Thorough).await?;
        container.plan().await?;
    }
    info!(target: "JobContainer", "PreCheck通过");
    Ok(())
}

async fn move_rows(
    container: &mut JobContainer,
    formats: &Arc<Formats>,
    stop: &CancellationToken,
) -> Result<(Tallies, Duration)> {
    let plan = unless_stopped(stop, container.prepare()).await?;
    let (events, received) = crossbeam_channel::unbounded();
    let reporter = Reporter::new(container, formats, plan.tasks.len());
    let reporter =
        std::thread::Builder::new().name("job-0".to_owned()).spawn(move || reporter.run(&received));
    let reporter = reporter.map_err(|error| Error::fatal(error).at("cannot start the reporter"))?;

    let started = Instant::now();
    let run = container.new_run(plan, events, stop);
    container.run_all_groups(&run).await;
    let (outcome, took) = (run.outcome(), started.elapsed());
    drop(run);
    let _ = tokio::task::spawn_blocking(move || reporter.join()).await;
    Ok((outcome?, took))
}
