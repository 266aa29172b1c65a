//! This process's hold on a job's ledger.

use std::ops::Range;
use std::sync::{MutexGuard, PoisonError};

use datax_engine::{Result, retrying};

use super::book::{Book, Epochs};
use super::cluster::Layout;
use super::{MysqlLedger, Progress};
use crate::error::{DbError, DbResult};
use crate::link::Link;
use crate::locks::claim::Claim;
use crate::locks::seat;

#[derive(Default)]
pub struct Tenure {
    pub claim: Option<Claim>,
    pub epoch: i64,
    /// Until the run has rows, only the claim keeps other runs out.
    pub is_recorded: bool,
    /// The last seat given.
    pub seats_given: usize,
    /// Of the cluster run that this process works on or finishes.
    pub layout: Option<Layout>,
    /// What the receipt is to say once this process has finished that run.
    pub ending: Option<Progress>,
}

impl MysqlLedger {
    pub(super) fn tenure(&self) -> MutexGuard<'_, Tenure> {
        self.tenure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn epoch(&self) -> i64 {
        self.tenure().epoch
    }

    /// Those that the rows of this process's run can have.
    pub(super) fn epochs(&self) -> Epochs {
        let tenure = self.tenure();
        tenure.layout.as_ref().map_or(tenure.epoch..=tenure.epoch, Layout::epochs)
    }

    /// Holds the job's claim, under a new epoch.
    pub(super) async fn stake_claim(&self) -> Result<()> {
        let Tenure { claim, is_recorded, .. } = std::mem::take(&mut *self.tenure());
        // To prepare a cluster run, this process has waited its turn for the claim.
        let reserved = claim.filter(|_| self.safeguards.cluster.is_some());
        let (first, name) = (self.first_endpoint()?, seat::claim_name(&self.safeguards.job_id));
        // At the start, a server that cannot be reached is no passing fault.
        if !is_recorded {
            Link::connect(first).await?.close().await;
        }
        let claim = match reserved {
            Some(claim) => claim,
            None => retrying(self.safeguards.retry_window, || Claim::acquire(first, &name)).await?,
        };
        *self.tenure() =
            Tenure { claim: Some(claim), epoch: fastrand::i64(1..1 << 62), ..Tenure::default() };
        Ok(())
    }

    /// Fails if another run may have begun unseen.
    pub fn check_claim(&self) -> DbResult<()> {
        let tenure = self.tenure();
        // A cluster run's own row does not say who prepares or finishes it.
        let is_fenced = tenure.is_recorded && self.safeguards.cluster.is_none();
        if is_fenced || tenure.claim.as_ref().is_some_and(Claim::is_unbroken) {
            return Ok(());
        }
        Err(DbError::ClaimLost)
    }

    /// As `at`, for a change that only the claim allows. For a cluster run its connection has the
    /// hook's seat, so whoever gets the claim next ends it first.
    pub(super) async fn fenced<'a, T, F>(
        &'a self,
        endpoint: usize,
        work: impl Fn(&'a Book, Link) -> F,
    ) -> Result<T>
    where
        F: Future<Output = DbResult<(T, Link)>>,
    {
        let work = &work;
        let seated = |book, mut link| async move {
            if self.safeguards.cluster.is_some() {
                self.seat_hook(&mut link).await?;
            }
            work(book, link).await
        };
        self.at(endpoint, seated).await
    }

    /// Ends the connections in these seats. A cluster run's process that has lost the claim ends none.
    pub(super) async fn clear_seats(&self, link: &mut Link, seats: Range<usize>) -> DbResult<()> {
        let needs_claim = self.safeguards.cluster.is_some() && self.own_group().is_none();
        let permit = || if needs_claim { self.check_claim() } else { Ok(()) };
        seat::clear(link, &self.safeguards.job_id, seats, permit).await
    }
}
