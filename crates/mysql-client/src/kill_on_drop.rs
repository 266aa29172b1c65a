//! Dropping a connection does not stop its statement,
//! so one that is dropped while busy is killed from another connection.
//!
//! The thread is found by a named lock that it holds, not by its id: behind a load balancer, or
//! after a restart, the same id belongs to someone else.

use std::sync::LazyLock;

use datax_engine::Backoff;
use mysql_async::prelude::Queryable;

use crate::endpoint::Endpoint;
use crate::error::{DbError, DbResult, Fault, unless_refused};
use crate::{background, silence};

/// The name of a second lock, by which the thread with this id is known to serve this process.
pub fn process_lock_name(id: &str) -> String {
    static PROCESS: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    format!("CONCAT('datax-rs:{:016x}:', {id})", *PROCESS)
}

/// Kills the thread `id` if it still holds the lock. A proxy would take a plain `KILL id` for one of
/// its own sessions, but it passes an expression on. No thread has the id 0.
pub fn kill_statement(lock_name: &str, id: u64) -> String {
    format!("KILL IF(IS_USED_LOCK('{lock_name}') = {id}, {id}, 0)")
}

pub struct KillOnDrop {
    pub(crate) endpoint: Endpoint,
    lock_name: String,
    has_lock: bool,
    /// Whether the server may still be working for this connection.
    pub busy: bool,
}

impl KillOnDrop {
    pub fn new(endpoint: &Endpoint) -> Self {
        let lock_name = format!("datax-rs:{:032x}", fastrand::u128(..));
        Self { endpoint: endpoint.clone(), lock_name, has_lock: false, busy: false }
    }

    /// Run on the connection that is to be killed if dropped.
    pub fn lock_statement(&self) -> String {
        format!(
            "DO GET_LOCK('{}', 0), GET_LOCK({}, 0)",
            self.lock_name,
            process_lock_name("CONNECTION_ID()")
        )
    }

    /// Takes the outcome of [`Self::lock_statement`]. Some clusters forbid named locks, and their
    /// statements just cannot be killed.
    pub fn note_lock(&mut self, outcome: DbResult<()>) -> DbResult<()> {
        self.has_lock = unless_refused(outcome)?.is_some();
        Ok(())
    }

    /// Awaits one exchange with the server, for no longer than `socketTimeout`.
    pub async fn watch<T>(
        &mut self,
        exchange: impl Future<Output = Result<T, impl Into<DbError>>>,
    ) -> DbResult<T> {
        if std::mem::replace(&mut self.busy, true) {
            // The next answer could be the abandoned statement's.
            return Err(DbError::Connection("an earlier statement was cut short".to_owned()));
        }
        let result = self.within_timeout(exchange).await?.map_err(Into::into);
        self.busy = result.as_ref().is_err_and(|error| error.fault() == Fault::Connection);
        result
    }

    /// Awaits `wait` until the timeout, or until the server has shown that the connection is dead.
    pub async fn within_timeout<T>(&self, wait: impl Future<Output = T>) -> DbResult<T> {
        let (limit, mut wait) = (self.endpoint.options().socket_timeout, std::pin::pin!(wait));
        let patience = silence::PATIENCE.min(limit);
        if let Ok(answer) = tokio::time::timeout(patience, &mut wait).await {
            return Ok(answer);
        }
        let lock_name = self.has_lock.then_some(self.lock_name.as_str());
        let watching = Box::pin(silence::unless_dead(wait, &self.endpoint, lock_name));
        tokio::time::timeout(limit - patience, watching).await.map_err(|_| {
            DbError::Connection(format!("no answer within the socketTimeout of {limit:?}"))
        })?
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.busy && tokio::runtime::Handle::try_current().is_ok() {
            let lock_name = std::mem::take(&mut self.lock_name);
            background::spawn(kill_with_retries(self.endpoint.clone(), lock_name));
        }
    }
}

/// A thread whose connection broke unseen keeps its locks, so this goes on until the server answers.
async fn kill_with_retries(endpoint: Endpoint, lock_name: String) {
    let mut backoff = Backoff::new(std::time::Duration::MAX);
    while kill(&endpoint, &lock_name).await.is_err_and(|error| error.fault() == Fault::Connection) {
        backoff.pause().await;
    }
}

async fn kill(endpoint: &Endpoint, lock_name: &str) -> DbResult<()> {
    let mut conn = endpoint.connect_mysql_async().await?;
    let holder: Option<Option<u64>> =
        conn.query_first(format!("SELECT IS_USED_LOCK('{lock_name}')")).await?;
    if let Some(id) = holder.flatten() {
        conn.query_drop(kill_statement(lock_name, id)).await?;
    }
    Ok(conn.disconnect().await?)
}
