//! The DataX engine. It knows no database.
//!
//! An [`Entry`] builds the reader and the writer that a job names, from plugins that implement
//! [`api`]. Its [`JobContainer`] splits the job into tasks and deals them to task groups, and each
//! group runs its tasks on its channels. [`run_job`] and [`ClusterProcess`] call the container's
//! steps in order, and tell an [`Observer`] how the run goes.

pub mod api;
mod backoff;
mod cancel;
mod container;
mod error;
mod events;
mod lifecycle;
mod pause_signal;
mod resume;
mod run;
mod transformer;

pub use backoff::{Backoff, retrying};
pub use cancel::{unless_cancelled, with_grace};
pub use container::{JobContainer, Named};
pub use error::{Cause, Error, ErrorKind, Result};
pub use events::{Event, WaitReason};
pub use lifecycle::{ClusterProcess, Entry, Observer, Reporting, Transfer, dry_run, run_job};
pub use pause_signal::PauseSignal;
pub use run::Start;
pub use transformer::Transformers;

/// The name of the log events that only imitate DataX.
pub const DATAX_LINE: &str = "datax";
