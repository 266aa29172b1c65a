//! The commands that work on a followed pair.

mod cutover;
mod first_copy;
mod follow;
mod proof;
mod restart;
mod session;
mod status;
mod verify;

pub use cutover::cut_over;
pub use first_copy::HANDOVER;
pub use follow::follow;
pub use status::{Status, status};
pub use verify::verify_followed;
