//! mysqlreader and mysqlwriter.
//!
//! [`reader`] checks and splits a job's queries, and streams their rows through sqlx. [`writer`]
//! sends them by LOAD DATA or INSERT to the tables that [`target`] describes, and commits each batch
//! together with its row in the [`ledger`]. [`PLUGIN`] presents both to the engine.

mod create_table;
pub mod ledger;
mod plugin;
mod pre_sql_guard;
pub mod reader;
mod server_load;
pub mod target;
pub mod writer;

pub use plugin::{PLUGIN, mysql_sides};
pub use pre_sql_guard::{tables_read, write_reaching_source};
pub use reader::MysqlReader;
pub use server_load::Servers;
pub use writer::MysqlWriter;
