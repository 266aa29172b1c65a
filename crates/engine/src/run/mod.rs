//! A job in motion: the state that its task groups and channels share.

mod channel;
mod crew;
mod delivery;
pub(crate) mod error_limit;
mod group;
mod queue;
mod sender;
mod throttle;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::Sender;
use datax_job::Settings;
use tokio_util::sync::CancellationToken;

pub(crate) use channel::Channel;
pub(crate) use group::run_group;
pub use sender::RecordSender;
use throttle::Throttle;

use crate::data::{DirtyRecord, Tallies};
use crate::plan::Plan;
use crate::plugin::{BatchLimits, Writer};
use crate::{Error, ErrorKind, Event, Result, Transformers};

pub struct Run {
    plan: Plan,
    settings: Settings,
    transformers: Arc<Transformers>,
    batch_limits: BatchLimits,
    can_repeat_task: bool,
    job_throttle: Throttle,
    events: Sender<Event>,
    cancel: CancellationToken,
    progress: Mutex<Progress>,
}

struct Progress {
    totals: Tallies,
    by_task: Vec<Tallies>,
    first_failure: Option<Error>,
}

impl Run {
    pub(crate) fn new(
        plan: Plan,
        settings: &Settings,
        transformers: &Arc<Transformers>,
        writer: &dyn Writer,
        events: Sender<Event>,
        stop: &CancellationToken,
    ) -> Self {
        let by_task = vec![Tallies::default(); plan.tasks.len()];
        Self {
            plan,
            settings: settings.clone(),
            transformers: Arc::clone(transformers),
            batch_limits: writer.batch_limits(),
            can_repeat_task: writer.can_repeat_task(),
            job_throttle: Throttle::new(settings.job_rate),
            events,
            cancel: stop.child_token(),
            progress: Mutex::new(Progress {
                totals: Tallies::default(),
                by_task,
                first_failure: None,
            }),
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The totals of what was committed, or the failure that stopped the run.
    pub fn outcome(&self) -> Result<Tallies> {
        let progress = self.progress();
        match &progress.first_failure {
            Some(error) => Err(error.clone()),
            None if self.cancel.is_cancelled() => Err(Error::cancelled()),
            None => Ok(progress.totals),
        }
    }

    fn report(&self, event: Event) {
        // A reporter that has gone away must not stop the rows.
        let _ = self.events.send(event);
    }

    fn fail(&self, error: Error) {
        if error.kind != ErrorKind::Cancelled {
            self.progress().first_failure.get_or_insert(error);
        }
        self.cancel.cancel();
    }

    fn count_commit(&self, task: usize, tallies: Tallies, dirty: Vec<DirtyRecord>) {
        let mut progress = self.progress();
        progress.by_task[task] += tallies;
        progress.totals += tallies;
        let totals = progress.totals;
        // Sent under the lock, so that the reporter never sees totals go back.
        self.report(Event::Committed { task, dirty, totals });
        drop(progress);
        if let Err(error) = error_limit::check_so_far(self.settings.error_limit, &totals) {
            self.fail(error);
        }
    }

    fn uncount_task(&self, group: usize, task: usize, error: Error) {
        let mut progress = self.progress();
        let counted = std::mem::take(&mut progress.by_task[task]);
        progress.totals -= counted;
        self.report(Event::TaskRequeued { group, task, error, totals: progress.totals });
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drops `work` as soon as `cancel` fires.
async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Error::cancelled()),
        result = work => result,
    }
}
