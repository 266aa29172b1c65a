//! Holds a run's rows back while something outside the engine says that a server is too busy.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Debug, Clone, Default)]
pub struct PauseSignal(watch::Sender<bool>);

impl PauseSignal {
    pub fn set(&self, is_on: bool) {
        self.0.send_replace(is_on);
    }

    /// Waits while the signal is on, and returns how long that took; `None` if it was off.
    pub async fn released(&self) -> Option<Duration> {
        let started = self.0.borrow().then(Instant::now)?;
        let _ = self.0.subscribe().wait_for(|is_on| !is_on).await;
        Some(started.elapsed())
    }
}
