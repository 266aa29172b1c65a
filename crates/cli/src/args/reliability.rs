//! The flags that guard a run's rows.

use std::path::PathBuf;
use std::time::Duration;

use datax_engine::PauseSignal;
use datax_engine::api::{ClusterRole, RunOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Reliability")]
pub struct ReliabilityArgs {
    /// Save checkpoints in the target, and continue an unfinished run from them
    #[arg(long, global = true)]
    pub resume: bool,

    /// As --resume, but abandon an unfinished run and start over
    #[arg(long, global = true)]
    pub restart: bool,

    /// Refuse to continue a run that began longer ago
    #[arg(long, global = true, default_value = "12h", value_parser = super::duration::duration, value_name = "TIME")]
    resume_max_age: Duration,

    /// Read each source server as of one instant, and log its binary log position; may lock briefly
    #[arg(long, global = true, alias = "s")]
    pub snapshot: bool,

    /// Let each task read at an instant of its own, in a copy too
    #[arg(long, global = true, conflicts_with = "snapshot")]
    no_snapshot: bool,

    /// After the rows, compare the target with the source
    #[arg(long, global = true)]
    pub verify: bool,

    /// Verify over a slow link: let the servers compute checksums, and fetch only rows that differ
    #[arg(long, global = true)]
    pub use_checksums: bool,

    /// Write every dirty record to this file, as JSON lines
    #[arg(long, global = true, value_name = "FILE")]
    pub dirty_file: Option<PathBuf>,

    /// Pause while a server runs more threads than this, not counting ours
    #[arg(long, global = true, aliases = ["ma", "max", "max-"], value_name = "N")]
    pub max_threads_running: Option<u64>,

    /// How long to keep trying after a lost connection, a deadlock or a lock wait
    #[arg(long, global = true, default_value = "60s", value_parser = super::duration::duration, value_name = "TIME")]
    pub retry_window: Duration,

    /// The run id of a cluster command, and a worker's task group.
    #[arg(skip)]
    pub cluster: Option<(String, Option<usize>)>,
}

impl ReliabilityArgs {
    pub fn run_options(&self, job_id: String) -> RunOptions {
        let cluster = self.cluster.clone().map(|(run_id, group)| ClusterRole {
            receipt_id: crate::job_id::of_run(&job_id, &run_id),
            run_id,
            group,
        });
        RunOptions {
            job_id,
            retry_window: self.retry_window,
            resume: self.resume || self.restart || cluster.is_some(),
            restart: self.restart,
            max_threads_running: self.max_threads_running,
            resume_max_age: self.resume_max_age,
            snapshot: self.snapshot,
            no_snapshot: self.no_snapshot,
            verify: self.verify,
            use_checksums: self.use_checksums,
            create_table: false,
            pause_signal: PauseSignal::default(),
            cluster,
        }
    }
}
