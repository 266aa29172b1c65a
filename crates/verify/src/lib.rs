//! `datax-rs verify`, and `--verify`: proof that a target holds a source's rows, and the repair of
//! those that differ.
//!
//! [`verify_databases`] and [`verify_job`] are the command. Below them, a [`PairRequest`] is described
//! into a [`TablePair`]. A [`Comparer`] streams both sides and gives [`Findings`], which a [`Repair`]
//! can apply and a [`Verdict`] puts into words. Rows are compared in a form that no copy uses.

mod command;
mod job;
mod progress;
mod repair;
mod rows;
mod verdict;

pub use command::{
    Access, Action, Compared, ExtraRows, Sides, VerifyRequest, compare_definitions, is_mass_delete,
    leave_out_unreadable, refuse_mass_delete, report_redo_log, verify_databases, verify_job,
};
pub use job::{JobPairs, JobSides, PLUGIN};
pub use repair::{Destination, Repair, RepairSession};
pub use rows::{Comparer, Difference, Findings, PairRequest, Pairing, Subset, TablePair};
pub use verdict::{DefinitionVerdict, Repaired, Subject, TableVerdict, Verdict};
