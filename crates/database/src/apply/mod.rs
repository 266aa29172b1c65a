//! Writes single rows to the target, for a repair and for a follower alike.
//!
//! A [`TableShape`] says how a row's values map to columns, and builds the conditions that find a
//! row. An [`Applier`] turns rows into statements, and sends many in each round trip. The statements
//! are text, so that a repair can put them in a script.

mod keyless;
mod narrow;
mod outbox;
mod shape;
mod statements;

pub use outbox::{Applier, ApplyError, Output};
pub use shape::{ColumnShape, TableShape};
pub use statements::Copies;
