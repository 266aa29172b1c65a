//! A target table as a run found it, to tell later whether it is still that run's.

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::error::DbResult;
use crate::link::Link;
use crate::sql::utf8_literal;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    pub was_empty: bool,
    /// In seconds since 1970, where the server says.
    created: Option<i64>,
}

impl Origin {
    pub async fn fetch(link: &mut Link, table: &Table) -> DbResult<Self> {
        let was_empty = count_up_to(link, table, 1).await? == 0;
        Ok(Self { was_empty, created: created(link, table).await? })
    }

    pub async fn is_replaced(self, link: &mut Link, table: &Table) -> DbResult<bool> {
        Ok(created(link, table).await? != self.created)
    }
}

pub async fn count_up_to(link: &mut Link, table: &Table, most: u64) -> DbResult<u64> {
    link.row(&format!("SELECT COUNT(*) FROM (SELECT 1 FROM {} LIMIT {most}) counted", table.name))
        .await
}

async fn created(link: &mut Link, table: &Table) -> DbResult<Option<i64>> {
    link.row(&format!(
        "SELECT CAST(MAX(UNIX_TIMESTAMP(CREATE_TIME)) AS SIGNED) FROM information_schema.TABLES \
         WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        utf8_literal(&table.resolved.0),
        utf8_literal(&table.resolved.1)
    ))
    .await
}
