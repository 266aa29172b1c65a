//! The commands. A failure has been reported by the time that it is returned.

mod check;
mod cluster;
mod copy;
mod plan;
mod recorded;
mod run;
mod template;
mod transfer;
mod verify;

use std::path::Path;
use std::sync::Arc;

use clap::CommandFactory;
use datax_engine::data::Formats;
use datax_engine::plugin::CheckLevel;
use datax_engine::{Backoff, Error, JobContainer, Result, unless_cancelled};
use datax_job::{Diagnostics, Severity};
use tokio_util::sync::CancellationToken;

use crate::args::{Args, Command};
use crate::cluster_args::Verb;
use crate::job_file::display_name;
use crate::log;
use crate::wiring::{Entry, Job, Runnable};

pub async fn execute(args: &Args, command: &Command, stop: &CancellationToken) -> Result<()> {
    let outcome = match command {
        Command::Run { job } => {
            return run::run(&job.clone().unwrap_or_default(), args, stop).await;
        }
        Command::Copy(copy) if copy.will_write() => return copy::copy(copy, args, stop).await,
        Command::Copy(copy) => unless_cancelled(stop, copy::show(copy, args)).await,
        Command::Cluster(cluster) => match cluster.verb {
            Verb::Status => unless_cancelled(stop, cluster::status(cluster, args)).await,
            Verb::Manifest => unless_cancelled(stop, cluster::manifest(cluster, args)).await,
            _ => return cluster::take_part(cluster, args, stop).await,
        },
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "datax-rs", &mut script);
            log::print(String::from_utf8_lossy(&script));
            Ok(())
        }
        Command::Check { jobs, offline } => {
            return unless_cancelled(stop, check::check(jobs, *offline, args)).await;
        }
        Command::Plan { job, json } => unless_cancelled(stop, plan::plan(job, *json, args)).await,
        Command::Verify { job, allow_extra } => {
            unless_cancelled(stop, verify::verify(job, *allow_extra, args)).await
        }
        Command::Template { reader, writer } => template::print(reader, writer),
    };
    outcome.inspect_err(|error| log::complain(format_args!("error: {error}")))
}

/// The entries of a job that has no error.
async fn load(path: &Path, args: &Args) -> Result<(Arc<Formats>, Vec<Runnable>)> {
    let problems = Diagnostics::default();
    runnable(path, Job::load(path, args, &problems).await, &problems)
}

fn runnable(
    path: &Path,
    job: Option<Job>,
    problems: &Diagnostics,
) -> Result<(Arc<Formats>, Vec<Runnable>)> {
    if let Some(job) = &job {
        log::use_zone(&job.formats.zone);
    }
    settle(problems).map_err(|error| error.at(display_name(path)))?;
    let job = job.ok_or_else(|| Error::fatal("the job cannot be read"))?;
    Ok((job.formats, job.entries.into_iter().filter_map(Entry::into_runnable).collect()))
}

async fn check_container(container: &mut JobContainer, level: CheckLevel) -> Result<()> {
    let mut backoff = Backoff::new(container.run_options().retry_window);
    loop {
        let problems = Diagnostics::default();
        container.check(level, &problems).await;
        let Some(cut) = problems.cut() else { return settle(&problems) };
        backoff.retry(Error::transient(cut), "Checking again").await?;
    }
}

/// Logs the warnings, and fails with the errors.
fn settle(problems: &Diagnostics) -> Result<()> {
    let mut errors = Vec::new();
    for problem in problems.take() {
        match problem.severity {
            Severity::Error => errors.push(problem.to_string()),
            Severity::Warning => tracing::warn!(target: "Engine", "{problem}"),
            Severity::Advice => tracing::debug!(target: "Engine", "{problem}"),
        }
    }
    match errors.join("\n") {
        errors if errors.is_empty() => Ok(()),
        errors if problems.has_outage() => Err(Error::given_up(errors)),
        errors => Err(Error::fatal(errors)),
    }
}
