//! A target table as a run found it, to tell later whether it is still that run's.

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult};
use serde::{Deserialize, Serialize};

use super::table::Table;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct InitialState {
    pub was_empty: bool,
    /// When the table was created, in seconds since 1970, if the server says.
    created: Option<i64>,
}

impl InitialState {
    pub async fn fetch(conn: &mut Connection, table: &Table) -> DbResult<Self> {
        let was_empty = count_up_to(conn, table, 1).await? == 0;
        Ok(Self { was_empty, created: created(conn, table).await? })
    }

    pub async fn is_replaced(self, conn: &mut Connection, table: &Table) -> DbResult<bool> {
        Ok(created(conn, table).await? != self.created)
    }
}

pub async fn count_up_to(conn: &mut Connection, table: &Table, max: u64) -> DbResult<u64> {
    conn.row(&format!("SELECT COUNT(*) FROM (SELECT 1 FROM {} LIMIT {max}) counted", table.name))
        .await
}

async fn created(conn: &mut Connection, table: &Table) -> DbResult<Option<i64>> {
    conn.row(&format!(
        "SELECT CAST(MAX(UNIX_TIMESTAMP(CREATE_TIME)) AS SIGNED) FROM information_schema.TABLES \
         WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        utf8_literal(&table.resolved.0),
        utf8_literal(&table.resolved.1)
    ))
    .await
}
