//! Takes the job lock, and keeps a process that has lost it from changing the ledger.

use std::ops::Range;
use std::sync::{MutexGuard, PoisonError};

use datax_engine::{Result, retrying};
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::locks::writer_lock;
use datax_mysql_client::{Connection, DbError, DbResult};

use super::layout::TaskLayout;
use super::ledger_table::{Epochs, LedgerTable};
use super::ownership::Ownership;
use super::store::MysqlLedger;

impl MysqlLedger {
    pub(super) fn ownership(&self) -> MutexGuard<'_, Ownership> {
        self.ownership.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn epoch(&self) -> i64 {
        self.ownership().epoch
    }

    /// The epochs that the rows of this process's run can have.
    pub(super) fn epochs(&self) -> Epochs {
        let ownership = self.ownership();
        ownership.layout.as_ref().map_or(ownership.epoch..=ownership.epoch, TaskLayout::epochs)
    }

    /// Holds the job lock, under a new epoch.
    pub(super) async fn acquire_job_lock(&self) -> Result<()> {
        let Ownership { job_lock, is_recorded, .. } = std::mem::take(&mut *self.ownership());
        // To prepare a cluster run, this process has already waited for the job lock.
        let reserved = job_lock.filter(|_| self.run_options.cluster.is_some());
        let (first, name) =
            (self.first_endpoint()?, writer_lock::job_lock_name(&self.run_options.job_id));
        // At the start, a server that cannot be reached is no transient fault.
        if !is_recorded {
            Connection::connect(first).await?.close().await;
        }
        let job_lock = match reserved {
            Some(job_lock) => job_lock,
            None => {
                retrying(self.run_options.retry_window, || JobLock::acquire(first, &name)).await?
            }
        };
        *self.ownership() = Ownership {
            job_lock: Some(job_lock),
            epoch: fastrand::i64(1..1 << 62),
            ..Ownership::default()
        };
        Ok(())
    }

    /// Fails if another run may have begun unseen.
    pub fn check_job_lock(&self) -> DbResult<()> {
        let ownership = self.ownership();
        // A cluster run's own row does not say who prepares or finishes it.
        let is_fenced = ownership.is_recorded && self.run_options.cluster.is_none();
        if is_fenced || ownership.job_lock.as_ref().is_some_and(JobLock::is_unbroken) {
            return Ok(());
        }
        Err(DbError::JobLockLost)
    }

    /// Like `at`, for a change that only the job lock allows. For a cluster run its connection has the hook's
    /// writer lock, so whoever gets the job lock next ends it first.
    pub(super) async fn fenced<'a, T, F>(
        &'a self,
        endpoint: usize,
        work: impl Fn(&'a LedgerTable, Connection) -> F,
    ) -> Result<T>
    where
        F: Future<Output = DbResult<(T, Connection)>>,
    {
        let work = &work;
        let locked = |ledger_table, mut conn| async move {
            if self.run_options.cluster.is_some() {
                self.lock_hook_connection(&mut conn).await?;
            }
            work(ledger_table, conn).await
        };
        self.at(endpoint, locked).await
    }

    /// Ends the connections in these writer locks. A cluster run's process that has lost the job lock ends none.
    pub(super) async fn kill_writers(
        &self,
        conn: &mut Connection,
        writer_locks: Range<usize>,
    ) -> DbResult<()> {
        let needs_job_lock = self.run_options.cluster.is_some() && self.own_group().is_none();
        let permit = || if needs_job_lock { self.check_job_lock() } else { Ok(()) };
        writer_lock::clear(conn, &self.run_options.job_id, writer_locks, permit).await
    }
}
