//! `copy --follow`, `status` and `cutover`.

mod busy;
mod cases;
mod cutover;
mod ddl;
mod failover;
mod first_copy;
mod interruptions;
mod logs;
mod receipts;
mod staging;
mod values;
mod way_back;

use std::process::{Child, Stdio};
use std::sync::LazyLock;

use datax_testdb::{Database, Flavour, Server};

use crate::support::{DatabasePair, INSERT, INSERTING, Outcome, datax, eventually};

/// The other tests' writes would fill the log of a shared server.
static SOURCE: LazyLock<Server> = LazyLock::new(|| logging_server(Flavour::Mysql84, &[]));

const TABLE: &str = "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0)";

pub fn logging_server(flavour: Flavour, options: &[&str]) -> Server {
    let logging = [
        "--log-bin=binlog",
        "--server-id=1",
        "--binlog-format=ROW",
        "--log-bin-trust-function-creators=1",
    ];
    Server::local(flavour, &[&logging, options].concat()).unwrap()
}

/// Is killed with the value.
pub struct Follower(Option<Child>);

impl Follower {
    pub fn start(source: &str, target: &str, flags: &[&str]) -> Self {
        let mut command = datax();
        command.args(["copy", source, target, "--follow"]).args(flags);
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    fn signal(&self, name: &str) {
        crate::support::signal(self.0.as_ref().unwrap(), name);
    }

    pub fn ends(mut self) -> Outcome {
        self.0.take().unwrap().into()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            child.kill().unwrap();
            // Only a test that fails shows this.
            println!("The follower has said:\n{}", Outcome::from(child).text);
        }
    }
}

impl DatabasePair {
    fn to_follow(source: &Server, setup: &str) -> Self {
        let pair = Self::new(source, &INSERTING, INSERT);
        pair.at_source(setup);
        pair
    }

    fn run(&self, command: &str, flags: &[&str]) -> Outcome {
        datax()
            .args([command, &self.source.url(), &self.target.url()])
            .args(flags)
            .output()
            .unwrap()
            .into()
    }

    fn catch_up(&self, flags: &[&str]) -> Outcome {
        self.copy(&[&["--follow", "--until-caught-up"], flags].concat())
    }

    /// Returns once it has copied and resynced every table.
    fn follower(&self, flags: &[&str]) -> Follower {
        let follower = Follower::start(&self.source.url(), &self.target.url(), flags);
        self.await_no_lag();
        follower
    }

    /// Follows a `change` of the source, and fails if that needs a repair or leaves a difference.
    fn replays(&self, change: &str, flags: &[&str]) {
        self.at_source(change);
        self.catch_up(flags)
            .succeeds()
            .never_says("will be compared")
            .never_says("Repaired")
            .never_says("Creating");
        self.verify(flags).succeeds();
    }

    fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.run("status", &["--json"]).stdout).unwrap_or_default()
    }

    fn await_no_lag(&self) {
        eventually("the follower has caught up", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let status = self.status();
            status["lagSeconds"] == 0.0
                && status["followerRunning"] == true
                && status["staleTables"] == serde_json::json!([])
        });
    }
}

/// Every table's rows, as the server sends them.
fn contents(database: &Database, exclude: &str) -> Vec<(String, Vec<String>)> {
    let mut client = database.connect().unwrap();
    client.run("SET time_zone = '+00:00'").unwrap();
    let tables = client.rows("SHOW TABLES").unwrap().concat();
    let rows = |table: String| {
        let rows = client.exact_rows(&format!("SELECT * FROM `{table}`")).unwrap();
        let cell = |cell: &Option<Vec<u8>>| {
            cell.as_ref().map(|bytes| {
                format!("{} {}", bytes[..bytes.len().min(60)].escape_ascii(), digest(bytes))
            })
        };
        let mut rows: Vec<_> = rows
            .iter()
            .map(|row| format!("{:?}", row.iter().map(cell).collect::<Vec<_>>()))
            .collect();
        rows.sort();
        (table, rows)
    };
    tables
        .into_iter()
        .filter(|table| table != exclude && !table.starts_with("_datax_rs_"))
        .map(rows)
        .collect()
}

fn digest(bytes: &[u8]) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        bytes,
    )
}
