//! The DataX engine: a job container splits a job into tasks, deals them to task groups, and
//! each group runs its tasks on its channels. Readers and writers plug in through [`plugin`].

mod backoff;
mod cancel;
mod container;
pub mod data;
mod error;
mod events;
mod ledger;
mod pause_signal;
pub mod plan;
pub mod plugin;
mod run;
mod run_options;
mod transformer;

pub use backoff::{Backoff, retrying};
pub use cancel::{unless_cancelled, with_grace};
pub use container::{JobContainer, Start, check_plugins};
pub use error::{Error, ErrorKind, Result};
pub use events::{Event, WaitReason};
pub use ledger::{Intent, Ledger, RecordedRun, Share};
pub use pause_signal::PauseSignal;
pub use run::{RecordSender, Run};
pub use run_options::{ClusterRole, RunOptions};
pub use transformer::Transformers;
