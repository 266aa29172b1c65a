//! The steps around a prepared job's rows that `run`, `copy` and `cluster` share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_engine::data::{Counters, Formats, TaskProgress};
use datax_engine::plan::Plan;
use datax_engine::{
    Backoff, Error, ErrorKind, JobContainer, Ledger, PauseSignal, Result, Start, unless_cancelled,
    with_grace,
};
use datax_mysql::{LoadWatch, OtherRows, Servers, Verifier};
use tokio_util::sync::CancellationToken;

use crate::args::Args;
use crate::report::{Bars, DirtyFile, Reporter, SharedJournal};

/// How long a signal waits for the statement that ends a run's ledger.
const ENDING_GRACE: Duration = Duration::from_secs(2);

pub struct Transfer<'a> {
    pub args: &'a Args,
    pub journal: &'a SharedJournal,
    pub stop: &'a CancellationToken,
    pub formats: Arc<Formats>,
    dirty_file: Option<Arc<DirtyFile>>,
}

impl<'a> Transfer<'a> {
    pub fn new(args: &'a Args, journal: &'a SharedJournal, stop: &'a CancellationToken) -> Self {
        Self { args, journal, stop, formats: Arc::default(), dirty_file: None }
    }

    /// A run that `continues` another adds to its file.
    pub fn open_dirty_file(&mut self, continues: bool) -> Result<()> {
        if let (Some(path), None) = (&self.args.reliability.dirty_file, &self.dirty_file) {
            self.dirty_file = Some(Arc::new(DirtyFile::open(path, continues)?));
        }
        Ok(())
    }

    /// Under `--max-threads-running`, waits until the servers are quiet, and goes on watching.
    pub async fn watch(
        &self,
        servers: &Servers,
        pause_signal: &PauseSignal,
    ) -> Result<Option<LoadWatch>> {
        let Some(max) = self.args.reliability.max_threads_running else { return Ok(None) };
        let watching = async {
            let watch = servers.watch(max, pause_signal).await?;
            let pause = pause_signal.released().await;
            self.journal.lock().held_by_load += pause.unwrap_or_default();
            Ok(Some(watch))
        };
        unless_cancelled(self.stop, watching).await
    }

    /// Whenever the target may have lost commits, goes back to what its ledger says.
    pub async fn move_rows(&self, container: &JobContainer, mut start: Start) -> Result<Counters> {
        let (mut backoff, mut max_commits) =
            (Backoff::new(container.run_options().retry_window), 0);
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

    pub async fn verify(&self, verifier: Verifier, plan: &Plan) -> Result<String> {
        let verification =
            unless_cancelled(self.stop, verifier.verify(plan, OtherRows::ExtraIfTargetBeganEmpty))
                .await;
        self.journal.lock().verifications.push(verification.clone().map_err(|error| error.message));
        verification.map_err(|error| error.at("--verify"))
    }

    /// `verify` for a job file, which had `dirty` records.
    pub async fn verify_before_post_sql(
        &self,
        verifier: Verifier,
        plan: &Plan,
        dirty: u64,
    ) -> Result<()> {
        self.verify(verifier, plan).await.map(drop).map_err(|mut error| {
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
        let (carried_over, began) = (TaskProgress::totals(&start.progress_by_task), Instant::now());
        self.journal.lock().begin_run(&start);
        // streamwriter's rows share the terminal.
        let has_bars = Bars::are_possible() && container.writer_name() != "streamwriter";
        let reporter = Reporter {
            settings: container.settings().clone(),
            formats: Arc::clone(&self.formats),
            has_transformers: container.has_transformers(),
            has_bars,
            journal: self.journal.clone(),
            outputs: self.args.outputs.clone(),
            dirty_file: self.dirty_file.clone(),
        };
        let halt = self.stop.child_token();
        let run = container.new_run(start, events, &halt);
        let reporting =
            move || reporter.run(&received, carried_over).inspect_err(|_| halt.cancel());
        let reporter = std::thread::Builder::new().name("job-0".to_owned()).spawn(reporting);
        let reporter =
            reporter.map_err(|error| Error::fatal(error).at("cannot start the reporter"))?;

        let estimating = async {
            if has_bars {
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
        self.journal.lock().end_run(began.elapsed(), container.writers_advice());
        reported
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(Error::fatal("internal error in the reporter")))?;
        outcome?;
        unless_cancelled(self.stop, container.confirm(&progress_by_task)).await?;
        Ok(TaskProgress::totals(&progress_by_task))
    }
}

/// For an error after a run has been recorded in its ledger.
pub fn with_resume_advice(mut error: Error, container: &JobContainer) -> Error {
    if container.ledger().is_some() {
        error.message += "\n--resume continues this run without copying its rows again, and --restart starts over.";
    }
    error
}
