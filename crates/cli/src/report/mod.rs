//! The reporter: a thread that turns a run's events into DataX's log lines.

mod dirty;
mod dirty_file;
mod lines;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use datax_engine::data::{DirtyRecord, Formats, Side, Tallies};
use datax_engine::{Event, JobContainer, Result};
use datax_job::Settings;
use tracing::{error, info, warn};

pub use dirty_file::DirtyFile;
pub use lines::summary;

pub struct Reporter {
    settings: Settings,
    formats: Arc<Formats>,
    has_transformers: bool,
    tasks: usize,
    finished_tasks: usize,
    totals: Tallies,
    dirty_seen: HashMap<(usize, Side), u64>,
    dirty_file: Option<Arc<DirtyFile>>,
}

impl Reporter {
    /// `totals` are those that the run carries over from an earlier one.
    pub fn new(
        container: &JobContainer,
        formats: &Arc<Formats>,
        tasks: usize,
        totals: Tallies,
        dirty_file: Option<Arc<DirtyFile>>,
    ) -> Self {
        Self {
            settings: container.settings().clone(),
            formats: Arc::clone(formats),
            has_transformers: container.has_transformers(),
            tasks,
            finished_tasks: 0,
            totals,
            dirty_seen: HashMap::new(),
            dirty_file,
        }
    }

    /// Logs events until the run drops its sender, then a last progress line.
    pub fn run(mut self, events: &Receiver<Event>) -> Result<()> {
        let (started, carried_over) = (Instant::now(), self.totals);
        let (mut reported_at, mut reported) = (started, self.totals);
        loop {
            match events.recv_deadline(reported_at + self.settings.report_interval) {
                Ok(event) => self.log(event)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if reported_at.elapsed() >= self.settings.report_interval {
                self.log_progress(&reported, reported_at.elapsed().as_secs_f64());
                (reported_at, reported) = (Instant::now(), self.totals);
            }
        }
        self.log_progress(&carried_over, started.elapsed().as_secs_f64().max(1.0));
        Ok(())
    }

    fn log_progress(&self, earlier: &Tallies, seconds: f64) {
        let done = self.finished_tasks as f64 / self.tasks.max(1) as f64;
        let line = lines::progress(&self.totals, earlier, seconds, done, self.has_transformers);
        info!(target: "StandAloneJobContainerCommunicator", "{line}");
    }

    fn log(&mut self, event: Event) -> Result<()> {
        match event {
            Event::GroupStarted { group, channels, tasks } => {
                info!(target: "TaskGroupContainer", "taskGroupId=[{group}] start [{channels}] channels for [{tasks}] tasks.");
            }
            Event::TaskStarted { group, task, attempt } => {
                info!(target: "TaskGroupContainer", "taskGroup[{group}] taskId[{task}] attemptCount[{attempt}] is started");
            }
            Event::TaskRequeued { group, task, error, totals } => {
                self.totals = totals;
                warn!(target: "TaskGroupContainer", "taskGroup[{group}] taskId[{task}] failed and will start again: {error}");
            }
            Event::TaskFinished { group, task, took } => {
                self.finished_tasks += 1;
                info!(target: "TaskGroupContainer", "taskGroup[{group}] taskId[{task}] is successed, used[{}]ms", took.as_millis());
            }
            Event::GroupFinished { group } => {
                info!(target: "TaskGroupContainer", "taskGroup[{group}] completed it's tasks.");
            }
            Event::Committed { task, dirty, totals } => {
                self.totals = totals;
                self.log_dirty(task, &dirty)?;
            }
            Event::Refused { task, dirty } => self.log_dirty(task, &dirty)?,
        }
        Ok(())
    }

    fn log_dirty(&mut self, task: usize, records: &[DirtyRecord]) -> Result<()> {
        if let Some(file) = &self.dirty_file {
            file.add(task, records)?;
        }
        for record in records {
            let seen = self.dirty_seen.entry((task, record.side)).or_default();
            *seen += 1;
            if self.settings.logged_dirty_records.is_none_or(|most| *seen <= most) {
                error!(target: "StdoutPluginCollector", "脏数据: \n{}", dirty::to_json(record, &self.formats));
            }
        }
        Ok(())
    }
}
