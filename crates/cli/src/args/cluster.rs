//! The command line of `datax-rs cluster`.

use std::path::PathBuf;
use std::time::Duration;

use super::resolved::Args;
use super::shared::{JobFileFlags, JobRunFlags, TransferFlags};

const LONGEST_RUN_ID: usize = 200;

const EXAMPLES: &str = "\
Examples:
  datax-rs cluster manifest job.json --run-id 2024-01-21 --image datax-rs:0.1.0 | kubectl apply --server-side -f -

  datax-rs cluster prepare job.json --run-id 2024-01-21            once, or on every machine
  datax-rs cluster work job.json --run-id 2024-01-21 --index 0     for each task group
  datax-rs cluster finish job.json --run-id 2024-01-21

Each is safe to repeat. Give all of them the same job, variables and run id.";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Verb {
    /// Check the job, run preSql once, split, and store the plan in the target
    Prepare,
    /// Run one task group, continuing from the ledger
    Work,
    /// Once every group is complete, apply errorLimit, run postSql once and print the summary
    Finish,
    /// Show each group's progress
    Status,
    /// Print what `kubectl apply` needs for the whole run
    Manifest,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ClusterArgs {
    pub verb: Verb,

    /// The job file, or - for standard input
    pub job: PathBuf,

    /// Names this run among the job's runs, such as by its date
    #[arg(long, value_name = "ID", value_parser = run_id)]
    pub run_id: String,

    /// work: the task group to run, counted from 0
    #[arg(long, env = "JOB_COMPLETION_INDEX", value_name = "N", required_if_eq("verb", "work"))]
    index: Option<usize>,

    /// finish: wait for the groups, until nobody has worked on the run for this long
    #[arg(long, value_parser = super::duration::duration, value_name = "TIME")]
    pub wait: Option<Duration>,

    /// finish: go on even if the target no longer holds all that the run wrote
    #[arg(long)]
    pub allow_missing: bool,

    /// status: print JSON
    #[arg(long)]
    pub json: bool,

    /// manifest: the container image that holds datax-rs
    #[arg(long, value_parser = image, required_if_eq("verb", "manifest"))]
    pub image: Option<String>,

    /// manifest: the Secret with the keys reader-password and writer-password [default: datax-rs]
    #[arg(long, value_parser = object_name, value_name = "NAME")]
    pub secret: Option<String>,

    /// manifest: the CPU that each pod requests [default: 1, and 100m to finish]
    #[arg(long, value_parser = quantity, value_name = "QUANTITY")]
    pub pod_cpu: Option<String>,
    /// manifest: the memory that each pod requests [default: 512Mi, and 128Mi to finish]
    #[arg(long, value_parser = quantity, value_name = "QUANTITY")]
    pub pod_memory: Option<String>,
    /// manifest: each pod's CPU limit, which is also its request unless --pod-cpu is given
    #[arg(long, value_parser = quantity, value_name = "QUANTITY")]
    pub pod_cpu_limit: Option<String>,
    /// manifest: each pod's memory limit, which is also its request unless --pod-memory is given
    #[arg(long, value_parser = quantity, value_name = "QUANTITY")]
    pub pod_memory_limit: Option<String>,
    /// Exit with this status, not 1, after a failure that may not happen if the command is run again
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..), value_name = "N")]
    pub passing_status: Option<u8>,

    /// The content hash of the job file that a manifest's shortened job was made from
    #[arg(long, hide = true, value_name = "HASH")]
    original_hash: Option<String>,

    #[command(flatten)]
    file: JobFileFlags,
    #[command(flatten)]
    run: JobRunFlags,
    #[command(flatten)]
    transfer: TransferFlags,

    // A job's flags that are refused here, each with its reason.
    #[arg(long, hide = true)]
    snapshot: bool,
    #[arg(long, hide = true)]
    restart: bool,
    #[arg(long, hide = true)]
    max_threads_running: Option<u64>,
}

impl ClusterArgs {
    /// Only a worker has one.
    pub fn group(&self) -> Option<usize> {
        self.index.filter(|_| self.verb == Verb::Work)
    }

    pub fn apply(&self, args: &mut Args) -> Result<(), String> {
        self.run.apply(args);
        self.transfer.apply(args);
        args.original_hash.clone_from(&self.original_hash);
        args.cluster = Some((self.run_id.clone(), self.group()));
        self.refusal(args).map_or(Ok(()), Err)?;
        self.file.apply(None, args)
    }

    /// Why a flag cannot hold for this command.
    fn refusal(&self, args: &Args) -> Option<&'static str> {
        let is = |verb| self.verb == verb;
        let writes_files = args.dirty_file.is_some() || args.outputs.has_files();
        let Self { image, secret, pod_cpu, pod_memory, pod_cpu_limit, pod_memory_limit, .. } = self;
        let pod_flags = [image, secret, pod_cpu, pod_memory, pod_cpu_limit, pod_memory_limit];
        let refusals = [
            (
                self.snapshot,
                "--snapshot cannot hold across machines, as a snapshot lives in the connections of one process; read a replica that is paused instead",
            ),
            (
                self.restart,
                "--restart cannot hold across machines, as each repeat would start over; give a new --run-id, whose prepare abandons the unfinished run",
            ),
            (
                self.max_threads_running.is_some(),
                "--max-threads-running cannot hold across machines, as each worker would count the others as load; limit the job with speed.byte or speed.record",
            ),
            (
                args.run.verify && !is(Verb::Finish) && !is(Verb::Manifest),
                "--verify cannot hold while other machines write; give it to `cluster finish`",
            ),
            (
                writes_files && !is(Verb::Work),
                "--dirty-file, --report and --metrics-file cannot cover several machines; give each `cluster work` a file of its own, or use `cluster status --json`",
            ),
            (
                self.wait.is_some() && !is(Verb::Finish) && !is(Verb::Manifest),
                "--wait is for `cluster finish`; a worker can run `cluster prepare` first, which waits by itself",
            ),
            (
                self.allow_missing && !is(Verb::Finish) && !is(Verb::Manifest),
                "--allow-missing is for `cluster finish`",
            ),
            (self.json && !is(Verb::Status), "--json is for `cluster status`"),
            (
                pod_flags.iter().any(|flag| flag.is_some()) && !is(Verb::Manifest),
                "--image, --secret and --pod-* are for `cluster manifest`",
            ),
        ];
        refusals.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
    }
}

fn run_id(text: &str) -> Result<String, String> {
    let is_fit = !text.trim().is_empty() && text.chars().count() <= LONGEST_RUN_ID;
    match is_fit && !text.contains(char::is_control) {
        true => Ok(text.to_owned()),
        false => Err(format!(
            "give 1 to {LONGEST_RUN_ID} characters on one line, such as the run's date"
        )),
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_fit = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_fit.then(|| text.to_owned()).ok_or("give an image's name, such as team/datax-rs:0.1.0")
}

fn quantity(text: &str) -> Result<String, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let is_fit = number.parse::<f64>().is_ok()
        && ["", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"].contains(&unit);
    is_fit.then(|| text.to_owned()).ok_or("give a Kubernetes quantity, such as 500m, 2 or 256Mi")
}

fn object_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    let is_fit = text.len() <= 253 && text.split('.').all(is_label);
    is_fit
        .then(|| text.to_owned())
        .ok_or("give a Kubernetes name: lower-case letters, digits, - and .")
}
