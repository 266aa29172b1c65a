//! The row that outlives a cluster run, so that repeating one of its commands does nothing twice.
//! It is written together with the run's own row, and completed when that is removed.

use datax_engine::data::{Standing, Tallies};
use datax_engine::plan::TaskGroup;
use datax_engine::{ClusterRole, Result};
use serde::{Deserialize, Serialize};

use crate::error::DbResult;
use crate::link::Link;
use crate::locks::claim;
use crate::writer::ledger::MysqlLedger;
use crate::writer::ledger::book::{Book, RECEIPT, to_json};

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
    pub tallies: Tallies,
    #[serde(skip)]
    pub has_worker: bool,
}

impl Progress {
    pub fn totals(&self) -> Tallies {
        let mut totals = Tallies::default();
        self.groups.iter().for_each(|group| totals += group.tallies);
        totals
    }

    pub fn is_complete(&self) -> bool {
        self.groups.iter().all(GroupProgress::is_complete)
    }
}

impl GroupProgress {
    pub(super) fn new(group: &TaskGroup, standings: &[Standing], has_worker: bool) -> Self {
        let own: Vec<_> = group.tasks.iter().map(|&task| standings[task].clone()).collect();
        Self {
            channels: group.channels,
            tasks: own.len(),
            complete_tasks: own.iter().filter(|task| task.is_complete).count(),
            tallies: Standing::totals(&own),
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
        self.fenced(0, |book, mut link| async move {
            let receipts = open_transaction(book, &mut link, role).await?;
            book.add(&mut link, self.epoch(), header).await?;
            receipts.add(&mut link, 0, &[(RECEIPT, to_json(receipt)?)]).await?;
            Ok((link.run("COMMIT").await?, link))
        })
        .await
    }

    pub(in crate::writer::ledger) async fn end_cluster_run(
        &self,
        role: &ClusterRole,
    ) -> Result<()> {
        let ended = Some(self.now().await?);
        let ending = self.tenure().ending.clone().map(|progress| Progress { ended, ..progress });
        let receipt = &Receipt { run_id: role.run_id.clone(), ending };
        self.at(0, |book, mut link| async move {
            let receipts = open_transaction(book, &mut link, role).await?;
            book.erase(&mut link, self.epochs()).await?;
            receipts.erase(&mut link, 0..=0).await?;
            receipts.add(&mut link, 0, &[(RECEIPT, to_json(receipt)?)]).await?;
            Ok((link.run("COMMIT").await?, link))
        })
        .await
    }
}

/// Returns the book of the run's receipt.
async fn open_transaction(book: &Book, link: &mut Link, role: &ClusterRole) -> DbResult<Book> {
    // A preSql or postSql may have dropped it.
    book.create(link).await?;
    claim::lease(link).await?;
    link.run("START TRANSACTION").await?;
    Ok(Book { table: book.table.clone(), job_id: role.receipt_id.clone() })
}
