//! The ledger: a table in each target database, with a row for each task and, in the first, one
//! for the run. A batch's transaction advances its task's row, so the two commit together.
//!
//! Each takeover stamps the rows with a new epoch, which fences off the earlier owner.

mod cluster;
mod commits;
mod layout;
mod ledger_table;
mod ownership;
mod record;
mod steps;
mod store;
mod summary;
mod takeover;
mod targets;

pub(crate) use cluster::MysqlClusterRun;
pub(crate) use commits::ownership_lost;
pub use store::MysqlLedger;
pub use summary::{RecordedTable, RecordedTables};
