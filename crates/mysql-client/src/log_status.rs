//! Where a server's binary log ends.

use std::cmp::Ordering;
use std::fmt;

use mysql_async::Row;
use serde::{Deserialize, Serialize};

use crate::connection::{Connection, field};
use crate::error::{DbResult, SYNTAX_ERROR};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    pub file: String,
    pub offset: u64,
}

pub struct LogStatus {
    pub end: LogPosition,
    /// With commas between them; empty if there is no such filter.
    pub only_databases: String,
    pub ignored_databases: String,
}

impl LogStatus {
    /// `None` if the log is off.
    pub async fn fetch(conn: &mut Connection) -> DbResult<Option<Self>> {
        let rows = match conn.rows::<Row>("SHOW BINARY LOG STATUS").await {
            Err(error) if error.code() == Some(SYNTAX_ERROR) => {
                conn.rows("SHOW MASTER STATUS").await
            }
            rows => rows,
        };
        Ok(rows?.first().and_then(|row| {
            let cell = |name| field(row, name).unwrap_or_default();
            let end = LogPosition { file: cell("File"), offset: cell("Position").parse().ok()? };
            Some(Self {
                end,
                only_databases: cell("Binlog_Do_DB"),
                ignored_databases: cell("Binlog_Ignore_DB"),
            })
        }))
    }
}

impl Ord for LogPosition {
    fn cmp(&self, other: &Self) -> Ordering {
        // A file's number gains a digit after 999999.
        let key = |at: &Self| {
            (at.file.rsplit('.').next().and_then(|number| number.parse::<u64>().ok()), at.offset)
        };
        key(self).cmp(&key(other)).then_with(|| self.file.cmp(&other.file))
    }
}

impl PartialOrd for LogPosition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}
