//! The binary log of MySQL and MariaDB, as the changes of one database.
//!
//! A [`LogReader`] gives [`Event`]s from a [`Checkpoint`] on. The driver carries the bytes, but its
//! row decoder gives wrong values for several types, so [`RowsEvent::take_changes`] is our own.

mod cells;
mod cursor;
mod decimal;
mod event;
mod framing;
mod json;
mod reader;
mod rows;
mod table_map;
mod temporal;

pub use event::{Checkpoint, Event, Statement};
pub use reader::{KnownColumns, LogReader, Source};
pub use rows::{Change, Columns, Row, RowsEvent};
