//! A far server's connections that nobody uses just now: closed ones, and logins made ahead. A login
//! takes four round trips, and a command's next step is about to want one.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mysql_async::Conn;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::background;
use crate::endpoint::Endpoint;

/// Short, so that a spare seldom outlives a failover, or holds a slot that somebody needs.
const LIFETIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Spares(Mutex<VecDeque<Spare>>);

struct Spare {
    is_compressed: bool,
    /// Dropping it has the task give the connection up.
    wanted: DropGuard,
    task: JoinHandle<Option<Conn>>,
}

impl Spares {
    /// Has the server end the session's transaction, locks and settings, as a disconnect would.
    pub(super) fn keep(&self, mut conn: Conn) {
        self.add(conn.opts().compression().is_some(), async move {
            conn.reset().await.ok()?.then_some(conn)
        });
    }

    /// Logs in until there are that many. A refusal is left for a real login to meet.
    pub(super) fn fill(&self, endpoint: &Endpoint, count: usize) {
        let held = self.spares().len();
        for _ in held..count {
            let endpoint = endpoint.without_database();
            self.add(
                endpoint.compresses(),
                async move { endpoint.connect_mysql_async().await.ok() },
            );
        }
    }

    fn add(&self, is_compressed: bool, ready: impl Future<Output = Option<Conn>> + Send + 'static) {
        let wanted = CancellationToken::new();
        let guard = wanted.clone().drop_guard();
        let task = background::spawn(async move {
            let conn = tokio::time::timeout(LIFETIME, ready).await.ok()??;
            tokio::select! {
                biased;
                () = background::ending() => {}
                () = wanted.cancelled() => return Some(conn),
                () = tokio::time::sleep(LIFETIME) => {}
            }
            let _ = conn.disconnect().await;
            None
        });
        self.spares().push_back(Spare { is_compressed, wanted: guard, task });
    }

    fn spares(&self) -> MutexGuard<'_, VecDeque<Spare>> {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spares.retain(|spare| !spare.task.is_finished());
        spares
    }

    /// The oldest that suits. Those before it are disconnected.
    pub(super) async fn take(&self, is_compressed: bool) -> Option<Conn> {
        self.first(|spare| spare.is_compressed == is_compressed).await
    }

    /// Frees their slots, for a login that cannot use them.
    pub(crate) async fn discard(&self) {
        self.first(|_| false).await;
    }

    async fn first(&self, suits: impl Fn(&Spare) -> bool) -> Option<Conn> {
        loop {
            let spare = self.spares().pop_front()?;
            let is_suitable = suits(&spare);
            drop(spare.wanted);
            match spare.task.await {
                Ok(Some(conn)) if is_suitable => return Some(conn),
                Ok(Some(conn)) => _ = conn.disconnect().await,
                _ => {}
            }
        }
    }
}
