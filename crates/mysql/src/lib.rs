//! mysqlreader and mysqlwriter. sqlx streams the source's rows; mysql_async writes, and asks the
//! questions whose answers sqlx does not expose.

mod charsets;
mod clock;
mod endpoint;
mod error;
mod leash;
mod link;
mod reader;
mod sql;
mod writer;

pub use endpoint::JdbcUrl;
pub use leash::wait_for_kills;
pub use reader::MysqlReader;
pub use writer::MysqlWriter;
