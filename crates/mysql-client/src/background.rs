//! Work on connections that their owners have let go, which the process finishes before it exits.

use std::sync::LazyLock;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

static TASKS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);
static ENDING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Waits until the statements of dropped connections are stopped, and spare connections closed.
pub async fn finish() {
    ENDING.cancel();
    TASKS.close();
    TASKS.wait().await;
}

pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    TASKS.spawn(work)
}

/// Returns once the process is about to exit.
pub(crate) async fn ending() {
    ENDING.cancelled().await
}
