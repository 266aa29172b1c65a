//! The command: compares two databases, or a job's two sides, and repairs rows.

mod databases;
mod definitions;
mod deletes;
mod jobs;
mod repairs;
mod request;
mod sides;
mod survey;
mod triggers;

pub use databases::verify_databases;
pub use definitions::compare_definitions;
pub use deletes::{is_mass_delete, refuse_mass_delete};
pub use jobs::verify_job;
pub use repairs::{Access, Compared};
pub use request::{Action, ExtraRows, VerifyRequest};
pub use sides::Sides;
pub use survey::{leave_out_unreadable, report_redo_log};
