//! What the command line asks of a run beyond its job file.

use std::time::Duration;

use crate::pause_signal::PauseSignal;

#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// Identifies the job by its content.
    pub job_id: String,
    /// How long a transient fault is retried.
    pub retry_window: Duration,
    /// Keep a ledger, and continue the run that it records.
    pub resume: bool,
    /// Abandon the run that the ledger records. Implies `resume`.
    pub restart: bool,
    /// A run that began longer ago is not continued.
    pub resume_max_age: Duration,
    pub snapshot: bool,
    /// Each task may read at an instant of its own, even where that can lose rows.
    pub no_snapshot: bool,
    pub verify: bool,
    /// A verification has the servers compute checksums, and fetches only the rows that differ. `None`
    /// leaves that to the link's speed.
    pub use_checksums: Option<bool>,
    /// A missing target is no fault, as it will be made.
    pub create_table: bool,
    /// Pause while a server runs more than this many threads of other clients.
    pub max_threads_running: Option<u64>,
    pub pause_signal: PauseSignal,
    /// This process's role in a cluster run. Implies `resume`.
    pub cluster: Option<ClusterRole>,
}

/// A process's part in a run that several share through the ledger.
#[derive(Debug, Clone)]
pub struct ClusterRole {
    pub run_id: String,
    /// Identifies the job and the run together.
    pub receipt_id: String,
    /// The task group of a worker.
    pub group: Option<usize>,
}
