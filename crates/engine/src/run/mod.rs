//! A job in motion: task groups, and the channels on which they run their tasks.

mod channel;
mod concurrency;
mod delivery;
pub mod error_limit;
mod group;
mod handover;
mod huge_rows;
mod parallel_writers;
mod queue;
mod reading;
mod state;
mod throttle;

pub use channel::Channel;
pub use group::run_group;
pub use state::{Run, Start};
