//! Whether the targets still hold what a recorded run has written.

use std::collections::BTreeMap;

use datax_engine::{Error, RecordedRun, Result};

use super::MysqlLedger;
use crate::error::DbResult;
use crate::link::Purpose;
use crate::writer::config::WriteMode;
use crate::writer::connection::Connection;
use crate::writer::origin::{Origin, count_up_to};
use crate::writer::{WriteTask, sample};

/// What a run has left in one table.
#[derive(Default)]
struct Traces {
    origin: Option<Origin>,
    tasks: Vec<i64>,
    written: u64,
    only_inserts: bool,
    is_unfinished: bool,
}

impl MysqlLedger {
    pub(super) async fn check_traces(&self, run: &RecordedRun) -> Result<()> {
        let has_post_sql = !self.config.post_sql.is_empty();
        if run.is_finished && has_post_sql {
            return Ok(());
        }
        let may_be_in_post_sql = has_post_sql && run.standings.iter().all(|task| task.is_complete);
        let mut by_endpoint: BTreeMap<_, BTreeMap<_, Traces>> = BTreeMap::new();
        for (task, standing) in run.own_tasks() {
            let WriteTask { endpoint, table, origin, mode, .. } = task.writer.config()?;
            let traces = by_endpoint.entry(endpoint).or_default().entry(table).or_default();
            traces.origin = origin.filter(|_| !may_be_in_post_sql);
            traces.only_inserts = mode == WriteMode::Insert;
            traces.is_unfinished |= !standing.is_complete;
            traces.tasks.push(task.id as i64);
            traces.written += standing.tallies.written();
        }
        for (endpoint, tables) in by_endpoint {
            let server = self.config.endpoint(endpoint)?;
            let mut connection =
                Connection::open(&self.config, server, Purpose::Inspecting).await?;
            let samples = self.book(endpoint)?.samples(&mut connection.link).await?;
            for (name, traces) in tables {
                let samples: Vec<_> =
                    traces.tasks.iter().filter_map(|task| samples.get(task)).collect();
                if let Some(change) = self.change(&mut connection, &name, &traces, &samples).await?
                {
                    return Err(Error::fatal(format_args!("{name} has since been {change}")));
                }
            }
            connection.link.close().await;
        }
        Ok(())
    }

    async fn change(
        &self,
        Connection { link, catalog, .. }: &mut Connection,
        name: &str,
        traces: &Traces,
        samples: &[&String],
    ) -> DbResult<Option<String>> {
        let table = catalog.describe(link, name).await?;
        // In the other modes, many records can make one row.
        let least = if traces.only_inserts { traces.written } else { traces.written.min(1) };
        let rows = count_up_to(link, &table, least + 1).await?;
        // Jobs may share a table, but a copy's is its own.
        let is_exclusive =
            self.config.is_of_copy() && traces.origin.is_some_and(|origin| origin.was_empty);
        if is_exclusive && traces.only_inserts && traces.is_unfinished && rows > least {
            return Ok(Some("filled by another: it holds more rows than the run wrote".to_owned()));
        }
        if rows < least {
            return Ok(Some(format!("emptied: it holds {rows} rows, fewer than the run wrote")));
        }
        for condition in samples {
            if !sample::is_found(link, name, condition).await? {
                return Ok(Some("emptied: a row that the run wrote is gone".to_owned()));
            }
        }
        // ALTER TABLE can change a table's age too, so its rows are the better sign. A copy alters
        // a table once its rows are in.
        let may_be_altered =
            self.config.is_of_copy() && !traces.is_unfinished && (rows == least || !is_exclusive);
        Ok(match traces.origin.filter(|_| samples.is_empty() && !may_be_altered) {
            Some(origin) if origin.is_replaced(link, &table).await? => {
                Some("recreated or rebuilt".to_owned())
            }
            _ => None,
        })
    }
}
