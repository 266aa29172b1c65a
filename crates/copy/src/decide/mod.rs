//! How each table is copied, or why the copy is refused. Nothing here touches a server.

mod decider;
mod existing_rows;
mod missing_items;
mod tables;
mod triggers;

pub use decider::{Decider, take_replaced};
