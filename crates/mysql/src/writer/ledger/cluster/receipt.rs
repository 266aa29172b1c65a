//! The row that outlives a cluster run, so that repeating one of its commands does nothing twice.
//! It is written together with the run's own row, and completed when that is removed.

use datax_engine::data::{Counters, TaskProgress};
use datax_engine::plan::TaskGroup;
use datax_engine::{ClusterRole, Result};
use serde::{Deserialize, Serialize};

use crate::connection::Connection;
use crate::error::DbResult;
use crate::locks::job_lock;
use crate::writer::ledger::MysqlLedger;
use crate::writer::ledger::ledger_table::{LedgerTable, RECEIPT, to_json};

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub run_id: String,
    /// Present once the run has finished.
    pub ending: Option<Progress>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// In seconds since 1970, by the first target's clock.
    pub began: i64,
    pub ended: Option<i64>,
    pub groups: Vec<GroupProgress>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupProgress {
    pub channels: usize,
    pub tasks: usize,
    pub complete_tasks: usize,
    #[serde(rename = "tallies")]
    pub counters: Counters,
    #[serde(skip)]
    pub has_worker: bool,
}

impl Progress {
    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        self.groups.iter().for_each(|group| totals += group.counters);
        totals
    }

    pub fn is_complete(&self) -> bool {
        self.groups.iter().all(GroupProgress::is_complete)
    }
}

impl GroupProgress {
    pub(super) fn new(
        group: &TaskGroup,
        progress_by_task: &[TaskProgress],
        has_worker: bool,
    ) -> Self {
        let own: Vec<_> = group.tasks.iter().map(|&task| progress_by_task[task].clone()).collect();
        Self {
            channels: group.channels,
            tasks: own.len(),
            complete_tasks: own.iter().filter(|task| task.is_complete).count(),
            counters: TaskProgress::totals(&own),
            has_worker,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete_tasks == self.tasks
    }
}

impl MysqlLedger {
    pub(in crate::writer::ledger) async fn begin_cluster_run(
        &self,
        role: &ClusterRole,
        header: &[(i64, String)],
    ) -> Result<()> {
        let receipt = &Receipt { run_id: role.run_id.clone(), ending: None };
        self.fenced(0, |ledger_table, mut conn| async move {
            let receipts = open_transaction(ledger_table, &mut conn, role).await?;
            ledger_table.add(&mut conn, self.epoch(), header).await?;
            receipts.add(&mut conn, 0, &[(RECEIPT, to_json(receipt)?)]).await?;
            Ok((conn.run("COMMIT").await?, conn))
        })
        .await
    }

    pub(in crate::writer::ledger) async fn end_cluster_run(
        &self,
        role: &ClusterRole,
    ) -> Result<()> {
        let ended = Some(self.now().await?);
        let ending = self.ownership().ending.clone().map(|progress| Progress { ended, ..progress });
        let receipt = &Receipt { run_id: role.run_id.clone(), ending };
        self.at(0, |ledger_table, mut conn| async move {
            let receipts = open_transaction(ledger_table, &mut conn, role).await?;
            ledger_table.erase(&mut conn, self.epochs()).await?;
            receipts.erase(&mut conn, 0..=0).await?;
            receipts.add(&mut conn, 0, &[(RECEIPT, to_json(receipt)?)]).await?;
            Ok((conn.run("COMMIT").await?, conn))
        })
        .await
    }
}

/// Returns the ledger table of the run's receipt.
async fn open_transaction(
    ledger_table: &LedgerTable,
    conn: &mut Connection,
    role: &ClusterRole,
) -> DbResult<LedgerTable> {
    // A preSql or postSql may have dropped it.
    ledger_table.create(conn).await?;
    job_lock::lease(conn).await?;
    conn.run("START TRANSACTION").await?;
    Ok(LedgerTable { table: ledger_table.table.clone(), job_id: role.receipt_id.clone() })
}
