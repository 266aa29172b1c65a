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
    pub async fn fetch_each(conn: &mut Connection, tables: &[Table]) -> DbResult<Vec<Self>> {
        let each = |query: fn(&Table) -> String| Vec::from_iter(tables.iter().map(query));
        let counts: Vec<u64> = conn.row_of_each(&each(|table| counting(table, 1))).await?;
        let answers = counts.into_iter().zip(conn.row_of_each(&each(creation)).await?);
        Ok(answers.map(|(rows, created)| Self { was_empty: rows == 0, created }).collect())
    }

    pub async fn is_replaced(self, conn: &mut Connection, table: &Table) -> DbResult<bool> {
        Ok(conn.row::<Option<i64>>(&creation(table)).await? != self.created)
    }
}

pub async fn count_up_to(conn: &mut Connection, table: &Table, max: u64) -> DbResult<u64> {
    conn.row(&counting(table, max)).await
}

fn counting(table: &Table, max: u64) -> String {
    format!("SELECT COUNT(*) FROM (SELECT 1 FROM {} LIMIT {max}) counted", table.name)
}

fn creation(table: &Table) -> String {
    format!(
        "SELECT CAST(MAX(UNIX_TIMESTAMP(CREATE_TIME)) AS SIGNED) FROM information_schema.TABLES \
         WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        utf8_literal(&table.resolved.0),
        utf8_literal(&table.resolved.1)
    )
}
