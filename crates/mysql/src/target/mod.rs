//! A job's targets, as both the writer and the ledger need them: settings, tables and connections.

mod config;
mod connection;
mod fence;
mod initial_state;
mod keyed_upsert;
mod lookup;
mod table;
mod task;

pub use config::{Config, TableOptions, WriteMode, WriterOptions};
pub(crate) use connection::{LoadObstacle, SessionRules, TargetConnection, prepare_as_jdbc};
pub use fence::Fence;
pub use initial_state::InitialState;
pub(crate) use initial_state::count_up_to;
pub(crate) use keyed_upsert::HOLDER;
pub use keyed_upsert::KeyedUpsert;
pub(crate) use table::{Placement, Table, Triggers, check_width, has_row};
pub use task::WriteTask;
