//! The steps around a prepared job's rows that a job, a copy and a cluster worker share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::observer::Observer;
use crate::api::{Counters, Ledger, LoadMonitor, LoadWatch, Plan, RunOptions, TaskProgress};
use crate::backoff::Backoff;
use crate::cancel::{unless_cancelled, with_grace};
use crate::container::JobContainer;
use crate::error::{Error, ErrorKind, Result};
use crate::run::Start;

/// How long a signal waits for the statement that ends a run's ledger.
const ENDING_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub observer: &'a dyn Observer,
    pub stop: &'a CancellationToken,
}

impl Transfer<'_> {
    /// Under `--max-threads-running`, waits until the servers are quiet, and goes on watching.
    pub async fn watch(
        &self,
        monitor: Option<&dyn LoadMonitor>,
        options: &RunOptions,
    ) -> Result<Option<LoadWatch>> {
        let Some((monitor, max)) = monitor.zip(options.max_threads_running) else {
            return Ok(None);
        };
        let watching = async {
            let watch = monitor.watch(max, &options.pause_signal).await?;
            self.observer.paused(options.pause_signal.released().await.unwrap_or_default());
            Ok(Some(watch))
        };
        unless_cancelled(self.stop, watching).await
    }

    /// Moves the rows, and rewinds to the ledger whenever the target may have lost commits.
    pub async fn move_rows(&self, container: &JobContainer, mut start: Start) -> Result<Counters> {
        let (mut backoff, mut max_commits) = (Backoff::new(container.run_options.retry_window), 0);
        loop {
            let doubt = match self.run(container, start).await {
                Err(error) if error.kind == ErrorKind::InDoubt && container.ledger().is_some() => {
                    error
                }
                outcome => return outcome,
            };
            if self.stop.is_cancelled() || !backoff.pause().await {
                return Err(doubt);
            }
            start = unless_cancelled(self.stop, container.rewind(doubt)).await?;
            let commits =
                start.progress_by_task.iter().map(|task_progress| task_progress.commits).sum();
            if commits > max_commits {
                max_commits = commits;
                backoff.renew();
            }
        }
    }

    /// Under `--verify`, compares the two sides of the `plan`.
    pub async fn verify(&self, container: &JobContainer, plan: &Plan) -> Result<()> {
        let Some(verifier) = &container.services.verifier else { return Ok(()) };
        let began = Instant::now();
        let verifying = verifier.verify(plan);
        let outcome = unless_cancelled(self.stop, verifying).await;
        self.observer.verified(&outcome, began.elapsed());
        outcome.map(drop).map_err(|error| error.at("--verify"))
    }

    /// Verifies a job file's rows, and says in a failure that its `dirty` records count as missing.
    pub(crate) async fn verify_before_post_sql(
        &self,
        container: &JobContainer,
        plan: &Plan,
        dirty: u64,
    ) -> Result<()> {
        self.verify(container, plan).await.map_err(|mut error| {
            error.message += "\nThe rows stay in the target, and postSql has not run.";
            if dirty > 0 {
                error.message += &format!(" The {dirty} dirty records count as missing.");
            }
            error
        })
    }

    /// A job whose ledger has ended must say that it is done, or it would be run again.
    pub async fn end_ledgers(
        &self,
        mut ledgers: impl Iterator<Item = Arc<dyn Ledger>>,
    ) -> Result<()> {
        let Some(first) = ledgers.next() else { return Ok(()) };
        let ended = with_grace(self.stop, ENDING_GRACE, first.end()).await;
        let ended = ended.unwrap_or_else(|| Err(Error::fatal("a signal came first")));
        ended.map_err(|error| {
            Error::fatal(format_args!(
                "every row is in the target and postSql has run, but the run may still be in the ledger: {error}"
            ))
        })?;
        for ledger in ledgers {
            let _ = self.stop.run_until_cancelled(ledger.end()).await;
        }
        Ok(())
    }

    async fn run(&self, container: &JobContainer, start: Start) -> Result<Counters> {
        let (events, received) = crossbeam_channel::unbounded();
        let (report, began) = (self.observer.begin_run(container, &start), Instant::now());
        let halt = self.stop.child_token();
        let run = container.new_run(start, events, &halt);
        let reporting = move || report(received).inspect_err(|_| halt.cancel());
        let reporter = std::thread::Builder::new().name("job-0".to_owned()).spawn(reporting);
        let reporter =
            reporter.map_err(|error| Error::fatal(error).at("cannot start the reporter"))?;

        let estimating = async {
            if let Some(delay) = self.observer.estimate_after(container) {
                tokio::time::sleep(delay).await;
                container.estimate(&run).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = container.run_all_groups(&run) => {}
            () = estimating => {}
        }
        let (outcome, progress_by_task) = (run.outcome(), run.progress_by_task());
        drop(run);
        let reported = tokio::task::spawn_blocking(move || reporter.join()).await;
        self.observer.end_run(container, began.elapsed());
        reported
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(Error::fatal("internal error in the reporter")))?;
        outcome?;
        unless_cancelled(self.stop, container.confirm(&progress_by_task)).await?;
        Ok(TaskProgress::totals(&progress_by_task))
    }
}
