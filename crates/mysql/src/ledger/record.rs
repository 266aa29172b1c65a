//! A run as the ledger's rows describe it.

use std::collections::BTreeMap;
use std::time::Duration;

use datax_engine::Result;
use datax_engine::api::{RecordedRun, TaskProgress};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::layout::TaskLayout;
use super::ledger_table::{Entry, LEDGER, RUN, damaged};

/// The definition in the run's own row.
#[derive(Serialize, Deserialize)]
pub struct Header {
    /// When the run began, in seconds since 1970, by the first target's clock.
    pub began: i64,
    pub tasks: usize,
    pub has_snapshot: bool,
    pub first_table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<TaskLayout>,
}

impl Header {
    /// Jobs may share a table, so another's run is no error. But it may be this job before an edit.
    pub fn warn_of_other_runs(&self, others: &[Self], max_age: Duration) {
        let is_recent = |other: &Self| self.began.abs_diff(other.began) <= max_age.as_secs();
        if others.iter().any(is_recent) {
            tracing::warn!(
                target: "MysqlWriter",
                "Another job has an unfinished run into {}. If that was this job before an edit, this run does not continue it, and writes its rows again.",
                self.first_table
            );
        }
    }
}

/// `now` is by the first target's clock.
pub fn assemble(mut entries: BTreeMap<i64, Entry>, now: i64) -> Result<Option<RecordedRun>> {
    let Some(own) = entries.remove(&RUN) else { return Ok(None) };
    let header: Header = definition(&own)?;
    let progress_by_task = progress_by_task(&entries, header.tasks)?;
    let tasks: Vec<datax_engine::api::Task> =
        entries.values().map(|entry| parse(&entry.definition)).collect::<Result<_>>()?;
    if !tasks.iter().map(|task| task.id).eq(0..header.tasks) {
        return Err(damaged("its tasks are misnumbered"));
    }
    Ok(Some(RecordedRun {
        began: Timestamp::from_second(header.began).map_err(damaged)?,
        age: Duration::from_secs(now.saturating_sub(header.began).max(0).unsigned_abs()),
        had_snapshot: header.has_snapshot,
        is_finished: parse::<TaskProgress>(&own.task_progress)?.is_complete,
        tasks,
        progress_by_task,
        share: None,
    }))
}

/// Fails unless these are the rows of exactly that many tasks.
pub fn progress_by_task(entries: &BTreeMap<i64, Entry>, tasks: usize) -> Result<Vec<TaskProgress>> {
    if !entries.keys().copied().eq(0..tasks as i64) {
        return Err(damaged(format_args!("it has {} of {tasks} tasks", entries.len())));
    }
    entries.values().map(|entry| parse(&entry.task_progress)).collect()
}

pub fn definition<T: DeserializeOwned>(entry: &Entry) -> Result<T> {
    LEDGER.check_format(entry.format)?;
    parse(&entry.definition)
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(damaged)
}
