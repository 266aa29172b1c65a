//! Takes what the engine says of a run to the journal, the log and the dirty file.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datax_engine::api::TaskProgress;
use datax_engine::{JobContainer, Observer, Reporting, Result, Start};

use super::bars::Bars;
use super::dirty_file::DirtyFile;
use super::journal::SharedJournal;
use super::outputs::Outputs;
use super::reporter::Reporter;

/// From this many tasks, the share of finished tasks is progress enough for a log.
const MANY_TASKS: usize = 1000;

pub struct Recorder<'a> {
    journal: &'a SharedJournal,
    outputs: &'a Outputs,
    dirty_path: Option<&'a Path>,
    dirty_file: OnceCell<Arc<DirtyFile>>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        journal: &'a SharedJournal,
        outputs: &'a Outputs,
        dirty_path: Option<&'a Path>,
    ) -> Self {
        Self { journal, outputs, dirty_path, dirty_file: OnceCell::new() }
    }
}

impl Observer for Recorder<'_> {
    fn begin_run(&self, container: &JobContainer, start: &Start) -> Reporting {
        self.journal.lock().begin_run(start);
        let reporter = Reporter {
            settings: container.settings.clone(),
            formats: Arc::clone(&container.formats),
            has_transformers: !container.transformers.is_empty(),
            has_bars: has_bars(container),
            journal: self.journal.clone(),
            outputs: self.outputs.clone(),
            dirty_file: self.dirty_file.get().cloned(),
        };
        let carried_over = TaskProgress::totals(&start.progress_by_task);
        Box::new(move |events| reporter.run(&events, carried_over))
    }

    fn end_run(&self, container: &JobContainer, took: Duration) {
        let mut journal = self.journal.lock();
        journal.end_run(took, container.writer.plugin.advice());
        journal.publishes_files = container.writer.plugin.publishes_files();
        journal.snapshots.extend(container.reader.plugin.snapshot_positions());
    }

    /// A log needs no estimate before its first progress line, so a short job never asks.
    fn estimate_after(&self, container: &JobContainer) -> Option<Duration> {
        if has_bars(container) {
            return Some(Duration::ZERO);
        }
        let tasks = self.journal.lock().present_tasks().len();
        (tasks < MANY_TASKS).then(|| container.settings.report_interval / 2)
    }

    fn checked(&self, continues: bool) -> Result<()> {
        if let (Some(path), None) = (self.dirty_path, self.dirty_file.get()) {
            let file = Arc::new(DirtyFile::open(path, continues)?);
            self.dirty_file.get_or_init(|| file);
        }
        Ok(())
    }

    fn begin_entry(&self, index: usize) {
        self.journal.lock().begin_entry(index);
    }

    fn skip_entry(&self, finished: &Start) {
        self.journal.lock().begin_run(finished);
    }

    fn paused(&self, time: Duration) {
        self.journal.lock().held_by_load += time;
    }

    fn verified(&self, outcome: &Result<String>, took: Duration) {
        let mut journal = self.journal.lock();
        journal.verifying += took;
        journal.verifications.push(outcome.clone().map_err(|error| error.message));
    }
}

fn has_bars(container: &JobContainer) -> bool {
    Bars::are_possible() && !container.writer.plugin.uses_stdout()
}
