//! Growing pauses between the attempts at one operation.

use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use crate::error::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Backoff {
    window: Duration,
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    /// Allows attempts for `window`, counted from the first failure.
    pub fn new(window: Duration) -> Self {
        Self { window, first_failure: None, pause: FIRST_PAUSE }
    }

    /// Opens the window anew, as the work has moved on since the last failure.
    pub fn renew(&mut self) {
        *self = Self::new(self.window);
    }

    /// Waits before the next attempt, or returns false when the window has closed.
    pub async fn pause(&mut self) -> bool {
        let spent = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if spent >= self.window {
            return false;
        }
        // Jitter keeps two deadlocking writers from meeting again.
        let pause = self.pause.mul_f64(0.5 + fastrand::f64());
        tokio::time::sleep(pause.min(self.window - spent)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        true
    }

    /// Pauses after a transient error and logs the `next_step`. Fails with any other error, and
    /// once the window has closed.
    pub async fn retry(&mut self, error: Error, next_step: &str) -> Result<()> {
        if error.kind != ErrorKind::Transient {
            return Err(error);
        }
        if !self.pause().await {
            let place = format!("still failing after {:?} (see --retry-window)", self.window);
            return Err(Error::given_up(error).at(place));
        }
        warn!(target: "Channel", "{next_step}: {error}");
        Ok(())
    }
}

/// Repeats an operation that is safe to repeat, while it fails with transient errors.
pub async fn retrying<T, F: Future<Output = Result<T>>>(
    window: Duration,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let mut backoff = Backoff::new(window);
    loop {
        match attempt().await {
            Err(error) => backoff.retry(error, "Trying again").await?,
            done => return done,
        }
    }
}
