//! A filled table, and a job that reaches both servers through proxies.

use std::process::{Child, Command};
use std::time::Duration;

use datax_testdb::{Direction, Fault, Proxy};
use serde_json::json;

use super::databases::{DatabasePair, eventually};
use super::job::Job;

pub const ROWS: usize = 5000;
pub const KEYED: &str = "id INT PRIMARY KEY, v VARCHAR(200)";
pub const KEYLESS: &str = "id INT, v VARCHAR(200)";
/// About two fifths of the rows, in either direction.
const MIDWAY_BYTES: u64 = 400_000;

pub struct ProxiedJob {
    pub pair: DatabasePair,
    pub source: Proxy,
    pub target: Proxy,
    pub job: Job,
}

impl ProxiedJob {
    /// One for each write path.
    pub fn both(source_columns: &str, target_columns: &str) -> [Self; 2] {
        DatabasePair::both().map(|pair| Self::new(pair, source_columns, target_columns))
    }

    pub fn new(pair: DatabasePair, source_columns: &str, target_columns: &str) -> Self {
        pair.create_unlike(source_columns, target_columns);
        pair.fill(ROWS, "n, RPAD(n, 190, '.')");
        Self::over(pair)
    }

    /// For a pair whose tables are ready.
    pub fn over(pair: DatabasePair) -> Self {
        let [source, target] = [&pair.source, &pair.target]
            .map(|database| Proxy::start(&database.address, Duration::ZERO).unwrap());
        let job = (pair.job().writer(json!({"batchSize": 250})))
            .reading(json!({"jdbcUrl": pair.source.jdbc_url_at(&source.address)}))
            .writing(json!({"jdbcUrl": pair.target.jdbc_url_at(&target.address)}));
        Self { pair, source, target, job }
    }

    pub fn with(self, change: impl FnOnce(Job) -> Job) -> Self {
        Self { job: change(self.job.clone()), ..self }
    }

    pub fn fault_reader(&self, fault: Fault) -> &Job {
        self.source.inject(fault, Direction::ToClient, MIDWAY_BYTES);
        &self.job
    }

    pub fn fault_writer(&self, fault: Fault) -> &Job {
        self.target.inject(fault, Direction::ToServer, MIDWAY_BYTES);
        &self.job
    }

    /// Starts the job, and returns once a writer hangs in the middle of a batch.
    pub fn stuck(&self, arguments: &[&str]) -> Child {
        let child = self.fault_writer(Fault::Silence).spawn(arguments);
        eventually("a writer hangs", || self.target.has_injected());
        child
    }

    /// Runs the job with `--resume` until `kill -9` ends it midway.
    pub fn kill_midway(&self, arguments: &[&str]) {
        let mut child = self.stuck(&[arguments, &["--resume"]].concat());
        child.kill().unwrap();
        child.wait().unwrap();
    }

    pub fn target_rows(&self) -> usize {
        self.pair.at_target("SELECT COUNT(*) FROM t").parse().unwrap()
    }

    /// The faults have happened, and the target holds each row once.
    #[track_caller]
    pub fn assert_exact(&self) {
        assert!(!self.source.is_armed() && !self.target.is_armed(), "a fault never came");
        self.pair.assert_same("*");
    }
}

pub fn signal(child: &Child, name: &str) {
    let status = Command::new("kill").args([format!("-{name}"), child.id().to_string()]).status();
    assert!(status.unwrap().success());
}
