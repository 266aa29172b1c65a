//! Lets the owner of a job keep its writers from committing once the tables are no longer its own.

use async_trait::async_trait;
use datax_mysql_client::{Connection, DbResult};

/// `table` is as the tasks name it.
#[async_trait]
pub trait Fence: Send + Sync {
    /// Fails unless `conn` may now make rows of the table permanent. A later owner ends that connection
    /// or waits for it, so the answer still holds for a commit that follows shortly.
    async fn admit(&self, conn: &mut Connection, table: &str) -> DbResult<()>;

    /// Says that so many rows are about to become permanent.
    fn announce(&self, _table: &str, _rows: u64) {}

    /// Says that rows which were announced are permanent.
    fn confirm(&self, _table: &str, _rows: u64) {}
}
