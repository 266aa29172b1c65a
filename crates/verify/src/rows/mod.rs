//! Comparing the rows of two sides.

mod canonical;
mod checksums;
mod comparer;
mod describe;
mod digests;
mod findings;
pub mod literals;
mod pair;
mod partitions;
mod row;
mod scan;
mod selected;
mod spool;
mod subset;
mod unmatched;

pub use comparer::Comparer;
pub use describe::{PairRequest, Pairing};
pub use findings::{Difference, Findings};
pub use pair::{ComparedColumn, TablePair};
pub use row::{Cell, Field, Row};
pub(crate) use scan::{count, numbers};
pub use subset::Subset;
