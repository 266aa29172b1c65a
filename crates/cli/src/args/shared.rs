//! The groups of flags that several commands declare.

use std::path::PathBuf;
use std::time::Duration;

use super::duration::duration;
use super::resolved::Args;
use crate::log::Format;

const RELIABILITY: &str = "Reliability";
const WATCHING: &str = "Watching";

/// For the commands that read a job file.
#[derive(clap::Args)]
pub struct JobFileFlags {
    /// Variables for the job, as "-Dname=value ..."
    #[arg(short, long, allow_hyphen_values = true, value_name = "TEXT")]
    params: Option<String>,

    /// Take every entry of job.content in turn; without this, a job may have only one
    #[arg(long)]
    all_content: bool,
}

/// For the commands that run a job.
#[derive(clap::Args)]
pub struct JobRunFlags {
    /// Make a missing target table from the source table, or from the query's columns
    #[arg(long)]
    create_table: bool,

    /// The job id that the log shows
    #[arg(long, allow_hyphen_values = true, default_value_t = -1, value_name = "ID")]
    jobid: i64,
}

/// For the commands that read rows.
#[derive(clap::Args)]
pub struct ReadingFlags {
    /// Verify by checksums that the servers compute, and fetch only rows that differ [default: for two
    /// URLs over a slow link]
    #[arg(long, help_heading = RELIABILITY)]
    use_checksums: bool,

    /// Verify by fetching every row, even over a slow link
    #[arg(long, conflicts_with = "use_checksums", help_heading = RELIABILITY)]
    no_checksums: bool,

    /// How long to keep trying after a lost connection, a deadlock or a lock wait [default: 60s]
    #[arg(long, value_parser = duration, value_name = "TIME", help_heading = RELIABILITY)]
    retry_window: Option<Duration>,
}

/// For the commands that read all their rows in one process.
#[derive(clap::Args)]
pub struct OneProcessFlags {
    /// Read each source server as of one instant, and log its binary log position; may lock briefly
    #[arg(long, help_heading = RELIABILITY)]
    pub snapshot: bool,

    /// Pause while a server runs more threads than this, not counting ours
    #[arg(long, value_name = "N", help_heading = RELIABILITY)]
    pub max_threads_running: Option<u64>,
}

/// For the commands that can be continued.
#[derive(clap::Args)]
pub struct ResumeFlags {
    /// Save checkpoints in the target, and continue an unfinished run from them
    #[arg(long, help_heading = RELIABILITY)]
    resume: bool,

    /// As --resume, but abandon an unfinished run and start over
    #[arg(long, help_heading = RELIABILITY)]
    restart: bool,

    /// Refuse to continue a run that began longer ago [default: 12h]
    #[arg(long, value_parser = duration, value_name = "TIME", help_heading = RELIABILITY)]
    resume_max_age: Option<Duration>,
}

/// For the commands that move rows.
#[derive(clap::Args)]
pub struct TransferFlags {
    /// Let each task read at an instant of its own
    #[arg(long, conflicts_with = "snapshot", help_heading = RELIABILITY)]
    no_snapshot: bool,

    /// After the rows, compare the target with the source
    #[arg(long, help_heading = RELIABILITY)]
    verify: bool,

    /// Write every dirty record to this file, as JSON lines
    #[arg(long, value_name = "FILE", help_heading = RELIABILITY)]
    dirty_file: Option<PathBuf>,

    /// Keep the run's metrics in this file, in Prometheus's text format
    #[arg(long, value_name = "FILE", help_heading = WATCHING)]
    metrics_file: Option<PathBuf>,

    #[command(flatten)]
    reading: ReadingFlags,

    #[command(flatten)]
    report: ReportFlags,
}

/// For the commands that can report on their run.
#[derive(clap::Args)]
pub struct ReportFlags {
    /// Write a report of the run, even if it fails: one page for .html, otherwise JSON
    #[arg(long, value_name = "FILE", help_heading = WATCHING)]
    report: Option<PathBuf>,

    /// json makes each line of the log an object
    #[arg(long, default_value = "text", value_name = "FORMAT", help_heading = WATCHING)]
    log_format: Format,
}

impl JobFileFlags {
    /// `jvm` is datax.py's `--jvm`, which may set variables too.
    pub fn apply(&self, jvm: Option<&str>, args: &mut Args) -> Result<(), String> {
        args.variables = super::params::variables(jvm, self.params.as_deref())?;
        args.all_content = self.all_content;
        Ok(())
    }
}

impl JobRunFlags {
    pub fn apply(&self, args: &mut Args) {
        (args.run.create_table, args.jobid) = (self.create_table, self.jobid);
    }
}

impl ReadingFlags {
    pub fn apply(&self, args: &mut Args) {
        args.run.use_checksums =
            (self.use_checksums || self.no_checksums).then_some(self.use_checksums);
        args.run.retry_window = self.retry_window.unwrap_or(args.run.retry_window);
    }
}

impl OneProcessFlags {
    pub fn apply(&self, args: &mut Args) {
        (args.run.snapshot, args.run.max_threads_running) =
            (self.snapshot, self.max_threads_running);
    }
}

impl ResumeFlags {
    pub fn apply(&self, args: &mut Args) {
        (args.run.resume, args.run.restart) = (self.resume, self.restart);
        args.run.resume_max_age = self.resume_max_age.unwrap_or(args.run.resume_max_age);
    }
}

impl TransferFlags {
    pub fn apply(&self, args: &mut Args) {
        (args.run.no_snapshot, args.run.verify) = (self.no_snapshot, self.verify);
        args.dirty_file.clone_from(&self.dirty_file);
        args.outputs.metrics_file.clone_from(&self.metrics_file);
        self.reading.apply(args);
        self.report.apply(args);
    }
}

impl ReportFlags {
    pub fn apply(&self, args: &mut Args) {
        args.outputs.report.clone_from(&self.report);
        args.outputs.log_format = self.log_format;
    }
}
