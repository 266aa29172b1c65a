//! Named locks on a server: one that says that a run is alive, and those by which its connections
//! are found.

pub mod job_lock;
pub mod writer_lock;
