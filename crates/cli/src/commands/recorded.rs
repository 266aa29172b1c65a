//! The frame of each command that moves rows: a journal, the ending, and the files that report it.

use std::path::Path;

use datax_engine::{ErrorKind, Result, Transfer};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::args::Args;
use crate::log;
use crate::report::{self, Recorder, SharedJournal};

/// `work` answers whether DataX's summary is due.
pub async fn recorded(
    job: Option<&Path>,
    args: &Args,
    stop: &CancellationToken,
    work: impl AsyncFnOnce(Transfer<'_>, &SharedJournal) -> Result<bool>,
) -> Result<()> {
    let journal = SharedJournal::new(job.map_or("copy".to_owned(), crate::job_file::display_name));
    let opened = args.outputs.check_paths(job, ("--dirty-file", args.dirty_file.as_deref()));
    let opened = opened.and_then(|()| args.outputs.write_all(&journal.lock()));
    let outcome = match &opened {
        Ok(()) => {
            let recorder = Recorder::new(&journal, &args.outputs, args.dirty_file.as_deref());
            work(Transfer { observer: &recorder, stop }, &journal).await
        }
        Err(error) => Err(error.clone()),
    };
    let mut journal = journal.lock();
    journal.outcome = Some(outcome.clone().map(drop));
    // The rows are where they are, so a report that fails now must not have the job run again.
    if opened.is_ok()
        && let Err(error) = args.outputs.write_all(&journal)
    {
        tracing::error!(target: "Engine", "{error}");
    }
    let ending = Some(report::ending(&journal)).filter(|text| !text.is_empty());
    let conclude = |text: &String| log::conclude(format_args!("\n{text}"));
    ending.iter().filter(|_| job.is_some() || outcome.is_err()).for_each(conclude);
    match &outcome {
        Ok(has_summary) => {
            if *has_summary {
                log::conclude(report::summary(
                    &journal.totals(),
                    journal.started_at,
                    Timestamp::now(),
                    journal.transfer,
                ));
            }
            ending.iter().filter(|_| job.is_none()).for_each(conclude);
        }
        Err(error) if error.kind == ErrorKind::Cancelled => {}
        Err(error) if job.is_some() => {
            log::conclude(format_args!("\n经DataX智能分析,该任务最可能的错误原因是:\n{error}"))
        }
        Err(error) => log::conclude(format_args!("\nThe copy failed: {error}")),
    }
    if outcome.is_err() && stop.is_cancelled() {
        log::conclude(
            "\nStopped by a signal. Committed rows, which the last progress line counts, stay in the target.",
        );
    }
    outcome.map(drop)
}
