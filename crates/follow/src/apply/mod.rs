//! Replaying the log into the target.

mod batch;
mod in_doubt;
mod replay;
mod table;
mod window;
mod writes;
mod xa;

pub use replay::{Replay, Until};
pub use window::{Bounds, RowsInDoubt, Window};
