//! The binary log of MySQL and MariaDB, as the changes of one database.
//!
//! A [`LogReader`] gives the [`Event`]s of a [`LoggedDatabase`] from a [`Checkpoint`] on. The driver
//! carries the bytes, and [`Framing`] turns each [`RawEvent`] into ours. A [`Statement`] comes with its
//! session's settings. [`RowsEvent::take_changes`] gives typed rows; it is our own, as the driver's
//! row decoder gives wrong values for several types.

mod cells;
mod cursor;
mod decimal;
mod event;
mod framing;
mod json;
mod reader;
mod rows;
mod statement;
mod table_map;
mod temporal;

pub use cells::logged_charset;
pub use event::{Checkpoint, Event};
pub use framing::{Framing, RawEvent};
pub use reader::{KnownColumns, LogReader, LoggedDatabase};
pub use rows::{Columns, RowChange, RowsEvent};
pub use statement::Statement;
