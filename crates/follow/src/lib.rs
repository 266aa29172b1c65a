//! `copy --follow`, `status` and `cutover`, and `verify` of a pair that is followed.
//!
//! [`follow()`], [`status()`], [`cut_over`] and [`verify_followed`] are the commands. One process at a time
//! is the target's `Owner`. Its `Replay` applies the source's row images and DDL, and commits a `Record` of its
//! progress. Whatever cannot be replayed exactly makes a table *stale*: DDL that makes up values, a partial image, a row that
//! is not where it should be. The table's events are then skipped until its *resync*, which compares it
//! with a source snapshot that is `Aligned` with the replay, and repairs it. After the first copy, all
//! tables are stale.

mod align;
mod apply;
mod cascades;
mod commands;
mod ddl;
mod events;
mod exposure;
mod impact;
mod lag;
mod owner;
mod requirements;
mod resync;
mod scan;
mod server;
mod state;
mod survey;

pub use commands::{
    CutoverRequest, FollowRequest, HANDOVER, Status, cut_over, follow, status, verify_followed,
};
pub use lag::Progress;
