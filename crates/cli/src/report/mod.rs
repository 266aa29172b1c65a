//! The reporter: a thread that turns a run's events into DataX's log lines.

mod dirty;
mod lines;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use datax_engine::data::{Formats, Side, Tallies};
use datax_engine::{Event, JobContainer};
use datax_job::Settings;
use tracing::{error, info, warn};

pub use lines::summary;

pub struct Reporter {
    settings: Settings,
    formats: Arc<Formats>,
    has_transformers: bool,
    tasks: usize,
    finished_tasks: usize,
    totals: Tallies,
    dirty_seen: HashMap<(usize, Side), u64>,
}

impl Reporter {
    pub fn new(container: &JobContainer, formats: &Arc<Formats>, tasks: usize) -> Self {
        Self {
            settings: container.settings().clone(),
            formats: Arc::clone(formats),
            has_transformers: container.has_transformers(),
            tasks,
            finished_tasks: 0,
            totals: Tallies::default(),
            dirty_seen: HashMap::new(),
        }
    }

    /// Logs events until the run drops its sender, then a last progress line.
    pub fn run(mut self, events: &Receiver<Event>) {
        let started = Instant::now();
        let (mut reported_at, mut reported) = (started, self.totals);
        loop {
            match events.recv_deadline(reported_at + self.settings.report_interval) {
                Ok(event) => self.log(event),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if reported_at.elapsed() >= self.settings.report_interval {
                self.log_progress(&reported, reported_at.elapsed().as_secs_f64());
                (reported_at, reported) = (Instant::now(), self.totals);
            }
        }
        self.log_progress(&Tallies::default(), started.elapsed().as_secs_f64().max(1.0));
    }

    fn log_progress(&self, earlier: &Tallies, seconds: f64) {
        let done = self.finished_tasks as f64 / self.tasks.max(1) as f64;
        let line = lines::progress(&self.totals, earlier, seconds, done, self.has_transformers);
        info!(target: "StandAloneJobContainerCommunicator", "{line}");
    }

    fn log(&mut self, event: Event) {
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
                for record in &dirty {
                    let seen = self.dirty_seen.entry((task, record.side)).or_default();
                    *seen += 1;
                    if self.settings.logged_dirty_records.is_none_or(|most| *seen <= most) {
                        error!(target: "StdoutPluginCollector", "脏数据: \n{}", dirty::to_json(record, &self.formats));
                    }
                }
            }
        }
    }
}
