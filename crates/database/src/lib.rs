//! What every command on two databases, or on two whole servers, needs.
//!
//! [`Databases`] are the two sides as the command line names them, with the [`TableMap`] between
//! their tables. A [`Survey`] reads both into a [`Source`] and a [`Target`].
//! Before any write, the [`guard`] is asked, [`TableLocks`] keep other runs out, and [`state`] tables
//! say what earlier runs have left. A [`DdlStep`] changes a definition in the target, and an
//! [`apply::Applier`] its rows.

pub mod apply;
pub mod bulk;
mod databases;
mod ddl;
mod distance;
pub mod guard;
mod location;
mod origin;
mod ownership;
mod patterns;
mod place;
mod pool;
mod provenance;
mod resolve_rules;
mod rules;
mod sequences;
mod server_settings;
mod source;
pub mod state;
mod subset;
mod survey;
mod table_map;
mod target;

pub use databases::{Databases, SERVER_STATE};
pub use ddl::{DdlStep, test_create_triggers};
pub use location::Location;
pub use origin::{Origin, TableOrigins};
pub use ownership::{LockNames, TableLocks};
pub use place::Place;
pub use pool::Pool;
pub use provenance::{Provenance, ServerRecords};
pub use rules::{OriginColumn, Rules, TableRules};
pub use sequences::Sequence;
pub use server_settings::{Setting, SettingChange};
pub use source::{Shard, Source, SourceDatabase, SourceObject, SourceTable, hidden_kinds};
pub use subset::Subset;
pub use survey::{Locking, Survey, by_database};
pub use table_map::{TableMap, is_system_database};
pub use target::{Target, TargetDatabase, TargetTable};
