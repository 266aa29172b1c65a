//! The `datax-rs` command.
//!
//! `args` parses the command line, and `commands` runs one command. A job file becomes containers
//! through `job_file`, `job` and the plugins in `registry`. What a run says of itself goes through
//! `report` to the `log`, the bars and the report files.

mod args;
mod commands;
mod job;
mod job_file;
mod job_id;
mod log;
mod memory;
mod registry;
mod report;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use args::Command;

const STOPPED_BY_SIGNAL: u8 = 143;
/// How long a server that does not answer may delay the exit.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
/// Many channels would otherwise each take a thread, with its stack and heap, to look up a host.
const BLOCKING_THREADS: usize = 8;

fn main() -> ExitCode {
    memory::limit_caches();
    let (args, command) = args::parse();
    log::start(
        &args.loglevel,
        args.outputs.log_format,
        command.logs_to_stdout(args.outputs.log_format),
        command.runs_job(),
    );
    let runtime = match tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => {
            tracing::error!(target: "Engine", "cannot start threads: {error}");
            return ExitCode::FAILURE;
        }
    };
    let status = runtime.block_on(async {
        let stop = CancellationToken::new();
        let must_restore_settings = matches!(&command, Command::Copy(copy) if copy.bulk);
        if let Err(error) = signals::cancel_on_signals(&stop, must_restore_settings) {
            tracing::warn!(target: "Engine", "A signal will end the process abruptly: {error}");
        }
        let outcome = commands::execute(&args, &command, &stop).await;
        let _ = tokio::time::timeout(KILL_TIMEOUT, datax_mysql_client::background::finish()).await;
        match (outcome, &command) {
            (Ok(()), _) => ExitCode::SUCCESS,
            _ if stop.is_cancelled() => ExitCode::from(STOPPED_BY_SIGNAL),
            (Err(error), Command::Cluster(cluster)) if error.is_retryable() => {
                cluster.passing_status.map_or(ExitCode::FAILURE, ExitCode::from)
            }
            _ => ExitCode::FAILURE,
        }
    });
    runtime.shutdown_background();
    status
}
