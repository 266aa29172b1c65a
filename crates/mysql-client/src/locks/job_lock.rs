//! The named lock that says that a run of the job is alive.
//!
//! Its connection must speak every few seconds, or the server drops it. So the lock of a frozen
//! process or a dead machine frees itself.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use datax_engine::{Cause, Error, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::connection::Connection;
use crate::endpoint::Endpoint;
use crate::error::DbResult;

pub const HEARTBEAT: Duration = Duration::from_secs(1);
pub const LEASE: Duration = Duration::from_secs(5);
/// A lock that is still held after this long has a live owner.
pub const LOCK_WAIT: Duration = Duration::from_secs(7);

pub struct JobLock {
    /// When the lock was last known to be held; `None` once it has been lost.
    renewed: Arc<Mutex<Option<Instant>>>,
    _keeper: AbortOnDropHandle<()>,
}

impl JobLock {
    pub async fn acquire(endpoint: &Endpoint, name: &str) -> Result<Self> {
        Self::try_acquire(endpoint, name, LOCK_WAIT).await?.ok_or_else(|| {
            Error::fatal(format_args!(
                "another run of this job is writing to {endpoint}; wait until it ends, or stop it"
            ))
            .caused_by(Cause::TargetBusy)
        })
    }

    /// `None` if the lock is still held after `wait`.
    pub async fn try_acquire(
        endpoint: &Endpoint,
        name: &str,
        wait: Duration,
    ) -> Result<Option<Self>> {
        let conn = lock(endpoint, name, wait).await;
        let conn = conn.map_err(|error| Error::from(error).at(endpoint.place()))?;
        Ok(conn.map(|conn| Self::keeping(Some(conn), endpoint, name)))
    }

    /// Holds the lock now if it is free, and otherwise as soon as it is.
    pub async fn when_free(endpoint: &Endpoint, name: &str) -> Result<Self> {
        let held = Self::try_acquire(endpoint, name, Duration::ZERO).await?;
        Ok(held.unwrap_or_else(|| Self::keeping(None, endpoint, name)))
    }

    fn keeping(conn: Option<Connection>, endpoint: &Endpoint, name: &str) -> Self {
        let renewed = Arc::new(Mutex::new(conn.is_some().then(Instant::now)));
        let keeper =
            tokio::spawn(keep(conn, endpoint.clone(), name.to_owned(), Arc::clone(&renewed)));
        Self { renewed, _keeper: AbortOnDropHandle::new(keeper) }
    }

    /// Whether no other run can have held the lock since it was acquired.
    pub fn is_unbroken(&self) -> bool {
        self.renewed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|at| at.elapsed() < LEASE)
    }
}

/// Has the server drop the connection, and so its locks, if this process freezes.
pub async fn lease(conn: &mut Connection) -> DbResult<()> {
    conn.run(&format!("SET wait_timeout = {}", LEASE.as_secs())).await
}

async fn lock(endpoint: &Endpoint, name: &str, wait: Duration) -> DbResult<Option<Connection>> {
    let mut conn = Connection::connect_once(endpoint).await?;
    lease(&mut conn).await?;
    let locked: Option<bool> =
        conn.row(&format!("SELECT GET_LOCK('{name}', {})", wait.as_secs())).await?;
    Ok((locked == Some(true)).then_some(conn))
}

async fn keep(
    mut conn: Option<Connection>,
    endpoint: Endpoint,
    name: String,
    renewed: Arc<Mutex<Option<Instant>>>,
) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(held) = &mut conn else {
            conn = lock(&endpoint, &name, HEARTBEAT).await.ok().flatten();
            continue;
        };
        let sent = Instant::now();
        let is_held = matches!(tokio::time::timeout(LEASE, held.run("DO 0")).await, Ok(Ok(())));
        let mut renewed = renewed.lock().unwrap_or_else(PoisonError::into_inner);
        *renewed = renewed.and(is_held.then_some(sent));
        conn.take_if(|_| !is_held);
    }
}
