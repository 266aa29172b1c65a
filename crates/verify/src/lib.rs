//! Proof that a target holds a source's rows, and the repair of those that differ.
//!
//! A [`PairRequest`] is described into a [`TablePair`]. A [`Comparer`] streams both sides and gives
//! [`Findings`], which a [`Repair`] can apply and a [`Verdict`] puts into words.

mod job;
mod repair;
mod rows;
mod verdict;

pub use job::{JobPairs, JobSides, PLUGIN};
pub use repair::{Repair, RepairSession};
pub use rows::{Comparer, Difference, Findings, PairRequest, Pairing, Subset, TablePair};
pub use verdict::{DefinitionVerdict, Repaired, Subject, TableVerdict, Verdict};
