//! `datax-rs plan`: the tasks, groups and channels that a run would have.

use std::path::Path;

use datax_engine::Result;
use datax_engine::api::{Plan, Recovery, TaskGroup};
use serde_json::json;

use crate::args::Args;
use crate::job::load;
use crate::log;

pub async fn plan(path: &Path, as_json: bool, args: &Args) -> Result<()> {
    for mut entry in load(path, args).await? {
        let plan = entry.plan().await?;
        log::print(if as_json { format!("{:#}", to_json(&plan)) } else { to_text(&plan) });
    }
    Ok(())
}

pub fn to_text(plan: &Plan) -> String {
    let mut lines = vec![format!(
        "tasks: {}, task groups: {}, channels: {} of the {} asked for",
        plan.tasks.len(),
        plan.groups.len(),
        plan.channels(),
        plan.wanted_channels
    )];
    for group in &plan.groups {
        lines.push(format!(
            "\ntask group {}: channels: {}, tasks: {}",
            group.id,
            group.channels,
            group.tasks.len()
        ));
        for task in group.tasks.iter().map(|&id| &plan.tasks[id]) {
            let mark =
                task.reader.mark.as_ref().map(|mark| format!(", mark {mark}")).unwrap_or_default();
            lines.push(format!(
                "  task {}{mark}\n    read   {}\n    write  {}",
                task.id, task.reader.summary, task.writer.summary
            ));
            if let Recovery::FromStart { why } | Recovery::Unrepeatable { why } =
                &task.reader.recovery
            {
                lines.push(format!("    cannot continue from a key, because {why}"));
            }
            match &task.sharing.obstacle {
                Some(reason) => lines.push(format!("    no extra writers, because {reason}")),
                None if task.extra_writers > 0 => {
                    lines.push(format!("    extra writers: {}", task.extra_writers))
                }
                None => {}
            }
        }
    }
    lines.join("\n")
}

fn to_json(plan: &Plan) -> serde_json::Value {
    let task = |&id: &usize| {
        let task = &plan.tasks[id];
        json!({"id": id, "mark": task.reader.mark, "read": task.reader.summary, "write": task.writer.summary, "extraWriters": task.extra_writers})
    };
    let group = |group: &TaskGroup| json!({"id": group.id, "channels": group.channels, "tasks": group.tasks.iter().map(task).collect::<Vec<_>>()});
    json!({
        "version": 1,
        "wantedChannels": plan.wanted_channels,
        "channels": plan.channels(),
        "tasks": plan.tasks.len(),
        "groups": plan.groups.iter().map(group).collect::<Vec<_>>(),
    })
}
