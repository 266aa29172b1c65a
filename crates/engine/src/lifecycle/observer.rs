//! What a command tells whoever reports on it.

use std::time::Duration;

use crossbeam_channel::Receiver;

use crate::container::JobContainer;
use crate::error::Result;
use crate::events::Event;
use crate::run::Start;

/// Takes a run's events until they end, on a thread of its own. An error stops the run.
pub type Reporting = Box<dyn FnOnce(Receiver<Event>) -> Result<()> + Send>;

pub trait Observer {
    /// Rows are about to move, from `start`.
    fn begin_run(&self, container: &JobContainer, start: &Start) -> Reporting;

    /// Called once all events have been reported.
    fn end_run(&self, _container: &JobContainer, _took: Duration) {}

    /// How long a run goes on before its rows are estimated; `None` is never.
    fn estimate_after(&self, _container: &JobContainer) -> Option<Duration> {
        None
    }

    /// The checks have passed, and nothing has been changed yet. The run `continues` an earlier one.
    fn checked(&self, _continues: bool) -> Result<()> {
        Ok(())
    }

    /// The runs that follow are of this entry of `job.content`.
    fn begin_entry(&self, _index: usize) {}

    /// An earlier run has finished the entry.
    fn skip_entry(&self, _finished: &Start) {}

    /// The start was put off for a busy server.
    fn paused(&self, _time: Duration) {}

    fn verified(&self, _outcome: &Result<String>, _took: Duration) {}
}
