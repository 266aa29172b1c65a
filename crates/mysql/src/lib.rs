//! mysqlreader and mysqlwriter. sqlx streams the source's rows; mysql_async writes, and asks the
//! questions whose answers sqlx does not expose.

mod charsets;
mod clock;
mod endpoint;
mod error;
mod identity;
mod indexes;
mod leash;
mod link;
mod reader;
mod sql;
mod verify;
mod writer;

pub use endpoint::JdbcUrl;
pub use leash::wait_for_kills;
pub use reader::MysqlReader;
pub use verify::{OtherRows, Verifier};
pub use writer::MysqlWriter;
