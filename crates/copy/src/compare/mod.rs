//! `datax-rs verify`: compares two databases, or a job's two sides, and repairs rows.
//!
//! It is here because a repair takes a copy's guard, locks and rules for triggers.

mod databases;
mod definitions;
mod deletes;
mod jobs;
mod repairs;
mod sides;
mod survey;
mod triggers;

pub use databases::verify_databases;
pub use deletes::{is_mass_delete, refuse_mass_delete};
pub use jobs::verify_job;
pub use repairs::{Access, Action, Compared};
pub use sides::Sides;
pub use survey::Survey;
