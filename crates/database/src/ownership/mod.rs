//! Keeps two copies from spoiling one table, by named locks on the target, which need no privilege.
//!
//! A copy locks all its tables before it looks at them, and then shares those that it only adds to.
//! Each connection checks the locks before it commits, truncates or defines anything. It also holds
//! a lock of its own, by which the next copy finds and ends it should this process freeze just then.

mod claim;
mod names;
mod tracker;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use claim::{Busy, Claim};
use datax_engine::{Cause, Error, Result};
use datax_mysql::ledger::MysqlLedger;
use datax_mysql::target::Fence;
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint};
pub use names::LockNames;
use names::SlotKind;
use tracing::warn;
use tracker::TableTracker;

use crate::state::watermarks::StagedMarks;

pub struct TableLocks {
    target: Endpoint,
    names: LockNames,
    /// Each table's place, by quoted name.
    places: HashMap<String, usize>,
    /// `None` once the tables have been lost for good.
    claim: tokio::sync::Mutex<Option<Claim>>,
    /// The token of the claim under which the tables are known to be this copy's.
    token: Mutex<String>,
    tracker: TableTracker,
    may_regain: bool,
}

impl TableLocks {
    /// `tables` are in the order of the `names`, and here as everywhere as statements name them. Unless they are `needed_alone`, copies that are
    /// adding to them go on.
    pub async fn acquire(
        target: &Endpoint,
        names: LockNames,
        tables: Vec<String>,
        needed_alone: bool,
        ledger: Option<MysqlLedger>,
    ) -> Result<Self> {
        let claim =
            Claim::acquire(&target.without_database(), &names, &vec![needed_alone; tables.len()])
                .await;
        let claim = claim.map_err(|error| {
            Error::from(error).at(format_args!("locking the tables of {target}"))
        })?;
        let claim = claim.map_err(|Busy(table)| busy(target, &tables[table]))?;
        Ok(Self {
            target: target.clone(),
            names,
            places: tables.iter().cloned().zip(0..).collect(),
            token: Mutex::new(claim.token.clone()),
            claim: Some(claim).into(),
            tracker: TableTracker::new(target, ledger, tables),
            may_regain: true,
        })
    }

    /// Never takes lost locks again, as a repair cannot tell whether another run has written meanwhile.
    pub fn without_regaining(self) -> Self {
        Self { may_regain: false, ..self }
    }

    /// Fails if another copy is adding to one of these tables.
    pub async fn require_alone(&self, tables: &[&str]) -> Result<()> {
        let claim = self.claim.lock().await;
        let is_in_use = |table: &&&str| {
            claim
                .as_ref()
                .zip(self.place(table))
                .is_some_and(|(claim, at)| claim.in_use.contains(&at))
        };
        tables.iter().find(is_in_use).map_or(Ok(()), |table| Err(busy(&self.target, table)))
    }

    /// Lets other copies add to these tables.
    pub async fn share(&self, tables: &[&str]) {
        let places: Vec<_> = tables.iter().filter_map(|table| self.place(table)).collect();
        places.iter().for_each(|&at| self.tracker.tables()[at].is_shared = true);
        if let Some(claim) = &*self.claim.lock().await {
            // If the connection is lost, the next check takes the locks again.
            let _ = claim.share(&self.names, &places).await;
        }
    }

    /// From now on the table holds only what this copy writes, beyond the `rows` that it has.
    pub fn expect_only_own_rows(&self, table: &str, rows: u64) {
        if let Some(at) = self.place(table) {
            let state = &mut self.tracker.tables()[at];
            (state.began_empty, state.committed) = (true, rows);
        }
    }

    pub fn expect_marks(&self, marks: Option<StagedMarks>) {
        *self.tracker.marks() = marks;
    }

    /// Fails unless the tables are still this copy's. `conn` is about to change those named.
    pub async fn check(&self, conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
        let places: Vec<_> = tables.iter().filter_map(|table| self.place(table)).collect();
        self.check_places(conn, &places).await
    }

    async fn check_places(&self, conn: &mut Connection, places: &[usize]) -> DbResult<()> {
        loop {
            let token = self.token.lock().unwrap_or_else(PoisonError::into_inner).clone();
            if self.names.take_slot(conn, SlotKind::Writer, places, &token).await? {
                return Ok(());
            }
            let mut claim = self.claim.lock().await;
            let held = claim.as_ref().ok_or(DbError::JobLockLost)?;
            if held.token != token {
                continue;
            } else if held.is_held().await {
                // A load balancer has led `conn` to another server.
                return Ok(());
            }
            *claim = if self.may_regain { self.regain(held).await? } else { None };
            if let Some(claim) = &*claim {
                warn!(target: "Copy", "The locks on the tables of {} were lost, and are held again.", self.target);
                claim
                    .token
                    .clone_into(&mut self.token.lock().unwrap_or_else(PoisonError::into_inner));
            }
        }
    }

    /// `None` if another copy has the tables, or has had them.
    async fn regain(&self, lost: &Claim) -> DbResult<Option<Claim>> {
        let needed_alone: Vec<_> =
            self.tracker.tables().iter().map(|table| !table.is_shared).collect();
        let Ok(claim) =
            Claim::acquire(&self.target.without_database(), &self.names, &needed_alone).await?
        else {
            return Ok(None);
        };
        let shared: Vec<_> = (0..needed_alone.len()).filter(|&at| !needed_alone[at]).collect();
        claim.share(&self.names, &shared).await?;
        let is_intact = self.tracker.shows_no_other_copy(claim.follows_truncation(lost)).await?;
        Ok(is_intact.then_some(claim))
    }

    fn place(&self, table: &str) -> Option<usize> {
        self.places.get(table).copied()
    }
}

#[async_trait]
impl Fence for TableLocks {
    async fn admit(&self, conn: &mut Connection, table: &str) -> DbResult<()> {
        self.check_places(conn, self.places.get(table).copied().as_slice()).await
    }

    fn announce(&self, table: &str, rows: u64) {
        if let Some(&at) = self.places.get(table) {
            self.tracker.tables()[at].unconfirmed += rows;
        }
    }

    fn confirm(&self, table: &str, rows: u64) {
        if let Some(&at) = self.places.get(table) {
            let state = &mut self.tracker.tables()[at];
            state.unconfirmed -= rows;
            state.committed += rows;
        }
    }
}

fn busy(target: &Endpoint, table: &str) -> Error {
    Error::fatal(format_args!(
        "another run of this job is writing to {target}, or another copy has its table {}; wait until it ends, or stop it", table.replace('`', "")
    )).caused_by(Cause::TargetBusy)
}
