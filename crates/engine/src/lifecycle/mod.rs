//! The order of a job's steps, on one machine or on several.

mod cluster;
mod cluster_finish;
mod entry;
mod job;
mod observer;
mod transfer;

pub use cluster::ClusterProcess;
pub use entry::Entry;
pub use job::{dry_run, run_job};
pub use observer::{Observer, Reporting};
pub use transfer::Transfer;
