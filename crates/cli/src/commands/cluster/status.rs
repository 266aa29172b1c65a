//! `datax-rs cluster status`.

use datax_engine::Result;
use datax_engine::api::{Counters, GroupProgress, Phase, RunProgress};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::args::{Args, ClusterArgs};
use crate::log;

pub async fn status(cluster: &ClusterArgs, args: &Args) -> Result<()> {
    let process = super::steps::join(cluster, args).await?;
    let (state, progress) = match process.look().await? {
        Phase::Unprepared { is_busy: false } => return Err(process.unprepared()),
        Phase::Unprepared { is_busy: true } => ("preparing", None),
        Phase::Open(progress) if progress.is_complete() => ("complete", Some(progress)),
        Phase::Open(progress) => ("running", Some(progress)),
        Phase::Finished(progress) => ("finished", Some(progress)),
    };
    let (run_id, progress) = (&cluster.run_id, progress.as_ref());
    if cluster.json {
        log::print(format_args!("{:#}", to_json(run_id, state, progress)));
    } else {
        let hint = if state == "complete" { "; `datax-rs cluster finish` ends it" } else { "" };
        log::print(format_args!(
            "Run {run_id:?} is {state}{hint}.{}",
            progress.map(table).unwrap_or_default()
        ));
    }
    Ok(())
}

fn group_state(group: &GroupProgress) -> &'static str {
    match (group.is_complete(), group.has_worker) {
        (true, _) => "complete",
        (false, true) => "working",
        (false, false) => "waiting",
    }
}

fn table(progress: &RunProgress) -> String {
    let line = |[group, state, channels, tasks, read, dirty]: [String; 6]| {
        format!("\n{group:>5}  {state:<8}  {channels:>8}  {tasks:>13}  {read:>13}  {dirty:>9}")
    };
    let row = |name: String, state: &str, groups: &[GroupProgress], counters: Counters| {
        let sum = |count: fn(&GroupProgress) -> usize| groups.iter().map(count).sum::<usize>();
        line([
            name,
            state.to_owned(),
            sum(|group| group.channels).to_string(),
            format!("{} of {}", sum(|group| group.complete_tasks), sum(|group| group.tasks)),
            counters.read.to_string(),
            counters.dirty.to_string(),
        ])
    };
    let mut text = line(
        ["Group", "State", "Channels", "Tasks done", "Records read", "Dirty"].map(String::from),
    );
    for (index, group) in progress.groups.iter().enumerate() {
        text += &row(
            index.to_string(),
            group_state(group),
            std::slice::from_ref(group),
            group.counters,
        );
    }
    text + &row("All".to_owned(), "", &progress.groups, progress.totals())
}

fn to_json(run_id: &str, state: &str, progress: Option<&RunProgress>) -> Value {
    let time = |second: Option<i64>| Some(Timestamp::from_second(second?).ok()?.to_string());
    let group = |(index, group): (usize, &GroupProgress)| {
        json!({
            "index": index, "state": group_state(group), "channels": group.channels,
            "tasks": group.tasks, "completeTasks": group.complete_tasks,
            "read": group.counters.read, "written": group.counters.written(), "dirty": group.counters.dirty,
        })
    };
    let totals = progress.map(RunProgress::totals).unwrap_or_default();
    let groups = progress.iter().flat_map(|progress| &progress.groups);
    json!({
        "version": 1,
        "runId": run_id,
        "state": state,
        "preparedAt": time(progress.map(|progress| progress.began)),
        "finishedAt": time(progress.and_then(|progress| progress.ended)),
        "totals": {"read": totals.read, "written": totals.written(), "dirty": totals.dirty},
        "groups": groups.enumerate().map(group).collect::<Vec<_>>(),
    })
}
