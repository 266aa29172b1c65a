//! A row for each group whose last worker has failed, so that `finish` need not wait for it. It is
//! beside the run's receipt, and its epoch is the group's number plus one.

use datax_engine::Result;
use datax_engine::api::WorkerFailure;

use crate::ledger::ledger_table::{LedgerTable, RECEIPT, to_json};
use crate::ledger::record;
use crate::ledger::store::MysqlLedger;

impl MysqlLedger {
    pub(super) async fn set_worker_failure(
        &self,
        group: usize,
        failure: Option<WorkerFailure>,
    ) -> Result<()> {
        let epoch = group as i64 + 1;
        self.at(0, |ledger_table, mut conn| async move {
            let rows = self.beside_receipt(ledger_table);
            // A DELETE would wait for the receipt's row, which a frozen process may hold.
            if !rows.entries(&mut conn, epoch..=epoch).await?.is_empty() {
                rows.erase(&mut conn, epoch..=epoch).await?;
            }
            if let Some(failure) = failure {
                rows.add(&mut conn, epoch, &[(RECEIPT - epoch, to_json(&failure)?)]).await?;
            }
            Ok(((), conn))
        })
        .await
    }

    pub(super) async fn worker_failures(&self) -> Result<Vec<(usize, WorkerFailure)>> {
        let reading = self.at(0, |ledger_table, mut conn| async move {
            Ok((self.beside_receipt(ledger_table).entries(&mut conn, 1..=i64::MAX).await?, conn))
        });
        reading
            .await?
            .iter()
            .map(|entry| Ok((entry.epoch as usize - 1, record::definition(entry)?)))
            .collect()
    }

    fn beside_receipt(&self, ledger_table: &LedgerTable) -> LedgerTable {
        let job_id = self
            .run_options
            .cluster
            .as_ref()
            .map(|role| role.receipt_id.clone())
            .unwrap_or_default();
        LedgerTable { job_id, ..ledger_table.clone() }
    }
}
