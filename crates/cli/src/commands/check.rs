//! `datax-rs check`: all of each job's problems in one pass.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use datax_engine::plugin::CheckLevel;
use datax_engine::{Error, Result, check_plugins};
use datax_job::{Diagnostics, Severity};

use crate::args::Args;
use crate::job_file::display_name;
use crate::log;
use crate::wiring::Job;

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
    let Some(job) = Job::load(path, args, problems).await.filter(|_| !offline) else { return };
    for mut entry in job.entries {
        let (reader, writer) = (entry.reader.as_deref_mut(), entry.writer.as_deref_mut());
        check_plugins(reader, &entry.transformers, writer, CheckLevel::Thorough, problems).await;
        let Some(mut entry) = entry.into_runnable().filter(|_| !problems.has_errors()) else {
            continue;
        };
        if let Err(error) = entry.services.guard_sources().await {
            problems.error("", error);
        }
        match entry.container.plan().await {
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
