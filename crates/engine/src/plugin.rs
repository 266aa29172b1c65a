//! What a reader or writer must provide. As in DataX, each has a job half that checks and splits,
//! and a task half, here a session, that moves rows. A channel keeps its sessions, and so their
//! connections, from one task to the next.

use std::sync::Arc;

use async_trait::async_trait;
use datax_job::Diagnostics;
use jiff::tz::TimeZone;

use crate::data::{Batch, Position, Schema, TaskProgress};
use crate::plan::{Sharing, Task, TaskConfig};
use crate::{Ledger, RecordSender, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckLevel {
    /// What would stop the job, or alter its data.
    BeforeRun,
    /// Also what would only slow it, and the statements that a run would simply try.
    Thorough,
}

/// A table or query that a reader has checked.
#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    /// Empty when the columns are known only once it runs.
    pub schema: Arc<Schema>,
    /// The zone that Java would take its dates to be in, where that is not the job's.
    pub shifted_zone: Option<TimeZone>,
    /// The UTC offsets, in winter and summer, in which it shows timestamps.
    pub timestamp_offsets: Option<String>,
}

/// A batch closes when it reaches any of these.
#[derive(Debug, Clone, Copy)]
pub struct BatchLimits {
    pub rows: u64,
    /// By DataX's measure: 80 a record, 24 a column, and the counted bytes.
    pub datax_memory: u64,
    pub held_bytes: usize,
}

impl Default for BatchLimits {
    fn default() -> Self {
        Self { rows: u64::MAX, datax_memory: u64::MAX, held_bytes: 1 << 20 }
    }
}

/// Refuses a row that the job's own text would make too large to hold.
pub fn check_row_bytes(bytes: usize) -> Result<(), String> {
    const MAX_MEGABYTES: usize = 256;
    match bytes <= MAX_MEGABYTES << 20 {
        true => Ok(()),
        false => Err(format!(
            "could make a row larger than the limit of {MAX_MEGABYTES} MiB; give smaller lengths"
        )),
    }
}

/// A row of a batch that the target would not take.
#[derive(Debug)]
pub struct Rejection {
    pub row: usize,
    pub reason: String,
}

/// What writing a task's rows a second time would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    Harmless,
    /// Each row would still be there once, but a trigger may run again.
    MayFireTriggers,
    Doubles,
}

#[async_trait]
pub trait Reader: Send + Sync {
    fn name(&self) -> &'static str;

    /// Finds what it can without reading a row, and describes what would be read.
    async fn check(&mut self, level: CheckLevel, problems: &Diagnostics) -> Vec<Source>;

    /// The size of its largest row, where the job's text tells it.
    fn row_bytes(&self) -> usize {
        0
    }

    /// Makes one task config for each task; `channels` is a hint.
    async fn split(&mut self, channels: usize) -> Result<Vec<TaskConfig>>;

    /// Fails if the source has changed so that these task configs of an earlier run no longer fit it.
    async fn check_recorded(&self, _task_configs: &[&TaskConfig]) -> Result<()> {
        Ok(())
    }

    /// About how many rows each task config has, where that is cheap to tell.
    async fn estimate(&self, task_configs: &[&TaskConfig]) -> Vec<Option<u64>>;

    /// From now on, up to `channels` sessions at a time read these task configs as of one instant.
    async fn take_snapshot(&mut self, task_configs: &[&TaskConfig], channels: usize) -> Result<()>;

    async fn release_snapshot(&mut self);

    /// A session connects when it first needs to.
    fn session(&self) -> Box<dyn ReaderSession>;
}

#[async_trait]
pub trait ReaderSession: Send {
    /// Sends the task config's rows, from its start or after a position that it gave with a batch.
    /// After a transient error it is called again.
    async fn read(
        &mut self,
        task_config: &TaskConfig,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()>;

    /// Whether a second reading is known to give each row the same values, and so the same key.
    async fn keeps_values(&mut self, task_config: &TaskConfig) -> Result<bool>;

    /// Stops whatever an interrupted `read` left running, and disconnects.
    async fn close(&mut self);
}

#[async_trait]
pub trait Writer: Send + Sync {
    fn name(&self) -> &'static str;

    fn batch_limits(&self) -> BatchLimits;

    /// Whether DataX's `task.failOver` applies.
    fn supports_fail_over(&self) -> bool;

    /// The ledger that its sessions keep, under `--resume`.
    fn ledger(&self) -> Option<Arc<dyn Ledger>>;

    /// Finds what it can without changing the target.
    async fn check(&mut self, level: CheckLevel, problems: &Diagnostics);

    /// Whether what `check` has found can take the rows of these sources.
    fn check_fit(&mut self, sources: &[Source], problems: &Diagnostics);

    /// Runs once before any task.
    async fn prepare(&mut self) -> Result<()>;

    /// Makes a task config for each of the reader's, without changing the target.
    async fn split(&mut self, readers: &[TaskConfig]) -> Result<Vec<TaskConfig>>;

    /// For each task config, whether several sessions may write it at once if they commit in order.
    async fn sharing(&mut self, task_configs: &[TaskConfig]) -> Result<Vec<Sharing>>;

    /// A session connects when it first needs to.
    fn session(&self) -> Box<dyn WriterSession>;

    /// The change most likely to make it faster, if its sessions have met one.
    fn advice(&self) -> Option<&'static str>;

    /// Runs once after every task has succeeded.
    async fn finish(&mut self) -> Result<()>;
}

/// The channel holds each batch until it is committed, and after a transient error rolls back and
/// writes it again.
#[async_trait]
pub trait WriterSession: Send {
    async fn start_task(&mut self, task: &Task) -> Result<()>;

    /// Adds the batch to an open transaction, all but the rows that it returns.
    async fn write(&mut self, batch: &Arc<Batch>) -> Result<Vec<Rejection>>;

    /// `task_progress` is the task's once this has succeeded.
    async fn commit(&mut self, task_progress: &TaskProgress) -> Result<()>;

    async fn rollback(&mut self);

    /// For the rows that the current task has written so far.
    async fn repetition(&mut self) -> Result<Repetition>;

    async fn finish_task(&mut self) -> Result<()>;

    /// Stops whatever an interrupted call left running, and disconnects without committing.
    async fn close(&mut self);
}
