//! Whether the targets still hold what a recorded run has written.

use std::collections::BTreeMap;

use datax_engine::api::RecordedRun;
use datax_engine::{Error, Result};
use datax_mysql_client::{DbResult, Purpose};

use super::store::MysqlLedger;
use crate::target::{InitialState, TargetConnection, WriteMode, WriteTask, count_up_to, has_row};

/// What a run has left in one table.
#[derive(Default)]
struct WrittenRows {
    initial_state: Option<InitialState>,
    tasks: Vec<i64>,
    written: u64,
    only_inserts: bool,
    is_unfinished: bool,
}

impl MysqlLedger {
    pub(super) async fn check_written_rows(&self, run: &RecordedRun) -> Result<()> {
        let has_post_sql = !self.config.post_sql.is_empty();
        let is_complete = run.progress_by_task.iter().all(|task| task.is_complete);
        // Such a copy may have repaired its rows already, and will compare them all again.
        let options = &self.run_options;
        let is_compared =
            self.config.options.owns_tables && !(options.snapshot || options.no_snapshot);
        if run.is_finished && has_post_sql || is_complete && is_compared {
            return Ok(());
        }
        let may_be_in_post_sql = has_post_sql && is_complete;
        let mut by_endpoint: BTreeMap<_, BTreeMap<_, WrittenRows>> = BTreeMap::new();
        for (task, task_progress) in run.own_tasks() {
            let WriteTask { endpoint, table, initial_state, mode, .. } = task.writer.config()?;
            let written_rows = by_endpoint.entry(endpoint).or_default().entry(table).or_default();
            written_rows.initial_state = initial_state.filter(|_| !may_be_in_post_sql);
            written_rows.only_inserts = mode == WriteMode::Insert;
            written_rows.is_unfinished |= !task_progress.is_complete;
            written_rows.tasks.push(task.id as i64);
            written_rows.written += task_progress.counters.written();
        }
        for (endpoint, tables) in by_endpoint {
            let server = self.config.endpoint(endpoint)?;
            let mut connection =
                TargetConnection::open(&self.config, server, Purpose::Inspecting).await?;
            let samples = self.ledger_table(endpoint)?.samples(&mut connection.conn).await?;
            for (name, written_rows) in tables {
                let samples: Vec<_> =
                    written_rows.tasks.iter().filter_map(|task| samples.get(task)).collect();
                if let Some(change) =
                    self.change(&mut connection, &name, &written_rows, &samples).await?
                {
                    return Err(Error::fatal(format_args!("{name} has since been {change}")));
                }
            }
            connection.conn.close().await;
        }
        Ok(())
    }

    async fn change(
        &self,
        TargetConnection { conn, tables, .. }: &mut TargetConnection,
        name: &str,
        written_rows: &WrittenRows,
        samples: &[&String],
    ) -> DbResult<Option<String>> {
        let table = tables.describe(conn, name).await?;
        // In the other modes, many records can make one row.
        let min = if written_rows.only_inserts {
            written_rows.written
        } else {
            written_rows.written.min(1)
        };
        let rows = count_up_to(conn, &table, min + 1).await?;
        let is_exclusive = self.config.options.owns_tables
            && written_rows.initial_state.is_some_and(|initial_state| initial_state.was_empty);
        if is_exclusive && written_rows.only_inserts && written_rows.is_unfinished && rows > min {
            return Ok(Some("filled by another: it holds more rows than the run wrote".to_owned()));
        }
        if rows < min {
            return Ok(Some(format!("emptied: it holds {rows} rows, fewer than the run wrote")));
        }
        for condition in samples {
            if !has_row(conn, name, condition).await? {
                return Ok(Some("emptied: a row that the run wrote is gone".to_owned()));
            }
        }
        // ALTER TABLE can change a table's age too, so its rows are the better sign. An owner alters
        // a table once its rows are in.
        let may_be_altered = self.config.options.owns_tables
            && !written_rows.is_unfinished
            && (rows == min || !is_exclusive);
        Ok(match written_rows.initial_state.filter(|_| samples.is_empty() && !may_be_altered) {
            Some(initial_state) if initial_state.is_replaced(conn, &table).await? => {
                Some("recreated or rebuilt".to_owned())
            }
            _ => None,
        })
    }
}
