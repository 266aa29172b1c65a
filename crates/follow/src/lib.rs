//! `copy --follow`, `status` and `cutover`, and `verify` of a pair that is followed.
//!
//! One process at a time owns the target, and replays the source's row images into it. Whatever
//! cannot be replayed exactly makes a table *stale*: DDL, a partial image, a row that is not where
//! it should be. Its events are then skipped until its *resync*, which compares it with a snapshot of
//! the source that is *aligned* with the replay, and repairs it. After the first copy, all are stale.

mod align;
mod apply;
mod commands;
mod exposure;
mod impact;
mod lag;
mod owner;
mod requirements;
mod resync;
mod scan;
mod source;
mod state;
mod survey;

pub use commands::{HANDOVER, Status, cut_over, follow, status, verify_followed};
pub use lag::Progress;
