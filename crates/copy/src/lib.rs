//! `datax-rs copy`: a whole database, with no job file.
//!
//! Both sides are surveyed, and all is decided, before anything is written. A [`CopyRequest`] becomes
//! a [`DatabaseCopy`], with an action for each table and one list of DDL steps. [`run_copy`] runs those
//! steps around an ordinary job, which moves the rows; `--dry-run` prints them instead.

mod accounts;
mod after_rows;
mod before_rows;
mod bulk;
mod database_copy;
mod decide;
mod earlier_run;
mod fit;
mod job;
mod objects;
mod origins;
mod orphans;
mod planning;
mod predictions;
mod referring_keys;
mod request;
mod run;
mod source_changes;
mod steps;
mod subset;
mod summary;
mod table_copy;
mod trial;

pub use accounts::update_accounts;
pub use database_copy::DatabaseCopy;
pub use datax_mysql_schema::Remarks;
pub use predictions::UNPREDICTABLE;
pub use request::{CopyRequest, Handover, IfExists, Incremental};
pub use run::{abandon_copy, run_copy};
pub use summary::CopySummary;
