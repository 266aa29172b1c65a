//! `datax-rs check`: all of each job's problems in one pass.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use datax_engine::api::CheckLevel;
use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Severity};

use crate::args::Args;
use crate::job::Job;
use crate::job_file::display_name;
use crate::log;

pub async fn check(paths: &[PathBuf], offline: bool, args: &Args) -> Result<()> {
    let mut ready = 0;
    for path in paths {
        let problems = Diagnostics::default();
        examine(path, offline, args, &problems).await;
        let is_ready = !problems.has_errors();
        ready += usize::from(is_ready);
        log::print(format_args!(
            "{}: {}",
            display_name(path),
            if is_ready { "ready" } else { "NOT READY" }
        ));
        let mut found = problems.take();
        found.sort_by_key(|problem| Reverse(problem.severity));
        for problem in found {
            let label = match problem.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
                Severity::Advice => "note",
            };
            log::print(format_args!("  {label}: {}", problem.to_string().replace('\n', "\n    ")));
        }
    }
    if paths.len() > 1 {
        log::print(format_args!("{ready} of {} jobs are ready.", paths.len()));
    }
    if ready == paths.len() { Ok(()) } else { Err(Error::fatal("a job is not ready")) }
}

async fn examine(path: &Path, offline: bool, args: &Args, problems: &Diagnostics) {
    let Some(job) = Job::read(path, args, problems).await else { return };
    if offline {
        return job.entries.iter().for_each(|entry| entry.check_offline(problems));
    }
    for mut entry in job.entries {
        entry.check(CheckLevel::Thorough, problems).await;
        let Some(mut entry) = entry.into_container().filter(|_| !problems.has_errors()) else {
            continue;
        };
        if let Err(error) = entry.guard_sources().await {
            problems.error("", error);
        }
        match entry.plan().await {
            Ok(plan) if plan.idle_channels() > 0 => problems.advise(
                "job.setting.speed.channel",
                format_args!(
                    "{} of the {} channels would sit idle, as the job splits into {} tasks; give a table's splitPk, or more querySql",
                    plan.idle_channels(),
                    plan.wanted_channels,
                    plan.tasks.len()
                ),
            ),
            Ok(_) => {}
            Err(error) => problems.error("", error),
        }
    }
}
