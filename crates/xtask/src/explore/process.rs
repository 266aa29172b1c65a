//! One run of the product, interrupted through its proxies.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use datax_testdb::{Database, Direction, Fault, Proxy};
use serde_json::Value;

use super::case::{Interruption, InterruptionKind};
use super::invocation::{Invocation, JOB_FILE};

/// Longer than the product's retry window, so that a run which gives up is not taken for hung.
const TIMEOUT: Duration = Duration::from_secs(100);
/// Interruptions wait for this line of the log, or most would land in the checks before any row.
const TASKS_START: &str = "Scheduler starts";

pub enum Exit {
    Succeeded,
    Failed(String),
    Killed,
    Crashed(String),
    Hung,
}

pub struct Run {
    pub exit: Exit,
    pub tasks: usize,
    pub landed: Vec<InterruptionKind>,
    pub log: String,
}

pub struct Interrupter {
    pub source: Proxy,
    pub target: Proxy,
    pub pending: VecDeque<Interruption>,
    pub table_bytes: usize,
}

impl Interrupter {
    pub fn start(source: &Database, target: &Database) -> Result<Self> {
        Ok(Self {
            source: Proxy::start(&source.address, Duration::ZERO)?,
            target: Proxy::start(&target.address, Duration::ZERO)?,
            pending: VecDeque::new(),
            table_bytes: 0,
        })
    }

    fn arm_next(&self) {
        let Some(next) = self.pending.front() else { return };
        let bytes = (next.after * self.table_bytes as f64) as u64;
        match next.kind {
            InterruptionKind::CutReader => {
                self.source.inject(Fault::Cut, Direction::ToClient, bytes)
            }
            InterruptionKind::Writer(fault) => {
                self.target.inject(fault, Direction::ToServer, bytes)
            }
            // Silence holds the run at that byte until it is killed.
            InterruptionKind::Kill => {
                self.target.inject(Fault::Silence, Direction::ToServer, bytes)
            }
        }
    }

    fn take_landed(&mut self) -> Option<InterruptionKind> {
        let has_landed = !self.source.is_armed() && !self.target.is_armed();
        has_landed.then(|| self.pending.pop_front()).flatten().map(|landed| landed.kind)
    }
}

pub fn run(binary: &Path, invocation: &Invocation, interrupter: &mut Interrupter) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let path = |name| scratch.path().join(name);
    if let Some(job) = &invocation.job {
        fs::write(path(JOB_FILE), job.to_string())?;
    }
    let log = File::create(path("log"))?;
    let read_log = || fs::read(path("log")).map(|log| String::from_utf8_lossy(&log).into_owned());
    let mut command = Command::new(binary);
    command
        .args(&invocation.arguments)
        .args(["--report=report.json", "--loglevel=debug"])
        .current_dir(&scratch);
    let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
    let mut child = child.with_context(|| format!("cannot start {}", binary.display()))?;
    let (started, mut landed, mut is_armed) = (Instant::now(), Vec::new(), false);
    let follows = invocation.arguments.iter().any(|argument| argument == "--follow");
    let status = loop {
        let status = child.try_wait()?;
        if is_armed && let Some(kind) = interrupter.take_landed() {
            landed.push(kind);
            interrupter.arm_next();
        } else if !is_armed
            && !interrupter.pending.is_empty()
            && (follows || read_log()?.contains(TASKS_START))
        {
            is_armed = true;
            interrupter.arm_next();
        }
        if status.is_some() {
            break status;
        }
        if landed.contains(&InterruptionKind::Kill) || started.elapsed() > TIMEOUT {
            child.kill()?;
            child.wait()?;
            break None;
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    interrupter.source.disarm();
    interrupter.target.disarm();
    let log = read_log()?;
    let report = fs::read(path("report.json")).unwrap_or_default();
    let report: Value = serde_json::from_slice(&report).unwrap_or_default();
    let exit = match status {
        _ if log.contains("panicked at") => Exit::Crashed("a panic".to_owned()),
        None if landed.contains(&InterruptionKind::Kill) => Exit::Killed,
        None => Exit::Hung,
        Some(status) if status.success() => Exit::Succeeded,
        Some(status) if status.code() == Some(1) => {
            // The error says only that rows were dirty, and not why.
            let reason = report["dirtySamples"][0]["reason"].as_str();
            let message = reason.or(report["error"].as_str()).or(log.lines().last());
            Exit::Failed(message.unwrap_or_default().to_owned())
        }
        Some(status) => Exit::Crashed(status.to_string()),
    };
    Ok(Run { exit, tasks: report["tasks"].as_array().map_or(0, Vec::len), landed, log })
}
