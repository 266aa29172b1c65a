//! `datax-rs cluster`, with each step as a process of its own.

mod manifest;
mod stale;
mod steps;
mod workers;

use std::process::Child;

use datax_testdb::{Direction, Fault};
use serde_json::{Value, json};

use crate::support::{DatabasePair, Job, KEYED, KEYLESS, Outcome, ProxiedJob, eventually};

const TRANSIENT: i32 = 75;
/// Of a group's 320 kB or so.
const MIDWAY_BYTES: u64 = 150_000;

/// Six shards for three groups of two channels, into one table without a key. Each hook leaves a
/// row in `hooks`.
fn sharded(pair: DatabasePair) -> ProxiedJob {
    let proxied = ProxiedJob::new(pair, KEYED, KEYLESS);
    for shard in 0..6 {
        proxied
            .pair
            .at_source(&format!("CREATE TABLE s{shard} LIKE t; INSERT INTO s{shard} SELECT * FROM t WHERE id % 6 = {shard}"));
    }
    proxied.pair.at_target("CREATE TABLE hooks (name VARCHAR(9), rows_then INT)");
    let hook = |name| format!("insert into hooks select '{name}', count(*) from t");
    proxied.with(|job| {
        let hooks = json!({"preSql": ["delete from t", hook("pre")], "postSql": [hook("post")]});
        let job = job.reading(json!({"table": ["s[0-5]"]})).writer(hooks);
        in_groups(job.writer(json!({"batchSize": 100})), 6, 2)
    })
}

fn in_groups(job: Job, channels: usize, each: usize) -> Job {
    job.channels(channels)
        .with("", json!({"core": {"container": {"taskGroup": {"channel": each}}}}))
}

fn hooks(proxied: &ProxiedJob) -> String {
    proxied.pair.at_target(
        "SELECT IFNULL(GROUP_CONCAT(name, ' ', rows_then ORDER BY name DESC), '') FROM hooks",
    )
}

/// One run of a job.
struct Run<'a>(&'a Job, &'a str);

impl Run<'_> {
    fn spawn(&self, verb: &str, flags: &[&str]) -> Child {
        let common = ["cluster", verb, "--run-id", self.1, "--passing-status", "75"];
        self.0.spawn(&[&common, flags].concat())
    }

    fn step(&self, verb: &str) -> Outcome {
        self.spawn(verb, &[]).into()
    }

    fn worker(&self, index: usize) -> Child {
        self.spawn("work", &["--index", &index.to_string()])
    }

    fn work(&self, index: usize) -> Outcome {
        self.worker(index).into()
    }

    #[track_caller]
    fn work_all(&self, indexes: std::ops::Range<usize>) {
        let workers: Vec<_> = indexes.map(|index| self.worker(index)).collect();
        for worker in workers {
            Outcome::from(worker).succeeds();
        }
    }

    /// Returns once the worker has met the fault, midway through its rows.
    fn stuck_worker(&self, index: usize, proxied: &ProxiedJob, fault: Fault) -> Child {
        proxied.target.inject(fault, Direction::ToServer, MIDWAY_BYTES);
        let worker = self.worker(index);
        eventually("a writer hangs", || proxied.target.has_injected());
        worker
    }

    #[track_caller]
    fn status(&self) -> Value {
        let outcome = Outcome::from(self.spawn("status", &["--json"])).succeeds();
        serde_json::from_str(&outcome.stdout).unwrap()
    }
}

fn kill(mut child: Child) {
    child.kill().and(child.wait()).unwrap();
}
