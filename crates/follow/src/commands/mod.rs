//! The commands that work on a followed pair.

mod cutover;
mod first_copy;
mod follow;
mod records;
mod restart;
mod reverse;
mod session;
mod status;
mod verify;

pub use cutover::{CutoverRequest, cut_over};
pub use first_copy::HANDOVER;
pub use follow::{FollowRequest, follow};
pub use status::{Status, status};
pub use verify::verify_followed;
