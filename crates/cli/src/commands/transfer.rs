//! Moves a prepared job's rows, with a reporter beside the run.

use std::sync::Arc;

use datax_engine::data::{Formats, Standing, Tallies};
use datax_engine::{Backoff, Error, ErrorKind, JobContainer, Result, Start};
use tokio_util::sync::CancellationToken;

use super::unless_stopped;
use crate::report::{DirtyFile, Reporter};

pub struct Transfer<'a> {
    pub formats: Arc<Formats>,
    pub dirty_file: Option<Arc<DirtyFile>>,
    pub stop: &'a CancellationToken,
}

impl Transfer<'_> {
    /// Whenever the target may have lost commits, goes back to what its ledger says.
    pub async fn move_rows(&self, container: &JobContainer, mut start: Start) -> Result<Tallies> {
        let (mut backoff, mut most_commits) =
            (Backoff::new(container.safeguards().retry_window), 0);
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
            start = unless_stopped(self.stop, container.rewind(doubt)).await?;
            let commits = start.standings.iter().map(|standing| standing.commits).sum();
            if commits > most_commits {
                most_commits = commits;
                backoff.renew();
            }
        }
    }

    async fn run(&self, container: &JobContainer, start: Start) -> Result<Tallies> {
        let (events, received) = crossbeam_channel::unbounded();
        let carried_over = Standing::totals(&start.standings);
        let reporter = Reporter::new(
            container,
            &self.formats,
            start.plan.tasks.len(),
            carried_over,
            self.dirty_file.clone(),
        );
        let halt = self.stop.child_token();
        let run = container.new_run(start, events, &halt);
        let reporting = move || reporter.run(&received).inspect_err(|_| halt.cancel());
        let reporter = std::thread::Builder::new().name("job-0".to_owned()).spawn(reporting);
        let reporter =
            reporter.map_err(|error| Error::fatal(error).at("cannot start the reporter"))?;

        container.run_all_groups(&run).await;
        let (outcome, standings) = (run.outcome(), run.standings());
        drop(run);
        let reported = tokio::task::spawn_blocking(move || reporter.join()).await;
        reported
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(Error::fatal("internal error in the reporter")))?;
        outcome?;
        unless_stopped(self.stop, container.confirm(&standings)).await?;
        Ok(Standing::totals(&standings))
    }
}
