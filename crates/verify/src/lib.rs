//! `verify` and `--verify`: proof that the target holds what the job would copy. The servers do
//! the hashing, so no row crosses the network unless its bucket differs.

mod comparison;
mod difference;
mod forms;
mod relation;
mod report;
mod verifier;

pub use verifier::PLUGIN;
