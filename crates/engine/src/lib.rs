//! The DataX engine: a job container splits a job into tasks, deals them to task groups, and
//! each group runs its tasks on its channels. Readers and writers plug in through [`plugin`].

mod backoff;
mod container;
pub mod data;
mod error;
mod events;
pub mod plan;
pub mod plugin;
mod run;
mod transformer;

pub use backoff::Backoff;
pub use container::{JobContainer, check_plugins};
pub use error::{Error, ErrorKind, Result};
pub use events::Event;
pub use run::{RecordSender, Run};
pub use transformer::Transformers;
