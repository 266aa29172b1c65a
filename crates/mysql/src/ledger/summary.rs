//! What a recorded run has done to each table, read without taking the run over.

use std::collections::HashMap;

use datax_engine::Result;
use datax_engine::api::RecordedRun;
use datax_mysql_client::{Connection, DbResult};

use super::record;
use super::store::MysqlLedger;
use crate::target::{WriteMode, WriteTask};

/// The recorded tables, by the name that the tasks give each.
pub type RecordedTables = HashMap<String, RecordedTable>;

pub struct RecordedTable {
    pub columns: Vec<String>,
    pub upserts: bool,
    pub began_empty: bool,
    pub written: u64,
    pub is_complete: bool,
}

impl MysqlLedger {
    /// `None` if the first endpoint, which `conn` leads to, records no run. The inner error is of a
    /// run that cannot be read.
    pub async fn recorded_tables(
        &self,
        conn: &mut Connection,
    ) -> DbResult<Option<Result<RecordedTables>>> {
        if !self.has_run(conn).await {
            return Ok(None);
        }
        let entries = self.ledger_table(0)?.entries(conn, i64::MIN..=i64::MAX).await?;
        let run =
            record::assemble(entries.into_iter().map(|entry| (entry.task, entry)).collect(), 0);
        Ok(run.transpose().map(|run| by_table(&run?)))
    }
}

fn by_table(run: &RecordedRun) -> Result<RecordedTables> {
    let mut tables = RecordedTables::new();
    for (task, task_progress) in run.own_tasks() {
        let WriteTask { table, columns, mode, initial_state, .. } = task.writer.config()?;
        let table = tables.entry(table).or_insert(RecordedTable {
            columns: columns.unwrap_or_default(),
            upserts: mode == WriteMode::Update,
            began_empty: initial_state.is_some_and(|initial_state| initial_state.was_empty),
            written: 0,
            is_complete: true,
        });
        table.written += task_progress.counters.written();
        table.is_complete &= task_progress.is_complete;
    }
    Ok(tables)
}
