//! `datax-rs copy`: a whole database, with no job file.
//!
//! Both sides are surveyed, and all is decided, before anything is written. The rows then go
//! through an ordinary job, between the steps that make and finish the schema.
//!
//! A [`Request`] is surveyed into a [`DatabaseCopy`], whose steps [`run_copy`] takes in order.

mod accounts;
mod after_rows;
mod before_rows;
mod bulk;
mod compare;
mod database_copy;
mod decide;
mod dropped_triggers;
mod earlier_run;
mod fit;
pub mod followed;
mod guard;
mod job;
mod listing;
mod location;
mod locks;
mod objects;
mod origins;
mod orphans;
mod pending;
mod place;
mod pool;
mod predictions;
mod request;
mod rules;
mod run;
mod script;
mod sequences;
mod source;
mod source_changes;
mod summary;
mod survey;
mod table_copy;
mod target;
mod trial;
mod watermarks;

pub use bulk::restore_abandoned;
pub use compare::{
    Action, Sides, Survey, is_mass_delete, refuse_mass_delete, verify_databases, verify_job,
};
pub use database_copy::DatabaseCopy;
pub use datax_mysql_schema::Remarks;
pub use guard::jobs::PLUGIN;
pub use listing::Listing;
pub use location::Location;
pub use origins::Provenance;
pub use place::Place;
pub use predictions::UNPREDICTABLE;
pub use request::{ExtraRows, IfExists, Incremental, Request, is_our_own};
pub use rules::Rules;
pub use run::{abandon_copy, run_copy};
pub use source::Source;
pub use summary::CopySummary;
