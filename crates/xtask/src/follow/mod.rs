//! What `demo`, `soak` and `bench` do under `--follow`.

mod backlogs;
pub mod bench;
mod commands;
pub mod demo;
pub mod soak;
mod workload;

pub use commands::LOGGING;
