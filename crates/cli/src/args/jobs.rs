//! The arguments of `run`, `plan` and `check`. `run` also takes all of datax.py's.

use std::path::PathBuf;

use super::resolved::Args;
use super::shared::{JobFileFlags, JobRunFlags, OneProcessFlags, ResumeFlags, TransferFlags};

const FOR_DATAX_PY: &str = "Accepted for datax.py";
/// datax.py takes the start of any of these for the whole, if no other starts so.
const DATAX_PY_FLAGS: [&str; 8] =
    ["jvm", "jobid", "mode", "params", "reader", "writer", "debug", "loglevel"];

#[derive(clap::Args)]
pub struct RunArgs {
    /// The job file to run, or - for standard input
    pub job: Option<PathBuf>,

    #[command(flatten)]
    file: JobFileFlags,

    #[command(flatten)]
    run: JobRunFlags,

    /// Print a job template with this reader
    #[arg(short, long, requires = "writer", value_name = "NAME")]
    pub reader: Option<String>,

    /// Print a job template with this writer
    #[arg(short, long, requires = "reader", value_name = "NAME")]
    pub writer: Option<String>,

    /// JVM options; only their -D variables have an effect
    #[arg(short, long, allow_hyphen_values = true, value_name = "TEXT", help_heading = FOR_DATAX_PY)]
    jvm: Option<String>,

    /// Any mode runs on this machine
    #[arg(short, long, help_heading = FOR_DATAX_PY)]
    mode: Option<String>,

    /// JVM debugging; has no effect
    #[arg(short, long, help_heading = FOR_DATAX_PY)]
    debug: bool,

    #[command(flatten)]
    resume: ResumeFlags,

    #[command(flatten)]
    one_process: OneProcessFlags,

    #[command(flatten)]
    transfer: TransferFlags,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The job file, or - for standard input
    pub job: PathBuf,

    /// Print JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    file: JobFileFlags,

    /// Plan a run that has this flag
    #[arg(long)]
    resume: bool,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Job files, or - for standard input
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<PathBuf>,

    /// Connect to no server
    #[arg(long)]
    pub offline: bool,

    #[command(flatten)]
    file: JobFileFlags,

    /// Check for a run that makes missing tables
    #[arg(long)]
    create_table: bool,

    /// Check for a run that saves checkpoints
    #[arg(long)]
    resume: bool,

    /// Check for a run that reads a snapshot
    #[arg(long)]
    snapshot: bool,

    /// Check for a run that compares its rows
    #[arg(long)]
    verify: bool,
}

impl RunArgs {
    pub fn apply(&self, args: &mut Args) -> Result<(), String> {
        self.run.apply(args);
        self.resume.apply(args);
        self.one_process.apply(args);
        self.transfer.apply(args);
        self.file.apply(self.jvm.as_deref(), args)
    }
}

impl PlanArgs {
    pub fn apply(&self, args: &mut Args) -> Result<(), String> {
        args.run.resume = self.resume;
        self.file.apply(None, args)
    }
}

impl CheckArgs {
    pub fn apply(&self, args: &mut Args) -> Result<(), String> {
        (args.run.create_table, args.run.resume) = (self.create_table, self.resume);
        (args.run.snapshot, args.run.verify) = (self.snapshot, self.verify);
        self.file.apply(None, args)
    }
}

/// Lets a command that runs a job take the abbreviations that datax.py takes.
pub fn with_abbreviations(command: clap::Command) -> clap::Command {
    let is_unique =
        |start: &&str| DATAX_PY_FLAGS.iter().filter(|name| name.starts_with(start)).count() == 1;
    command.mut_args(|flag| match DATAX_PY_FLAGS.into_iter().find(|name| flag.get_id() == name) {
        Some(name) => flag.aliases((1..name.len()).map(|end| &name[..end]).filter(is_unique)),
        None => flag,
    })
}
