//! Comparing the rows of two sides.

mod canonical;
mod catalog;
mod checksums;
mod comparer;
pub mod conditions;
mod described;
mod digests;
mod findings;
mod pair;
mod pairing;
mod partitions;
mod row;
mod scan;
mod selected;
mod spool;
mod subset;
mod unmatched;

pub use comparer::Comparer;
pub use findings::{Difference, Findings};
pub use pair::{ComparedColumn, TablePair};
pub use pairing::{PairRequest, Pairing};
pub use row::{ComparedRow, ComparedValue};
pub(crate) use scan::{count, numbers};
pub use subset::Subset;
