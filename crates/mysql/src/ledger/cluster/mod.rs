//! The ledger's part in a cluster run. A worker stamps only its own group's rows.

mod failures;
mod receipt;
mod run;
mod worker;

pub use run::MysqlClusterRun;
