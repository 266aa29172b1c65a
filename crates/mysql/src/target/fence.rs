//! Lets the owner of a job keep its writers from committing once the tables are no longer its own.

use async_trait::async_trait;
use datax_mysql_client::{Connection, DbResult};

/// `table` is as the tasks name it.
#[async_trait]
pub trait Fence: Send + Sync {
    /// Fails unless `conn` may now make that many rows of the table permanent.
    async fn admit(&self, conn: &mut Connection, table: &str, rows: u64) -> DbResult<()>;

    /// Says that rows which were admitted are permanent.
    fn confirm(&self, table: &str, rows: u64);
}
