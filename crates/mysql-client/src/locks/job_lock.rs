//! The named lock that says that a run of the job is alive.

use std::sync::Arc;
use std::time::Duration;

use datax_engine::{Cause, Error, Result};
use tokio_util::task::AbortOnDropHandle;

use super::lease::{HEARTBEAT, LOCK_WAIT, Lease, TERM};
use crate::connection::Connection;
use crate::endpoint::Endpoint;
use crate::error::{DbError, DbResult};

/// A lock that is lost is taken again as soon as it is free.
pub struct JobLock {
    /// `None` if the lock was not free at first.
    first_lease: Option<Arc<Lease>>,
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
        let lease = lock(endpoint, name, wait).await;
        let lease = lease.map_err(|error| Error::from(error).at(endpoint.place()))?;
        Ok(lease.map(|lease| Self::keeping(Some(lease), endpoint, name)))
    }

    /// Holds the lock now if it is free, and otherwise as soon as it is.
    pub async fn when_free(endpoint: &Endpoint, name: &str) -> Result<Self> {
        let held = Self::try_acquire(endpoint, name, Duration::ZERO).await?;
        Ok(held.unwrap_or_else(|| Self::keeping(None, endpoint, name)))
    }

    fn keeping(first_lease: Option<Arc<Lease>>, endpoint: &Endpoint, name: &str) -> Self {
        let (mut lease, endpoint, name) = (first_lease.clone(), endpoint.clone(), name.to_owned());
        let keeper = tokio::spawn(async move {
            loop {
                if let Some(held) = lease {
                    held.lost().await;
                }
                tokio::time::sleep(HEARTBEAT).await;
                lease = lock(&endpoint, &name, HEARTBEAT).await.ok().flatten();
            }
        });
        Self { first_lease, _keeper: AbortOnDropHandle::new(keeper) }
    }

    /// Whether no other run can have held the lock since it was acquired.
    pub fn is_unbroken(&self) -> bool {
        self.first_lease.as_ref().is_some_and(|lease| lease.is_unbroken())
    }
}

async fn lock(endpoint: &Endpoint, name: &str, wait: Duration) -> DbResult<Option<Arc<Lease>>> {
    let mut conn = Lease::connect(endpoint).await?;
    match conn.row(&format!("SELECT GET_LOCK('{name}', {})", wait.as_secs())).await? {
        Some(true) => Ok(Some(Arc::new(Lease::keep(conn, |conn| Box::pin(ping(conn))).await?))),
        _ => Ok(None),
    }
}

/// A connection that is silent for the whole term has lost the lock, which can then be taken again.
async fn ping(conn: &mut Connection) -> DbResult<()> {
    tokio::time::timeout(TERM, conn.run("DO 0")).await.unwrap_or(Err(DbError::JobLockLost))
}
