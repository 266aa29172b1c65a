//! A job file, with the plugins that it names.

use std::path::Path;
use std::sync::Arc;

use datax_engine::{Entry, Error, JobContainer, Result};
use datax_job::{Diagnostics, JobSpec, Node};
use datax_record::Formats;

use crate::args::Args;
use crate::registry::PLUGINS;
use crate::{job_file, job_id, log};

pub struct Job {
    formats: Arc<Formats>,
    pub entries: Vec<Entry>,
}

impl Job {
    /// Builds what it can; the job may run only if `problems` has no error.
    pub async fn read(path: &Path, args: &Args, problems: &Diagnostics) -> Option<Self> {
        let document = job_file::read(path, &args.variables, problems).await?;
        let content_hash =
            args.original_hash.clone().unwrap_or_else(|| job_id::content_hash(&document));
        Some(Self::of(&Node::root(&document, problems), &content_hash, args))
    }

    pub fn of(root: &Node<'_>, content_hash: &str, args: &Args) -> Self {
        let spec = JobSpec::read(root, args.all_content);
        let formats = Arc::new(Formats::read(&spec.column_formats));
        let entry = |(index, content)| {
            let run_options = args.run_options(job_id::of_entry(content_hash, index));
            Entry::new(content, PLUGINS, &spec.settings, run_options, &formats)
        };
        let entries = spec.contents.iter().enumerate().map(entry).collect();
        root.report_near_misses();
        Self { formats, entries }
    }
}

/// The entries of a job that has no error.
pub async fn load(path: &Path, args: &Args) -> Result<Vec<JobContainer>> {
    let problems = Diagnostics::default();
    containers(path, Job::read(path, args, &problems).await, &problems)
}

pub fn containers(
    path: &Path,
    job: Option<Job>,
    problems: &Diagnostics,
) -> Result<Vec<JobContainer>> {
    if let Some(job) = &job {
        log::use_summary_zone(&job.formats.zone);
    }
    Error::of_problems(problems).map_err(|error| error.at(job_file::display_name(path)))?;
    let job = job.ok_or_else(|| Error::fatal("the job cannot be read"))?;
    Ok(job.entries.into_iter().filter_map(Entry::into_container).collect())
}
