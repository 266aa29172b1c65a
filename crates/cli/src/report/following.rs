//! Takes a follower's progress to the log, the journal and the metrics file.

use std::cell::Cell;
use std::time::{Duration, Instant};

use datax_follow::Progress;
use tracing::{info, warn};

use super::journal::SharedJournal;
use super::outputs::Outputs;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const METRICS_INTERVAL: Duration = Duration::from_secs(1);

pub struct FollowReporter<'a> {
    journal: &'a SharedJournal,
    outputs: &'a Outputs,
    last_line: Cell<Option<Instant>>,
    last_metrics: Cell<Option<Instant>>,
}

impl<'a> FollowReporter<'a> {
    pub fn new(journal: &'a SharedJournal, outputs: &'a Outputs) -> Self {
        Self { journal, outputs, last_line: Cell::default(), last_metrics: Cell::default() }
    }

    pub fn show(&self, progress: &Progress) {
        let is_due = |last: &Cell<Option<Instant>>, interval| {
            let is_due = last.get().is_none_or(|at| at.elapsed() >= interval);
            last.set(is_due.then(Instant::now).or(last.get()));
            is_due
        };
        let mut journal = self.journal.lock();
        journal.following = Some(progress.clone());
        if progress.position.is_some() && is_due(&self.last_line, LINE_INTERVAL) {
            info!(target: "Follow", lag = progress.lag_seconds, rows = progress.rows, "{}", progress.line());
        }
        if is_due(&self.last_metrics, METRICS_INTERVAL)
            && let Err(error) = self.outputs.write_metrics(&journal)
        {
            warn!(target: "Engine", "{error}");
        }
    }
}
