//! Rows on their way from a reader to a writer, and their conversions to and from text.

mod batch;
mod charset;
mod counters;
mod date_pattern;
mod formats;
mod number;
mod rows;
mod schema;
mod value;
mod zone;

pub use batch::{Batch, Checkpoint, DirtyRecord, Position, Side, TaskProgress};
pub use charset::{Charset, Decoding};
pub use counters::Counters;
pub use date_pattern::DatePattern;
pub use formats::Formats;
pub use rows::{Row, Rows};
pub use schema::{Column, ColumnType, Schema};
pub use value::{DateTime, MICROS_PER_DAY, Time, Value};
pub use zone::{parse_zone, same_clock};
