//! Builds a job, runs the binary and reads its output.

use std::io::Write;
use std::process::{Child, Command, Output, Stdio};

use datax_testdb::Database;
use serde_json::{Value, json};

pub fn datax() -> Command {
    Command::new(env!("CARGO_BIN_EXE_datax-rs"))
}

#[derive(Clone)]
pub struct Job(pub Value);

impl Job {
    pub fn between(source: &Database, target: &Database) -> Self {
        let side = |name: &str, database: &Database| {
            json!({"name": name, "parameter": {
                "username": database.address.user, "password": database.address.password, "column": ["*"],
                "connection": [{"jdbcUrl": database.jdbc_url(), "table": ["t"]}],
            }})
        };
        Self(json!({"job": {
            "setting": {"speed": {"channel": 1}, "errorLimit": {"record": 0}},
            "content": [{"reader": side("mysqlreader", source), "writer": side("mysqlwriter", target)}],
        }}))
    }

    /// Sets the members of `changes` in the object at `pointer`.
    pub fn with(mut self, pointer: &str, changes: Value) -> Self {
        let object = self.0.pointer_mut(pointer).and_then(Value::as_object_mut).unwrap();
        object.extend(changes.as_object().unwrap().clone());
        self
    }

    pub fn reader(self, changes: Value) -> Self {
        self.with("/job/content/0/reader/parameter", changes)
    }

    pub fn writer(self, changes: Value) -> Self {
        self.with("/job/content/0/writer/parameter", changes)
    }

    pub fn reading(self, changes: Value) -> Self {
        self.with("/job/content/0/reader/parameter/connection/0", changes)
    }

    pub fn writing(self, changes: Value) -> Self {
        self.with("/job/content/0/writer/parameter/connection/0", changes)
    }

    pub fn queries<S: serde::Serialize>(self, queries: &[S]) -> Self {
        self.reading(json!({"table": null, "querySql": queries}))
    }

    pub fn channels(self, channels: usize) -> Self {
        self.with("/job/setting/speed", json!({"channel": channels}))
    }

    pub fn tolerant(self) -> Self {
        self.with("/job/setting", json!({"errorLimit": {"percentage": 1}}))
    }

    pub fn without_error_limit(self) -> Self {
        self.with("/job/setting", json!({"errorLimit": null}))
    }

    /// Starts `command` with this job on its standard input.
    pub fn start_with(&self, command: &mut Command) -> Child {
        let mut child = command
            .arg("-")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // After bad usage it ends without reading.
        let _ = child.stdin.take().unwrap().write_all(self.0.to_string().as_bytes());
        child
    }

    pub fn start(&self) -> Child {
        self.start_with(&mut datax())
    }

    pub fn run(&self) -> Outcome {
        self.start().into()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.start_with(datax().args(arguments))
    }

    pub fn command(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).into()
    }

    pub fn plan(&self) -> Value {
        serde_json::from_str(&self.command(&["plan", "--json"]).succeeds().stdout).unwrap()
    }
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    /// Standard output, then standard error.
    pub text: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        Self {
            status: output.status.code(),
            text: stdout.clone() + &String::from_utf8_lossy(&output.stderr),
            stdout,
        }
    }
}

impl From<Child> for Outcome {
    fn from(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{:.6000}", self.text);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        self.exits(1)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no {text:?} in:\n{:.6000}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "{text:?} in:\n{:.6000}", self.text);
        self
    }

    /// Asserts success, and the summary's counts.
    #[track_caller]
    pub fn counts(self, read: usize, dirty: usize) -> Self {
        self.succeeds().says(&format!(
            "{:<26}: {read:>19}\n{:<26}: {dirty:>19}",
            "读出记录总数", "读写失败总数"
        ))
    }
}
