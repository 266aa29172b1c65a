//! Whether `--resume` may continue a recorded run, given the flags and the tables of today.

use std::collections::HashSet;

use datax_engine::{Error, Result};
use datax_mysql::ledger::{RecordedTable, RecordedTables};
use tracing::warn;

use crate::request::{CopyRequest, IfExists};
use crate::table_copy::TableCopy;

const START_OVER: &str = "add --restart and --if-exists truncate to start over";

/// False if the run would not end as `--if-exists` asks, so that the copy starts over instead.
pub fn suits(request: &CopyRequest, run: &RecordedTables) -> Result<bool> {
    let any = |holds: fn(&RecordedTable) -> bool| run.values().any(holds);
    let flag = match request.if_exists {
        IfExists::Truncate | IfExists::Recreate if any(|table| !table.began_empty) => "truncate",
        IfExists::Repair if any(|table| !table.began_empty) => return Ok(false),
        IfExists::Upsert if any(|table| !table.began_empty && !table.upserts) => "upsert",
        IfExists::Append if any(|table| table.upserts) => {
            return Err(Error::fatal(format_args!(
                "--resume: the unfinished run upserts, and does not append; leave out --if-exists to continue it, or {START_OVER}"
            )));
        }
        _ => return Ok(true),
    };
    warn!(target: "Copy", "--resume: the unfinished run did not {flag}, so this one starts over.");
    Ok(false)
}

/// Fails unless the run copies the tables and columns that a new one would.
pub fn check_tables(run: &RecordedTables, tables: &[TableCopy]) -> Result<()> {
    let names: HashSet<_> = tables.iter().map(|table| table.quoted.clone()).collect();
    if names != run.keys().cloned().collect() {
        return Err(Error::fatal(format_args!(
            "--resume: the source's tables are no longer those of the unfinished run; {START_OVER}"
        )));
    }
    let has_changed = |table: &&TableCopy| {
        let recorded = run.get(&table.quoted);
        recorded.is_some_and(|recorded| recorded.columns != table.columns)
    };
    tables.iter().find(has_changed).map_or(Ok(()), |table| {
        Err(Error::fatal(format_args!(
            "--resume: the columns of {} have changed since the unfinished run began, so the rows that it wrote are out of date; {START_OVER}",
            table.name
        )))
    })
}
