//! Growing pauses between the attempts at one operation.

use std::time::Duration;

use tokio::time::Instant;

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
}
