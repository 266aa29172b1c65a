//! What one engine did with a job, and two such observations side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use regex::Regex;

use super::snapshot::{Table, Tables};

const MAX_DIFFERENCES: usize = 12;

pub struct Observation {
    /// Labelled facts that should agree.
    facts: Vec<(&'static str, String)>,
    seconds: f64,
    cause: Option<String>,
    pub tables: Tables,
}

impl Observation {
    pub fn of(engine: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let output = engine.stdin(Stdio::null()).output().context("cannot start an engine")?;
        let (seconds, log) =
            (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stdout));
        let found = |pattern: &str, form: &str| -> Result<Vec<String>> {
            let expand = |captures: regex::Captures<'_>| {
                let mut text = String::new();
                captures.expand(form, &mut text);
                text
            };
            Ok(Regex::new(pattern)?.captures_iter(&log).map(expand).collect())
        };
        let last = |pattern, form| {
            Ok::<_, anyhow::Error>(found(pattern, form)?.pop().unwrap_or_else(|| "-".to_owned()))
        };
        let mut groups = found(
            r"taskGroupId=\[(\d+)\] start \[(\d+)\] channels for \[(\d+)\] tasks",
            "$1: $2 for $3",
        )?;
        groups.sort();
        let mut order = BTreeMap::<String, Vec<String>>::new();
        for start in
            found(r"taskGroup\[(\d+)\] taskId\[(\d+)\] attemptCount\[1\] is started", "$1 $2")?
        {
            let (group, task) = start.split_once(' ').unwrap_or_default();
            order.entry(group.to_owned()).or_default().push(task.to_owned());
        }
        let mut facts = vec![
            (
                "exit status",
                output.status.code().map_or("signal".to_owned(), |code| code.to_string()),
            ),
            ("channels for tasks", groups.join(", ")),
        ];
        // A failed job stops at no fixed point, and Java shuffles a stream's tasks.
        if output.status.success() {
            if !log.contains("[streamreader] splits") {
                facts.push((
                    "task order",
                    order.values().map(|tasks| tasks.join(",")).collect::<Vec<_>>().join(" / "),
                ));
            }
            facts.extend([
                ("read", last(r"Total (\d+) records, (\d+) bytes", "$1 records, $2 bytes")?),
                ("dirty", last(r"\| Error (\d+) records, (\d+) bytes", "$1 records, $2 bytes")?),
                ("filtered", last(r"Transformer过滤记录总数 *: *(\d+)", "$1")?),
            ]);
        }
        let cause = found(r"最可能的错误原因是:\s*(.*)", "$1")?.pop();
        Ok(Self { facts, seconds, cause, tables: Tables::new() })
    }
}

/// Prints both observations, and returns whether they agree in everything but time.
pub fn print_side_by_side(java: &Observation, ours: &Observation) -> bool {
    let line = |label: &str, left: &str, right: &str, differs: bool| {
        println!(" {} {label:<34.34} {left:<40.40} {right:.60}", if differs { "!" } else { " " });
    };
    line("", "Java DataX", "datax-rs", false);
    line("seconds", &format!("{:.2}", java.seconds), &format!("{:.2}", ours.seconds), false);
    for ((label, left), (_, right)) in java.facts.iter().zip(&ours.facts) {
        line(label, left, right, left != right);
    }
    let empty = Table::default();
    let mut cells = Vec::new();
    for name in java.tables.keys().chain(ours.tables.keys()).collect::<BTreeSet<_>>() {
        cells.extend(differences(
            name,
            java.tables.get(name).unwrap_or(&empty),
            ours.tables.get(name).unwrap_or(&empty),
        ));
    }
    for [label, left, right] in cells.iter().take(MAX_DIFFERENCES) {
        line(label, left, right, true);
    }
    if cells.len() > MAX_DIFFERENCES {
        println!(" ! and {} more", cells.len() - MAX_DIFFERENCES);
    }
    for (engine, cause) in [("Java DataX", &java.cause), ("datax-rs", &ours.cause)] {
        cause.iter().for_each(|cause| println!("   {engine} said: {cause:.240}"));
    }
    java.facts == ours.facts && cells.is_empty()
}

/// Rows that only one side has are paired by their first cell, and compared cell by cell.
fn differences(name: &str, java: &Table, ours: &Table) -> Vec<[String; 3]> {
    let mut surplus = BTreeMap::<&Vec<String>, i64>::new();
    java.rows.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    ours.rows.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    let mut by_key = BTreeMap::<&String, [Vec<&Vec<String>>; 2]>::new();
    for (row, count) in surplus.into_iter().filter(|(_, count)| *count != 0) {
        by_key.entry(&row[0]).or_default()[usize::from(count < 0)]
            .extend(std::iter::repeat_n(row, count.unsigned_abs() as usize));
    }
    let mut found = Vec::new();
    for (key, [left, right]) in by_key {
        for index in 0..left.len().max(right.len()) {
            let whole = |row: Option<&&Vec<String>>| {
                row.map_or("no such row".to_owned(), |row| row.join(", "))
            };
            match (left.get(index), right.get(index)) {
                (Some(left), Some(right)) if left.len() == right.len() => found.extend(
                    (java.columns.iter().zip(left.iter().zip(right.iter())))
                        .filter(|(_, (left, right))| left != right)
                        .map(|(column, (left, right))| {
                            [format!("{name} {key:.12} {column}"), left.clone(), right.clone()]
                        }),
                ),
                (left, right) => found.push([name.to_owned(), whole(left), whole(right)]),
            }
        }
    }
    found
}
