//! mysqlwriter. Its job half is in `job`, and its task half in `session`.

mod binding;
mod check;
mod deadlock_gate;
mod destination;
mod equal_json;
mod hook;
mod ignoring;
mod insert;
mod job;
mod load;
mod mapping;
mod narrowing;
mod notices;
mod quoting;
mod repetition;
mod restart_detector;
mod sample;
mod session;
mod shared;
mod sharing;
mod spelling;
mod statements;

pub(crate) use hook::Hook;
pub(crate) use job::CheckedSources;
pub use job::MysqlWriter;
