//! The `_datax_rs_*` tables that commands keep in a target, one file for each. The ledger is a job's.

pub(crate) mod bulk;
pub mod dropped_triggers;
pub mod followed;
pub(crate) mod origins;
pub mod pending;
pub mod rules;
pub mod watermarks;
