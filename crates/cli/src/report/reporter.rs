//! The reporter: a thread that takes a run's events to the journal, and to DataX's log lines or
//! the bars.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use datax_engine::api::{Counters, DirtyRecord, Side};
use datax_engine::{DATAX_LINE, Event, Result};
use datax_job::Settings;
use datax_record::Formats;
use tracing::{error, info, warn};

use super::bars::{Bars, REDRAW};
use super::dirty_file::DirtyFile;
use super::journal::SharedJournal;
use super::outputs::Outputs;
use super::{dirty, lines};

pub struct Reporter {
    pub settings: Settings,
    pub formats: Arc<Formats>,
    pub has_transformers: bool,
    pub has_bars: bool,
    pub journal: SharedJournal,
    pub outputs: Outputs,
    pub dirty_file: Option<Arc<DirtyFile>>,
}

impl Reporter {
    /// Reports events until the run drops its sender, and then its last progress. `totals` are
    /// those that it carries over from an earlier run.
    pub fn run(self, events: &Receiver<Event>, mut totals: Counters) -> Result<()> {
        let (started, carried_over, mut dirty_seen) = (Instant::now(), totals, HashMap::new());
        let (mut reported_at, mut reported, mut drawn_at) = (started, totals, started);
        let bars = self.has_bars.then(|| Bars::show(self.journal.lock().present_tasks()));
        let draw = || bars.iter().for_each(|bars| bars.draw(self.journal.lock().present_tasks()));
        loop {
            match events
                .recv_deadline((reported_at + self.settings.report_interval).min(drawn_at + REDRAW))
            {
                Ok(event) => {
                    self.journal.lock().record(&event);
                    self.log(&event);
                    if let Event::Committed { totals: now, .. }
                    | Event::TaskRequeued { totals: now, .. } = event
                    {
                        totals = now;
                    }
                    if let Event::Committed { task, dirty, .. } | Event::Refused { task, dirty } =
                        event
                    {
                        self.log_dirty(task, &dirty, &mut dirty_seen)?;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if drawn_at.elapsed() >= REDRAW {
                draw();
                drawn_at = Instant::now();
            }
            if reported_at.elapsed() >= self.settings.report_interval {
                self.log_progress(&totals, &reported, reported_at.elapsed().as_secs_f64());
                // The run's end tries again, and says so if it fails.
                let _ = self.outputs.write_metrics(&self.journal.lock());
                (reported_at, reported) = (Instant::now(), totals);
            }
        }
        draw();
        self.log_progress(&totals, &carried_over, started.elapsed().as_secs_f64().max(1.0));
        Ok(())
    }

    fn log_progress(&self, totals: &Counters, earlier: &Counters, seconds: f64) {
        let done = super::progress::share_done(self.journal.lock().present_tasks());
        if self.has_bars {
        } else if self.journal.lock().is_copy {
            let line = lines::copy_progress(totals, earlier, seconds, done);
            info!(target: "Progress", read = totals.read, bytes = totals.read_bytes, dirty = totals.dirty, done, "{line}");
        } else {
            let line = lines::progress(totals, earlier, seconds, done, self.has_transformers);
            info!(target: "StandAloneJobContainerCommunicator", read = totals.read, bytes = totals.read_bytes, dirty = totals.dirty, done, "{line}");
        }
    }

    fn log(&self, event: &Event) {
        match *event {
            Event::TaskRequeued { group, task, ref error, .. } => {
                warn!(target: "TaskGroupContainer", group, task, "taskGroup[{group}] taskId[{task}] failed and will start again: {error}");
            }
            _ if self.has_bars => {}
            Event::GroupStarted { group, channels, tasks } => {
                info!(name: DATAX_LINE, target: "TaskGroupContainer", group, channels, tasks, "taskGroupId=[{group}] start [{channels}] channels for [{tasks}] tasks.");
            }
            Event::TaskStarted { group, channel, task, attempt } => {
                info!(name: DATAX_LINE, target: "TaskGroupContainer", group, channel, task, attempt, "taskGroup[{group}] taskId[{task}] attemptCount[{attempt}] is started");
            }
            Event::TaskFinished { group, task, took } => {
                info!(name: DATAX_LINE, target: "TaskGroupContainer", group, task, seconds = took.as_secs_f64(), "taskGroup[{group}] taskId[{task}] is successed, used[{}]ms", took.as_millis());
            }
            Event::GroupFinished { group } => {
                info!(name: DATAX_LINE, target: "TaskGroupContainer", group, "taskGroup[{group}] completed it's tasks.");
            }
            Event::Estimated { .. }
            | Event::Held { .. }
            | Event::Committed { .. }
            | Event::Refused { .. } => {}
        }
    }

    fn log_dirty(
        &self,
        task: usize,
        records: &[DirtyRecord],
        seen: &mut HashMap<(usize, Side), u64>,
    ) -> Result<()> {
        if let Some(file) = &self.dirty_file {
            file.add(task, records)?;
        }
        for record in records {
            let seen = seen.entry((task, record.side)).or_default();
            *seen += 1;
            if self.settings.logged_dirty_records.is_none_or(|max| *seen <= max) {
                let heading = if self.journal.lock().is_copy { "Dirty row" } else { "脏数据" };
                error!(target: "StdoutPluginCollector", task, "{heading}: \n{}", dirty::to_json(record, &self.formats));
            }
        }
        Ok(())
    }
}
