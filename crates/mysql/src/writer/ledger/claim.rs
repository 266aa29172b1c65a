//! The named lock that says that a run of the job is alive.
//!
//! Its connection must speak every few seconds, or the server drops it. So the lock of a frozen
//! process or a dead machine frees itself.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use datax_engine::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::Endpoint;
use crate::error::DbResult;
use crate::link::Link;

const HEARTBEAT: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(5);
/// A lock that is still held after this long has a live owner.
const CONTEST: Duration = Duration::from_secs(7);

pub struct Claim {
    /// When the lock was last known to be held; `None` once it has been lost.
    renewed: Arc<Mutex<Option<Instant>>>,
    _keeper: AbortOnDropHandle<()>,
}

impl Claim {
    pub async fn acquire(endpoint: &Endpoint, name: &str) -> Result<Self> {
        let link = lock(endpoint, name, CONTEST)
            .await
            .map_err(|error| Error::from(error).at(endpoint.place()))?;
        let link = link.ok_or_else(|| {
            Error::fatal(format_args!(
                "another run of this job is writing to {endpoint}; wait until it ends, or stop it"
            ))
        })?;
        let renewed = Arc::new(Mutex::new(Some(Instant::now())));
        let keeper =
            tokio::spawn(keep(link, endpoint.clone(), name.to_owned(), Arc::clone(&renewed)));
        Ok(Self { renewed, _keeper: AbortOnDropHandle::new(keeper) })
    }

    /// Whether no other run can have held the lock since it was acquired.
    pub fn is_unbroken(&self) -> bool {
        self.renewed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|at| at.elapsed() < LEASE)
    }
}

async fn lock(endpoint: &Endpoint, name: &str, wait: Duration) -> DbResult<Option<Link>> {
    let mut link = Link::connect_once(endpoint).await?;
    link.run(&format!("SET wait_timeout = {}", LEASE.as_secs())).await?;
    let locked: Option<bool> =
        link.row(&format!("SELECT GET_LOCK('{name}', {})", wait.as_secs())).await?;
    Ok((locked == Some(true)).then_some(link))
}

async fn keep(link: Link, endpoint: Endpoint, name: String, renewed: Arc<Mutex<Option<Instant>>>) {
    let mut link = Some(link);
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(held) = &mut link else {
            link = lock(&endpoint, &name, HEARTBEAT).await.ok().flatten();
            continue;
        };
        let sent = Instant::now();
        let is_held = matches!(tokio::time::timeout(LEASE, held.run("DO 0")).await, Ok(Ok(())));
        let mut renewed = renewed.lock().unwrap_or_else(PoisonError::into_inner);
        *renewed = renewed.and(is_held.then_some(sent));
        link.take_if(|_| !is_held);
    }
}
