//! Shows that long work goes on.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_secs(5);

/// Calls `log` now and then until the `work` ends, and never for quick work.
pub async fn logged<T>(work: impl Future<Output = T>, log: impl Fn()) -> T {
    let logging = async {
        tokio::time::sleep(FIRST_PAUSE).await;
        loop {
            log();
            tokio::time::sleep(INTERVAL).await;
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = logging => never,
    }
}
