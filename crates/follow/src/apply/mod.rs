//! Replaying the log into the target.

mod batch;
mod layout;
mod replay;
mod writes;

pub use replay::{Replay, Until};
