//! mysqlreader. Its job half is in `job`, and its task half in `session`.

mod cells;
mod check;
mod comparable;
mod config;
mod estimate;
mod failover;
mod fingerprint;
mod generation;
mod instant;
mod job;
mod layout;
mod order;
mod origins;
mod own_target;
mod position;
mod queries;
mod recorded;
mod runner;
mod session;
mod shared;
mod snapshot;
mod snapshot_pool;
mod split;
mod streaming;
mod task;
mod task_rows;
mod vectors;
mod volatility;

pub use config::{Config, OwnSplit, Query, TableQuery};
pub use instant::{OneInstant, Scope};
pub use job::MysqlReader;
pub use queries::{Read, SourceQueries};
pub use runner::{QueryRunner, ResultRow, RowSink};
pub use snapshot::ManualSnapshot;
