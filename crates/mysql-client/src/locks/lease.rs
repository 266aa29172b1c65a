//! The connection that holds a run's named locks. It must speak every few seconds, or the server drops
//! it, so the locks of a frozen process or a dead machine free themselves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::connection::Connection;
use crate::endpoint::Endpoint;
use crate::error::DbResult;

pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// The silence after which the server drops the connection.
pub(super) const TERM: Duration = Duration::from_secs(5);
/// A lock that is still held after this long has a live owner.
pub const LOCK_WAIT: Duration = Duration::from_secs(7);

/// What each heartbeat asks the server.
pub type Question<T> = for<'a> fn(&'a mut Connection) -> BoxFuture<'a, DbResult<T>>;

pub struct Lease<T = ()> {
    conn: Arc<Mutex<Connection>>,
    /// When the last answered heartbeat was sent, and its answer. It closes once the lease is lost.
    renewal: watch::Receiver<(Instant, T)>,
    _heartbeat: AbortOnDropHandle<()>,
}

impl Lease {
    /// A connection on which to take locks, and then to [`keep`](Self::keep) them.
    pub async fn connect(endpoint: &Endpoint) -> DbResult<Connection> {
        let mut conn = Connection::connect_once(endpoint).await?;
        Self::limit_silence(&mut conn).await.map(|()| conn)
    }

    /// Has the server drop the connection, and so its locks, if this process freezes.
    pub async fn limit_silence(conn: &mut Connection) -> DbResult<()> {
        conn.run(&format!("SET wait_timeout = {}", TERM.as_secs())).await
    }
}

impl<T: Copy + Send + Sync + 'static> Lease<T> {
    pub async fn keep(mut conn: Connection, question: Question<T>) -> DbResult<Self> {
        let (renew, renewal) = watch::channel((Instant::now(), question(&mut conn).await?));
        let conn = Arc::new(Mutex::new(conn));
        let shared = Arc::clone(&conn);
        let heartbeat = tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let (mut conn, sent) = (shared.lock().await, Instant::now());
                let Ok(answer) = question(&mut conn).await else { return };
                renew.send_replace((sent, answer));
            }
        });
        Ok(Self { conn, renewal, _heartbeat: AbortOnDropHandle::new(heartbeat) })
    }

    /// The lease's connection, for taking or releasing further locks.
    pub async fn connection(&self) -> MutexGuard<'_, Connection> {
        self.conn.lock().await
    }

    /// The server's answer when the locks were last known to be held.
    pub fn last_answer(&self) -> T {
        self.renewal.borrow().1
    }

    /// Whether no other run can have had the locks. It does not ask the server.
    pub fn is_unbroken(&self) -> bool {
        self.renewal.has_changed().is_ok() && self.renewal.borrow().0.elapsed() < TERM
    }

    /// Asks the server whether this lease still has the lock of that name.
    pub async fn holds(&self, name: &str) -> bool {
        let query = format!("SELECT IS_USED_LOCK('{name}') IS NOT NULL");
        let asking = async { self.connection().await.row(&query).await };
        self.renewal.has_changed().is_ok()
            && matches!(tokio::time::timeout(TERM, asking).await, Ok(Ok(true)))
    }

    /// Returns once a heartbeat has failed.
    pub async fn lost(&self) {
        let mut renewal = self.renewal.clone();
        while renewal.changed().await.is_ok() {}
    }
}
