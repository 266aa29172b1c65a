//! The binary log of MySQL and MariaDB, as the changes of one database, or of all.
//!
//! A [`LogReader`] gives the [`Event`]s of a [`LoggedDatabase`] from a [`Checkpoint`] on, which
//! holds the [`Gtids`] so far. [`Framing`] turns each [`RawEvent`] into ours. A [`Statement`] comes with its
//! session's settings. [`RowsEvent::take_changes`] gives typed rows; it is our own, as the driver's
//! row decoder gives wrong values for several types.

mod address;
mod cells;
mod cursor;
mod decimal;
mod event;
mod framing;
mod gtids;
mod json;
mod json_diff;
mod raw;
mod reader;
mod rows;
mod statement;
mod table_map;
mod temporal;

pub use cells::logged_charset;
pub use event::{Checkpoint, Event};
pub use framing::Framing;
pub use gtids::Gtids;
pub use raw::RawEvent;
pub use reader::{KnownColumns, LogReader, LoggedDatabase, SERVER_ID};
pub use rows::{Columns, Layout, RowChange, RowsEvent};
pub use statement::Statement;
