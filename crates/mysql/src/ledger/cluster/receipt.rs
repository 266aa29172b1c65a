//! The row that outlives a cluster run, so that repeating one of its commands does nothing twice.
//! It is written together with the run's own row, and completed when that is removed.

use datax_engine::Result;
use datax_engine::api::{ClusterRole, RunProgress};
use datax_mysql_client::locks::Lease;
use datax_mysql_client::{Connection, DbResult};
use serde::{Deserialize, Serialize};

use crate::ledger::ledger_table::{LedgerTable, RECEIPT, to_json};
use crate::ledger::store::MysqlLedger;

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub run_id: String,
    /// Present once the run has finished.
    pub ending: Option<RunProgress>,
}

impl MysqlLedger {
    pub(in crate::ledger) async fn begin_cluster_run(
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

    pub(in crate::ledger) async fn end_cluster_run(&self, role: &ClusterRole) -> Result<()> {
        let ended = Some(self.now().await?);
        let ending =
            self.ownership().ending.clone().map(|progress| RunProgress { ended, ..progress });
        let receipt = &Receipt { run_id: role.run_id.clone(), ending };
        self.at(0, |ledger_table, mut conn| async move {
            let receipts = open_transaction(ledger_table, &mut conn, role).await?;
            ledger_table.erase(&mut conn, self.epochs()).await?;
            receipts.erase(&mut conn, 0..=i64::MAX).await?;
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
    Lease::limit_silence(conn).await?;
    conn.run("START TRANSACTION").await?;
    Ok(LedgerTable { job_id: role.receipt_id.clone(), ..ledger_table.clone() })
}
