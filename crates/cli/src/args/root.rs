//! The command line: ours, and all of datax.py's.

use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use datax_job::Variables;
use datax_job::secrets::is_connection_string;

use super::cluster::{ClusterArgs, Verb};
use super::copy::CopyArgs;
use super::reliability::ReliabilityArgs;
use super::verify::VerifyArgs;
use crate::log::Format;
use crate::report::Outputs;

/// Arguments that may hold a URL, and that no message repeats if they do.
const URL_ARGUMENTS: [&str; 8] =
    ["filters", "mask", "source", "target", "params", "jvm", "job", "jobs"];
const URL_REMEDY: &str = "write datax-rs copy SRC_URL DST_URL, or the same for another command, with each URL in quotes and each flag's value after it";

const EXAMPLES: &str = "\
Examples:
  datax-rs copy mysql://app@db1/shop mysql://app@db2/shop   copy a whole database
  datax-rs verify $SRC $DST --repair        compare two databases, and repair rows that differ
  datax-rs job.json -p \"-Dday=2024-01-21\"   run a job
  datax-rs job.json --resume --verify       run it so that it can be continued, and prove the copy
  datax-rs job.json --report run.html       run it, and write a page on how it went
  datax-rs plan job.json                    show its tasks and groups
  datax-rs check --offline jobs/*.json      see which jobs are ready to run
  datax-rs cluster --help                   spread a job over several machines
  datax-rs -r mysqlreader -w mysqlwriter    print a job to start from

A password that a job leaves out, or gives as an unset ${variable}, is read from
DATAX_READER_PASSWORD or DATAX_WRITER_PASSWORD, or from the file that the same name
with _FILE added points to.

Exit status: 0 done, 1 failed, 2 bad usage, 143 stopped by a signal.";

/// Runs DataX job files, and copies whole MySQL databases, fast and exactly.
#[derive(Parser)]
#[command(name = "datax-rs", version, propagate_version = true, disable_version_flag = true, after_help = EXAMPLES, args_override_self = true, infer_long_args = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// The job file to run, or - for standard input
    job: Option<PathBuf>,

    /// Variables for the job, as "-Dname=value ..."
    #[arg(short, long, global = true, allow_hyphen_values = true, value_name = "TEXT")]
    params: Option<String>,

    /// Run every entry of job.content in turn; without this, a job may have only one
    #[arg(long, global = true)]
    pub all_content: bool,

    // The aliases here and below are abbreviations that other flags also start with.
    /// Make a missing target table from the source table, or from the query's columns
    #[arg(long, global = true, aliases = ["cr", "cre", "crea", "creat", "create", "create-"])]
    pub create_table: bool,

    /// debug, info, warn or error
    #[arg(long, global = true, aliases = ["l", "lo", "log"], default_value = "info", value_name = "LEVEL")]
    pub loglevel: String,

    /// The job id that the log shows
    #[arg(long, global = true, allow_hyphen_values = true, default_value_t = -1, value_name = "ID")]
    pub jobid: i64,

    /// Print version
    #[arg(short = 'V', long, global = true, aliases = ["v", "ve", "ver"], action = clap::ArgAction::Version)]
    version: (),

    /// Print a job template with this reader
    #[arg(short, long, global = true, aliases = ["r", "re"], requires = "writer", value_name = "NAME")]
    reader: Option<String>,

    /// Print a job template with this writer
    #[arg(short, long, global = true, alias = "w", requires = "reader", value_name = "NAME")]
    writer: Option<String>,

    /// JVM options; only their -D variables have an effect
    #[arg(
        short,
        long,
        global = true,
        allow_hyphen_values = true,
        value_name = "TEXT",
        help_heading = "Accepted for datax.py"
    )]
    jvm: Option<String>,

    /// Any mode runs on this machine
    #[arg(short, long, global = true, alias = "m", help_heading = "Accepted for datax.py")]
    mode: Option<String>,

    /// JVM debugging; has no effect
    #[arg(short, long, global = true, aliases = ["d", "de"], help_heading = "Accepted for datax.py")]
    debug: bool,

    #[command(flatten)]
    pub reliability: ReliabilityArgs,

    #[command(flatten)]
    pub outputs: Outputs,

    #[arg(skip)]
    pub variables: Variables,

    #[arg(skip)]
    pub original_hash: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job (the default)
    Run {
        /// The job file, or - for standard input
        job: Option<PathBuf>,
    },
    /// Copy a whole database, with its schema
    Copy(CopyArgs),
    /// Show a job's task groups, channels and tasks; writes nothing
    Plan {
        /// The job file, or - for standard input
        job: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Report every problem that can be found without writing
    Check {
        /// Job files, or - for standard input
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<PathBuf>,
        /// Connect to no server
        #[arg(long)]
        offline: bool,
    },
    /// Compare two databases, or a job's source and target, and repair rows that differ
    Verify(VerifyArgs),
    /// Show the phase, position and lag of a followed pair; writes nothing
    Status {
        #[command(flatten)]
        pair: Pair,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Once writes have stopped, finish a followed copy and prove it equal
    Cutover {
        #[command(flatten)]
        pair: Pair,
        /// How long to wait for the source's writes to stop
        #[arg(long, default_value = "30s", value_parser = super::duration::duration, value_name = "TIME")]
        timeout: std::time::Duration,
    },
    /// Run a job's task groups on several machines
    Cluster(ClusterArgs),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  datax-rs completions bash > ~/.local/share/bash-completion/completions/datax-rs"
    )]
    Completions { shell: clap_complete::Shell },
    #[command(skip)]
    Template { reader: String, writer: String },
}

#[derive(clap::Args)]
pub struct Pair {
    /// As for copy --follow
    #[arg(value_name = "SRC_URL")]
    pub source: String,
    /// As for copy --follow
    #[arg(value_name = "DST_URL")]
    pub target: String,
}

impl Command {
    /// A run logs to standard output, as DataX does; the other commands print their answer there.
    pub fn logs_to_stdout(&self, format: Format) -> bool {
        match self {
            Self::Verify(_) => format == Format::Json,
            Self::Copy(copy) => copy.will_write(),
            Self::Cluster(cluster) => !matches!(cluster.verb, Verb::Status | Verb::Manifest),
            other => matches!(other, Self::Run { .. }),
        }
    }
}

impl Args {
    /// With each command's help showing only the flags that apply to it.
    pub fn definition() -> clap::Command {
        super::help::hide_unused_flags(Self::command())
    }

    /// Exits with status 2 on bad usage.
    pub fn from_command_line() -> (Self, Command) {
        let mut definition = Self::definition();
        let matches = definition.try_get_matches_from_mut(std::env::args_os());
        let matches = matches.unwrap_or_else(|error| without_secrets(error).exit());
        let mut args = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let usage =
            |message: &str| -> ! { Self::command().error(ErrorKind::InvalidValue, message).exit() };
        if let Some(flag) = flag_with_url(&definition, &matches) {
            usage(&format!("a URL is out of place as the value of --{flag}; {URL_REMEDY}"));
        }
        args.variables = super::params::variables(args.jvm.as_deref(), args.params.as_deref())
            .unwrap_or_else(|cause| usage(&cause));
        let command = match (
            args.command.take(),
            args.job.take(),
            args.reader.take().zip(args.writer.take()),
        ) {
            (_, _, Some((reader, writer))) => Command::Template { reader, writer },
            (None | Some(Command::Run { job: None }), None, None) => usage("give a job file"),
            (None, job, None) => Command::Run { job },
            (Some(command), None, None) => command,
            (Some(_), Some(_), None) => usage("put the command before the job file"),
        };
        if let Command::Copy(copy) = &command {
            copy.refusal(&args.reliability).inspect(|reason| usage(reason));
        }
        if let Command::Verify(verify) = &command {
            verify.refusal().inspect(|reason| usage(reason));
            args.reliability.verify = true;
        }
        if let Command::Cluster(cluster) = &command {
            if let Some(reason) = cluster.refusal(&args.reliability, &args.outputs) {
                usage(reason);
            }
            args.original_hash.clone_from(&cluster.original_hash);
            args.reliability.cluster = Some((cluster.run_id.clone(), cluster.group()));
        }
        (args, command)
    }
}

/// Such a value would be repeated, password and all, in messages, reports and file names.
fn flag_with_url<'a>(command: &'a clap::Command, matches: &ArgMatches) -> Option<&'a str> {
    let has_url = |argument: &&clap::Arg| {
        let id = argument.get_id().as_str();
        let mut values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
        !URL_ARGUMENTS.contains(&id)
            && values.any(|value| is_connection_string(&value.to_string_lossy()))
    };
    command.get_arguments().filter(has_url).find_map(clap::Arg::get_long).or_else(|| {
        let (name, matches) = matches.subcommand()?;
        flag_with_url(command.find_subcommand(name)?, matches)
    })
}

/// A URL, or a variable that escaped its quotes, may hold a password, so no error repeats one.
fn without_secrets(error: clap::Error) -> clap::Error {
    let quoted = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => text.as_str(),
        _ => "",
    };
    let (argument, value) = (quoted(ContextKind::InvalidArg), quoted(ContextKind::InvalidValue));
    let words = [argument, value, quoted(ContextKind::InvalidSubcommand)];
    let is_variable = error.kind() == ErrorKind::UnknownArgument
        && (argument.starts_with("-D") || argument.contains('='));
    let is_url = |word: &&str| {
        word.contains("://") || word.contains('@') || !is_variable && is_connection_string(word)
    };
    let message = if words.iter().any(is_url) {
        &format!("a URL is out of place; {URL_REMEDY}")
    } else if is_variable {
        "unexpected argument; put all variables in one quoted -p \"-Da=1 -Db=2\""
    } else {
        return error;
    };
    Args::command().error(ErrorKind::UnknownArgument, message)
}
