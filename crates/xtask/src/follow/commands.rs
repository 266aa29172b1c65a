//! Runs datax-rs on one pair of databases.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The options that a source needs and that not every server has by default.
pub const LOGGING: [&str; 3] = ["--log-bin=binlog", "--server-id=1", "--binlog-format=ROW"];
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Pair<'a> {
    pub binary: &'a Path,
    pub urls: [String; 2],
    pub is_reverse: bool,
    /// For `copy` and `verify`.
    pub rules: &'a [&'a str],
}

/// A running follower, which is killed when this value is dropped.
pub struct Follower(pub Child);

impl Pair<'_> {
    pub fn command(&self, verb: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(self.binary);
        command
            .arg(verb)
            .args(&self.urls)
            .args(flags)
            .args(if ["copy", "verify"].contains(&verb) { self.rules } else { &[] });
        command
    }

    pub fn catch_up(&self) -> Command {
        self.command("copy", &["--follow", "--until-caught-up"])
    }

    pub fn follow(&self, log: &File) -> Result<Follower> {
        Ok(Follower(
            self.command("copy", &["--follow"])
                .args(self.is_reverse.then_some("--reverse"))
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()?,
        ))
    }

    /// Starts the follower again if it has ended, as a service manager would.
    pub fn restart_if_ended(&self, follower: &mut Follower, log: &File) -> Result<()> {
        if follower.0.try_wait()?.is_some() {
            *follower = self.follow(log)?;
        }
        Ok(())
    }

    pub fn await_no_lag(&self) -> Result<()> {
        let began = Instant::now();
        loop {
            let output = self.command("status", &["--json"]).output()?;
            let status: serde_json::Value =
                serde_json::from_slice(&output.stdout).unwrap_or_default();
            if status["lagSeconds"] == 0.0
                && status["followerRunning"] == true
                && status["staleTables"].get(0).is_none()
            {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "the follower does not catch up: {status}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command that must succeed, and returns its standard output.
pub fn succeed(mut command: Command) -> Result<String> {
    let output = command.output()?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}
