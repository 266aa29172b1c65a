//! Text, CSV and SQL files.

mod cell_text;
mod decoding;
mod dialect;
mod fields;
mod lines;
mod reading;
mod records;
mod sql;
mod writing;

pub use cell_text::CellText;
pub use dialect::Quoting;
pub use lines::{Delimited, Style, read_mark};
pub use reading::TextReading;
pub use sql::Inserts;
pub use writing::{LineFormat, TextWriting};
#[cfg(feature = "hadoop")]
pub use {cell_text::push_iso, dialect::one_character};
