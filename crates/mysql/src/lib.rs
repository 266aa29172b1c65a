//! mysqlreader and mysqlwriter, and the copy of a whole database. sqlx streams the source's rows;
//! mysql_async writes, and asks the questions whose answers sqlx does not expose.

mod busyness;
mod charsets;
mod clock;
mod copy;
mod endpoint;
mod error;
mod grants;
mod identity;
mod indexes;
mod leash;
mod link;
mod locks;
mod name_case;
mod pre_sql_guard;
mod reader;
mod same_data;
mod schema;
mod sql;
mod verify;
mod writer;

pub use busyness::{BusynessWatch, Servers};
pub use copy::{DatabaseCopy, IfExists, Incremental, Location, Request};
pub use endpoint::JdbcUrl;
pub use leash::wait_for_kills;
pub use pre_sql_guard::PreSqlGuard;
pub use reader::MysqlReader;
pub use schema::TableMaker;
pub use verify::{OtherRows, Verifier};
pub use writer::{ClusterRun, GroupProgress, MysqlWriter, Phase, Progress};
