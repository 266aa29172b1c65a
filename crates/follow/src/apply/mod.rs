//! Replaying the log into the target.

mod batch;
mod layout;
mod replay;
mod writes;
mod xa;

pub use replay::{Replay, Until};
