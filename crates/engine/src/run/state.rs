//! The state that the task groups and channels of one run share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::Sender;
use datax_job::Settings;
use tokio_util::sync::CancellationToken;

use super::concurrency::{Admission, Concurrency};
use super::error_limit;
use super::huge_rows::HugeRows;
use super::throttle::Throttle;
use crate::api::{
    BatchLimits, Counters, DirtyRecord, Plan, Reader, Recovery, RunOptions, Task, TaskGroup,
    TaskProgress, Writer,
};
use crate::backoff::Backoff;
use crate::error::{Error, ErrorKind, Result};
use crate::events::{Event, WaitReason};
use crate::transformer::Transformers;

/// What a run starts from.
pub struct Start {
    pub plan: Plan,
    /// What each task has committed so far.
    pub progress_by_task: Vec<TaskProgress>,
    /// The whole job's channels: more than the plan's, where other workers have some.
    pub job_channels: usize,
}

pub struct Run {
    pub(super) plan: Plan,
    pub(super) settings: Settings,
    pub(super) run_options: RunOptions,
    pub(super) transformers: Arc<Transformers>,
    pub(super) batch_limits: BatchLimits,
    concurrency: Concurrency,
    pub(super) supports_fail_over: bool,
    pub(super) huge_rows: HugeRows,
    pub(super) job_throttle: Throttle,
    events: Sender<Event>,
    pub(super) cancel: CancellationToken,
    progress: Mutex<Progress>,
}

struct Progress {
    totals: Counters,
    progress_by_task: Vec<TaskProgress>,
    first_failure: Option<Error>,
}

impl Run {
    pub(crate) fn new(
        Start { plan, progress_by_task, job_channels }: Start,
        settings: &Settings,
        run_options: &RunOptions,
        transformers: &Arc<Transformers>,
        (reader, writer): (&dyn Reader, &dyn Writer),
        events: Sender<Event>,
        stop: &CancellationToken,
    ) -> Self {
        let totals = TaskProgress::totals(&progress_by_task);
        let job_rate = settings.job_rate.share(plan.channels(), job_channels);
        let added_bytes = transformers.added_bytes();
        let concurrency = Concurrency::new(&plan, reader.row_bytes() + added_bytes);
        if let Some(limit) = concurrency.limit() {
            tracing::info!(
                target: "JobContainer",
                "At most [{limit}] channels run at a time, to bound memory and connections."
            );
        }
        let run = Self {
            plan,
            settings: settings.clone(),
            run_options: run_options.clone(),
            transformers: Arc::clone(transformers),
            batch_limits: concurrency.fit(writer.batch_limits(), added_bytes),
            concurrency,
            supports_fail_over: writer.supports_fail_over(),
            huge_rows: HugeRows::new(),
            job_throttle: Throttle::new(job_rate),
            events,
            cancel: stop.child_token(),
            progress: Mutex::new(Progress { totals, progress_by_task, first_failure: None }),
        };
        if let Err(error) = error_limit::check_so_far(settings.error_limit, &totals) {
            run.fail(error.at("the run being continued"));
        }
        run
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Waits until the group may run; `None` if the run ends first.
    pub(crate) async fn admit(&self, group: &TaskGroup, extra: usize) -> Option<Admission<'_>> {
        self.cancel.run_until_cancelled(self.concurrency.admit(group, extra)).await
    }

    /// The totals of what was committed, whether or not the run has failed.
    pub(super) fn totals(&self) -> Counters {
        self.progress().totals
    }

    pub fn progress_by_task(&self) -> Vec<TaskProgress> {
        self.progress().progress_by_task.clone()
    }

    /// The failure that stopped the run, if any.
    pub fn outcome(&self) -> Result<()> {
        match &self.progress().first_failure {
            Some(error) => Err(error.clone()),
            None if self.cancel.is_cancelled() => Err(Error::cancelled()),
            None => Ok(()),
        }
    }

    pub(super) fn task_progress(&self, task: usize) -> TaskProgress {
        self.progress().progress_by_task[task].clone()
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff::new(self.run_options.retry_window)
    }

    /// A ledger can record a task without positions only as untouched or complete.
    pub(super) fn is_one_transaction(&self, task: &Task) -> bool {
        self.run_options.resume && task.reader.recovery != Recovery::FromPosition
    }

    pub(super) async fn wait_while_paused(&self) -> Result<()> {
        if let Some(time) = self.run_options.pause_signal.released().await {
            self.report(Event::Held { by: WaitReason::PauseSignal, time });
        }
        Ok(())
    }

    pub(crate) fn report(&self, event: Event) {
        // A reporter that has gone away must not stop the rows.
        let _ = self.events.send(event);
    }

    pub(super) fn fail(&self, error: Error) {
        if error.kind != ErrorKind::Cancelled {
            self.progress().first_failure.get_or_insert(error);
        }
        self.cancel.cancel();
    }

    pub(super) fn count_commit(
        &self,
        task: usize,
        task_progress: TaskProgress,
        dirty: Vec<DirtyRecord>,
    ) {
        let mut progress = self.progress();
        let own = task_progress.counters;
        progress.totals += own;
        let earlier = std::mem::replace(&mut progress.progress_by_task[task], task_progress);
        progress.totals -= earlier.counters;
        let totals = progress.totals;
        // The event is sent under the lock, so that the reporter never sees totals go back.
        self.report(Event::Committed { task, own, dirty, totals });
        drop(progress);
        if let Err(error) = error_limit::check_so_far(self.settings.error_limit, &totals) {
            self.fail(error);
        }
    }

    /// With a ledger the task goes on from its last commit, and otherwise from its first row.
    pub(super) fn restart_task(&self, group: usize, task: usize, error: Error) {
        let mut progress = self.progress();
        if !self.run_options.resume {
            let counted = std::mem::take(&mut progress.progress_by_task[task]);
            progress.totals -= counted.counters;
        }
        let own = progress.progress_by_task[task].counters;
        self.report(Event::TaskRequeued { group, task, error, own, totals: progress.totals });
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
