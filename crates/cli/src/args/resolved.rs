//! The flags that several commands share, resolved. A command without a flag gets its default.

use std::path::PathBuf;
use std::time::Duration;

use datax_engine::PauseSignal;
use datax_engine::api::{ClusterRole, RunOptions};
use datax_job::Variables;

use crate::job_id;
use crate::report::Outputs;

#[derive(Default)]
pub struct Args {
    pub loglevel: String,
    pub variables: Variables,
    pub all_content: bool,
    /// The id that a job's log shows.
    pub jobid: i64,
    /// The content hash of the job file that a manifest's shortened job was made from.
    pub original_hash: Option<String>,
    pub dirty_file: Option<PathBuf>,
    pub outputs: Outputs,
    /// The run id of a cluster command, and a worker's task group.
    pub cluster: Option<(String, Option<usize>)>,
    /// The options of every run, but for what [`Self::run_options`] adds.
    pub run: RunOptions,
}

impl Args {
    pub(super) fn new(loglevel: String) -> Self {
        let (retry_window, resume_max_age) = (Duration::from_secs(60), Duration::from_hours(12));
        let run = RunOptions { retry_window, resume_max_age, ..RunOptions::default() };
        Self { loglevel, run, ..Self::default() }
    }

    pub fn run_options(&self, job_id: String) -> RunOptions {
        let cluster = self.cluster.clone().map(|(run_id, group)| ClusterRole {
            receipt_id: job_id::of_run(&job_id, &run_id),
            run_id,
            group,
        });
        RunOptions {
            job_id,
            resume: self.run.resume || self.run.restart || cluster.is_some(),
            pause_signal: PauseSignal::default(),
            cluster,
            ..self.run.clone()
        }
    }
}
