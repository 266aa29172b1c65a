//! Named locks on a server. A [`Lease`] keeps locks for as long as this process is alive. A
//! [`job_lock`] is a lease on one name, and by a [`writer_lock`] a later run finds an earlier one's
//! connections.

pub mod job_lock;
mod lease;
pub mod writer_lock;

pub use lease::{LOCK_WAIT, Lease};
