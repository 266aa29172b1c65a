//! Whether a target's definitions are a source's, however each server prints them.

mod objects;
mod probe;
mod tables;
mod words;

pub use objects::compare_objects;
pub use tables::{compare_tables, respellings};
pub use words::Drift;
