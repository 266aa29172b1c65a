//! Splits a table into key ranges of about equal row count.

mod estimate;
mod key;
mod ranges;
mod sample;

pub use key::{is_usable, unordered_key};
pub use ranges::{by_key, by_key_without_nulls};
