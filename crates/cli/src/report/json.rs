//! The report as JSON. `docs/watching.md` describes it; only a new version drops or changes a key.

use std::time::Duration;

use serde_json::{Value, json};

use super::ending;
use super::journal::{Attempt, Journal, TaskRecord};

const VERSION: u32 = 1;

pub fn json(journal: &Journal) -> Value {
    let totals = journal.totals();
    let bucket = |(start, rows)| json!({"start": start, "seconds": seconds(journal.throughput.width()), "rows": rows});
    let texts: Vec<_> =
        journal.verifications.iter().map(|(Ok(text) | Err(text))| text.as_str()).collect();
    json!({
        "version": VERSION,
        "job": journal.title,
        "status": journal.status(),
        "error": journal.outcome.as_ref().and_then(|outcome| Some(&outcome.as_ref().err()?.message)),
        "startedAt": journal.started_at.to_string(),
        "seconds": seconds(journal.elapsed()),
        "totals": {
            "read": totals.read,
            "written": totals.written(),
            "dirty": totals.dirty,
            "filtered": totals.filtered,
            "bytes": totals.read_bytes,
        },
        "heldBackBy": ending::bottleneck(journal).map(|bottleneck| json!({"cause": bottleneck.cause, "advice": bottleneck.advice})),
        "targets": journal.targets().into_iter().map(|(name, rows)| json!({"name": name, "written": rows})).collect::<Value>(),
        "throughput": journal.throughput.buckets().map(bucket).collect::<Value>(),
        "tasks": journal.tasks.iter().map(task).collect::<Value>(),
        "dirtySamples": journal.dirty_samples,
        "verification": (!texts.is_empty()).then(|| json!({"passed": journal.verifications.iter().all(Result::is_ok), "text": texts.join("\n")})),
        "comparisons": journal.verdicts,
        "snapshots": journal.snapshots,
        "follow": journal.following,
        "notes": journal.remarks.lost.iter().chain(&journal.remarks.adapted).collect::<Vec<_>>(),
        "lost": journal.remarks.lost,
        "adapted": journal.remarks.adapted,
        "losses": journal.remarks.losses,
    })
}

fn task(task: &TaskRecord) -> Value {
    let attempt = |attempt: &Attempt| json!({"channel": attempt.channel, "start": seconds(attempt.start), "end": attempt.end.map(seconds)});
    json!({
        "entry": task.entry,
        "id": task.id,
        "group": task.group,
        "read": task.reads,
        "write": task.writes,
        "written": task.counters.written(),
        "dirty": task.counters.dirty,
        "complete": task.is_complete,
        "attempts": task.attempts.iter().map(attempt).collect::<Value>(),
    })
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
