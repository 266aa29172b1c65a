//! `datax-rs copy`: a whole database, with its rows run as one job.

use std::sync::Arc;

use datax_engine::plugin::CheckLevel;
use datax_engine::{Error, JobContainer, Result, RunOptions, Transformers, unless_cancelled};
use datax_job::Settings;
use datax_mysql::{DatabaseCopy, MysqlReader, MysqlWriter, Request, Verifier};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::check_container;
use super::recorded::recorded;
use super::transfer::{Transfer, with_resume_advice};
use crate::args::Args;
use crate::copy_args::CopyArgs;
use crate::{job_id, log};

const MAX_SURVEYS: usize = 3;

/// A copy's job. It has none if the source has no table.
struct Job {
    container: JobContainer,
    verifier: Option<Verifier>,
}

pub async fn copy(copy_args: &CopyArgs, args: &Args, stop: &CancellationToken) -> Result<()> {
    log::use_zone(&jiff::tz::TimeZone::UTC);
    let copying = async |transfer: &mut Transfer<'_>| {
        let (request, run_options) = resolve(copy_args, args)?;
        info!(target: "Engine", "datax-rs {} copies {}.", env!("CARGO_PKG_VERSION"), request.title());
        transfer.journal.lock().begin_copy(request.title());
        let _watch = transfer.watch(&request.servers(), &run_options.pause_signal).await?;
        let (copy, job) = unless_cancelled(stop, survey(&request, &run_options)).await?;
        let outcome = run(&copy, job, transfer).await;
        transfer.journal.lock().notes = copy.notes();
        outcome.map(|()| true).map_err(|error| copy.with_advice(error))
    };
    recorded(None, args, stop, copying).await
}

/// `--dry-run` and `--emit-job`.
pub async fn show(copy_args: &CopyArgs, args: &Args) -> Result<()> {
    let (request, run_options) = resolve(copy_args, args)?;
    let channels = request.channels;
    let copy = DatabaseCopy::survey(request, &run_options).await?;
    let job = copy.plugins(&Arc::default()).map(|plugins| Job::new(plugins, channels, run_options));
    if copy_args.emit_job {
        job.ok_or_else(|| Error::fatal("--emit-job: no table is chosen, so there is no job"))?;
        let file = copy.job_file()?;
        if file["job"]["content"].get(1).is_some() {
            warn!(target: "Copy", "The job has an entry for each table; run it with --all-content.");
        }
        log::print(format_args!("{file:#}"));
        return Ok(());
    }
    // All but the statements is comments, so that the output is a script.
    let mut remarks = Vec::new();
    if let Some(Job { mut container, .. }) = job {
        remarks.push(super::plan::to_text(&container.plan_without_extra_writers().await?));
    }
    if !copy.notes().is_empty() {
        remarks.push(format!("\nLeft out or changed:\n  {}", copy.notes().join("\n  ")));
    }
    remarks.join("\n").lines().for_each(|line| log::print(format!("-- {line}").trim_end()));
    log::print(format_args!("\n{}", copy.script().trim_end()));
    Ok(())
}

fn resolve(copy_args: &CopyArgs, args: &Args) -> Result<(Arc<Request>, RunOptions)> {
    let request = copy_args.request(args.reliability.restart)?;
    let run_options = args.reliability.run_options(job_id::of_entry(&request.identity(), 0));
    Ok((Arc::new(request), run_options))
}

/// Under `--snapshot`, repeats the survey until its definitions are those of the snapshot's instant.
async fn survey(
    request: &Arc<Request>,
    run_options: &RunOptions,
) -> Result<(DatabaseCopy, Option<Job>)> {
    for _ in 0..MAX_SURVEYS {
        let copy = DatabaseCopy::survey(Arc::clone(request), run_options).await?;
        let Some(plugins) = copy.plugins(&Arc::default()) else { return Ok((copy, None)) };
        if copy.take_snapshot(&plugins.0).await? {
            return Ok((copy, Some(Job::new(plugins, request.channels, run_options.clone()))));
        }
        warn!(target: "Copy", "--snapshot: the source's definitions changed as the copy began, so they are read again.");
    }
    Err(Error::fatal(
        "--snapshot: nothing was copied, as the source's definitions keep changing; copy when no migration is running",
    ))
}

async fn run(copy: &DatabaseCopy, job: Option<Job>, transfer: &mut Transfer<'_>) -> Result<()> {
    let stop = transfer.stop;
    unless_cancelled(stop, copy.create_tables()).await?;
    let Some(Job { mut container, verifier }) = job else {
        warn!(target: "Copy", "There is no table to copy.");
        return finish_schema(copy, transfer).await;
    };
    let earlier =
        unless_cancelled(stop, container.take_over_ledger(transfer.args.reliability.restart))
            .await?;
    copy.admit(earlier.as_ref())?;
    unless_cancelled(stop, check_container(&mut container, CheckLevel::BeforeRun)).await?;
    transfer.open_dirty_file(earlier.is_some())?;
    unless_cancelled(stop, copy.empty_tables()).await?;
    let start = unless_cancelled(stop, container.prepare(earlier)).await?;
    let verification = verifier.map(|verifier| (verifier, start.plan.clone()));
    let running = async {
        let moved = transfer.move_rows(&container, start).await.map_err(without_error_limit)?;
        unless_cancelled(stop, copy.finish_upserts()).await?;
        let verified = match (unless_cancelled(stop, copy.check_source()).await, verification) {
            (Ok(()), Some((verifier, plan))) => transfer.verify(verifier, &plan).await.map(drop),
            (checked, _) => checked,
        };
        // A source that is in use fails the verification, and its copy still needs a whole schema.
        unless_cancelled(stop, container.finish(&moved)).await?;
        finish_schema(copy, transfer).await?;
        verified?;
        unless_cancelled(stop, copy.advance_watermarks()).await
    };
    running.await.map_err(|error| with_resume_advice(error, &container))?;
    transfer.end_ledgers(container.ledger().into_iter()).await
}

async fn finish_schema(copy: &DatabaseCopy, transfer: &Transfer<'_>) -> Result<()> {
    let created = unless_cancelled(transfer.stop, copy.finish_schema()).await?;
    transfer.journal.lock().created = created;
    Ok(())
}

/// A copy has no job file whose limit could be raised.
fn without_error_limit(mut error: Error) -> Error {
    if error.message.contains("job.setting.errorLimit") {
        error.message =
            "the target refused the rows that the log shows as dirty, and a copy leaves none out; \
             mend those rows or the target's table, or leave the table out with --exclude"
                .to_owned();
    }
    error
}

impl Job {
    fn new(
        (reader, writer): (MysqlReader, MysqlWriter),
        channels: usize,
        run_options: RunOptions,
    ) -> Self {
        let verifier =
            run_options.verify.then(|| Verifier::new(&reader, &writer, run_options.retry_window));
        let (settings, transformers) =
            (Settings::exact(channels), Transformers::read(&[], Arc::default()));
        let container = JobContainer::new(
            settings,
            run_options,
            Box::new(reader),
            transformers,
            Box::new(writer),
        );
        Self { container, verifier }
    }
}
