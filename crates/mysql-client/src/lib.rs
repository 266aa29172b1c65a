//! Talking to MySQL and MariaDB.
//!
//! An [`Endpoint`] is a server, a login and the parameters of a JDBC URL. A [`Connection`] to it
//! runs statements, and every [`DbError`] says whose [`Fault`] it is. [`sql`] writes and scans SQL,
//! [`locks`] are named locks, and the other modules each ask the server one kind of question.

pub mod background;
pub mod catalog;
pub mod charsets;
mod clock;
pub mod connection;
pub mod endpoint;
mod enum_error;
pub mod error;
mod grants;
mod identity;
pub mod json;
pub mod kill_on_drop;
pub mod link;
pub mod locks;
mod log_status;
mod log_stream;
mod name_case;
mod own_settings;
pub mod result_column;
pub mod same_data;
mod silence;
pub mod sql;
mod state_table;

pub use catalog::{TableColumn, indexes};
pub use clock::{Clock, RepeatedTimes, system_offsets};
pub use connection::{Connection, MANY_TABLES, Purpose, TABLES_AT_ONCE};
pub use endpoint::{Endpoint, JdbcUrl};
pub use enum_error::EnumError;
pub use error::{DbError, DbResult, Fault};
pub use grants::{Grants, is_database_among};
pub use identity::Identity;
pub use log_status::{LogPosition, LogStatus};
pub use log_stream::LogStream;
pub use name_case::NameCase;
pub use own_settings::job_sets;
pub use result_column::ResultColumn;
pub use state_table::{StateTable, is_state_table, json_literal};
