//! mysqlreader and mysqlwriter, and the copy of a whole database. sqlx streams the source's rows;
//! mysql_async writes, and asks the questions whose answers sqlx does not expose.

mod charsets;
mod clock;
mod connection;
mod copy;
mod endpoint;
mod error;
mod grants;
mod identity;
mod indexes;
mod kill_on_drop;
mod locks;
mod name_case;
mod pre_sql_guard;
mod reader;
mod same_data;
mod schema;
mod server_load;
mod sql;
mod verify;
mod writer;

pub use copy::{DatabaseCopy, IfExists, Incremental, Location, Request};
pub use endpoint::JdbcUrl;
pub use kill_on_drop::wait_for_kills;
pub use pre_sql_guard::PreSqlGuard;
pub use reader::MysqlReader;
pub use schema::TableCreator;
pub use server_load::{LoadWatch, Servers};
pub use verify::{OtherRows, Verifier};
pub use writer::{ClusterRun, GroupProgress, MysqlWriter, Phase, Progress};
