//! This process's hold on a job's ledger.

use datax_engine::api::RunProgress;
use datax_mysql_client::locks::job_lock::JobLock;

use super::layout::TaskLayout;

#[derive(Default)]
pub struct Ownership {
    pub job_lock: Option<JobLock>,
    pub epoch: i64,
    /// Until the run has rows, only the job lock keeps other runs out.
    pub is_recorded: bool,
    /// The last writer lock given.
    pub last_writer_lock: usize,
    /// The task layout of the cluster run that this process works on or finishes.
    pub layout: Option<TaskLayout>,
    /// What the receipt is to say once this process has finished that run.
    pub ending: Option<RunProgress>,
}
