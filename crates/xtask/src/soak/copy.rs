//! One copy of a soak: a job that is run again, as a scheduler would, until it exits 0.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, ensure};
use datax_testdb::{Database, Proxy, Server};
use serde_json::json;
use tempfile::TempDir;

use crate::workspace;

const ROWS: usize = 1 << 16;
/// A job that fails this often without a new fault is stuck.
const MAX_FAILURES: usize = 20;

pub struct Servers {
    pub source: Server,
    pub target: Server,
}

pub struct Copy {
    pub description: String,
    pub starts: usize,
    binary: PathBuf,
    scratch: TempDir,
    expected: Vec<Vec<Option<Vec<u8>>>>,
    target: Database,
    /// The proxies in front of the source and of the target.
    proxies: [Proxy; 2],
    child: Option<Child>,
    is_done: bool,
}

/// Creates a table with a key, and one without, in which each row has a twin.
pub fn seed(server: &Server) -> Result<Database> {
    let source = server.database()?;
    let double = |step| format!("INSERT INTO keyed SELECT id + {}, '' FROM keyed;", 1 << step);
    source.run(&format!(
        "CREATE TABLE keyed (id INT PRIMARY KEY, v VARCHAR(200)); INSERT INTO keyed VALUES (0, ''); {} \
         UPDATE keyed SET v = SHA2(id, 512); \
         CREATE TABLE keyless AS SELECT id DIV 2 AS id, SHA2(id DIV 2, 512) AS v FROM keyed",
        (0..ROWS.ilog2()).map(double).collect::<String>()
    ))?;
    Ok(source)
}

fn sorted_rows(database: &Database, table: &str) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
    let mut rows = database.connect()?.raw_rows(&format!("SELECT id, v FROM {table}"))?;
    rows.sort();
    Ok(rows)
}

impl Copy {
    pub fn start(
        binary: &Path,
        source: &Database,
        servers: &Servers,
        rng: &mut fastrand::Rng,
    ) -> Result<Self> {
        let (table, channels, loads) =
            (["keyed", "keyed", "keyless"][rng.usize(..3)], rng.usize(1..=4), rng.bool());
        let split_key = rng.bool().then_some("id");
        let target = servers.target.database()?;
        target.run("CREATE TABLE t (id INT, v VARCHAR(200)); FLUSH ENGINE LOGS")?;
        let proxies = [
            Proxy::start(&source.address, Duration::ZERO)?,
            Proxy::start(&target.address, Duration::ZERO)?,
        ];
        let url =
            format!("{}&allowLoadLocalInfile={loads}", target.jdbc_url_at(&proxies[1].address));
        let job = json!({
            "job": {
                "setting": {
                    "speed": {"channel": channels, "record": 30_000},
                    "errorLimit": {"record": 0}
                },
                "content": [{
                    "reader": {
                        "name": "mysqlreader",
                        "parameter": {
                            "username": source.address.user,
                            "password": source.address.password,
                            "column": ["*"],
                            "splitPk": split_key,
                            "connection": [{
                                "jdbcUrl": source.jdbc_url_at(&proxies[0].address),
                                "table": [table]
                            }],
                        }
                    },
                    "writer": {
                        "name": "mysqlwriter",
                        "parameter": {
                            "username": target.address.user,
                            "password": target.address.password,
                            "column": ["*"],
                            "batchSize": 500,
                            "connection": [{"jdbcUrl": url, "table": ["t"]}],
                        }
                    },
                }],
            }
        });
        let scratch = tempfile::tempdir()?;
        std::fs::write(scratch.path().join("job.json"), job.to_string())?;
        let (split, path) = (
            if split_key.is_some() { "split" } else { "unsplit" },
            if loads { "LOAD DATA" } else { "INSERT" },
        );
        Ok(Self {
            description: format!("{table}, {split}, {channels} channels, {path}"),
            starts: 0,
            binary: binary.to_owned(),
            scratch,
            expected: sorted_rows(source, table)?,
            target,
            proxies,
            child: None,
            is_done: false,
        })
    }

    pub fn proxy(&self, of_source: bool) -> &Proxy {
        &self.proxies[usize::from(!of_source)]
    }

    /// Starts the job if it has died. False once it has exited 0.
    pub fn keep_running(&mut self) -> Result<bool> {
        if let Some(status) = self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            (self.child, self.is_done) = (None, status.success());
        }
        if self.child.is_none() && !self.is_done {
            let log =
                File::options().create(true).append(true).open(self.scratch.path().join("log"))?;
            let mut command = Command::new(&self.binary);
            command.arg(self.scratch.path().join("job.json")).args([
                "--resume",
                "--loglevel",
                "warn",
            ]);
            self.child = Some(command.stdout(log.try_clone()?).stderr(log).spawn()?);
            self.starts += 1;
        }
        Ok(!self.is_done)
    }

    /// Does `harm` only while rows are still to come, with the job frozen so that they stay so.
    /// After the job's end, the same command would rightly copy everything again.
    pub fn while_unfinished(&mut self, harm: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        self.keep_running()?;
        let Some(id) = self.child.as_ref().map(|child| child.id().to_string()) else {
            return Ok(false);
        };
        workspace::run(Command::new("kill").args(["-STOP", &id]))?;
        // Lets a commit that is under way arrive.
        std::thread::sleep(Duration::from_millis(50));
        let is_unfinished = self.target.value("SELECT COUNT(*) FROM t")?.parse::<usize>()? < ROWS;
        let harmed = if is_unfinished { harm(self) } else { Ok(()) };
        workspace::run(Command::new("kill").args(["-CONT", &id]))?;
        harmed.map(|()| is_unfinished)
    }

    pub fn kill(&mut self) -> Result<()> {
        Ok(self.child.as_mut().map_or(Ok(()), Child::kill)?)
    }

    pub fn finish_and_compare(&mut self) -> Result<()> {
        let max_starts = self.starts + MAX_FAILURES;
        while self.keep_running()? {
            ensure!(self.starts <= max_starts, "the job keeps failing");
            std::thread::sleep(Duration::from_millis(50));
        }
        let copied = sorted_rows(&self.target, "t")?;
        ensure!(
            copied == self.expected,
            "{} rows became {}, or others",
            self.expected.len(),
            copied.len()
        );
        let log = self.log();
        let summary = log.lines().rfind(|line| line.starts_with("读出记录总数"));
        ensure!(
            summary.is_some_and(|line| line.ends_with(&format!(" {ROWS}"))),
            "the summary has another count"
        );
        Ok(())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.scratch.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}
