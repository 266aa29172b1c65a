//! Where a server's binary log ends.

use std::cmp::Ordering;
use std::fmt;

use mysql_async::Row;
use serde::{Deserialize, Serialize};

use crate::connection::{Connection, field};
use crate::error::{DbError, DbResult, SYNTAX_ERROR};

/// A place in one server's log. Commands compare, print and store positions; only the log's reader
/// and the report of a snapshot need their parts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    file: String,
    offset: u64,
}

pub struct LogStatus {
    pub end: LogPosition,
    /// The only databases that are logged, with commas between them; empty if there is no such filter.
    pub only_databases: String,
    pub ignored_databases: String,
}

impl LogStatus {
    /// `None` if the log is off.
    pub async fn fetch(conn: &mut Connection) -> DbResult<Option<Self>> {
        Ok(Self::ask(conn).await?.1.first().and_then(Self::of_row))
    }

    /// A filter goes by a session's current database, and so can drop DDL on any other.
    pub fn has_filters(&self) -> bool {
        !(self.only_databases.is_empty() && self.ignored_databases.is_empty())
    }

    /// The statement by which this server gives it.
    pub async fn query(conn: &mut Connection) -> DbResult<&'static str> {
        Ok(Self::ask(conn).await?.0)
    }

    async fn ask(conn: &mut Connection) -> DbResult<(&'static str, Vec<Row>)> {
        let (new, old) = ("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS");
        match conn.rows(new).await {
            Err(error) if error.code() == Some(SYNTAX_ERROR) => Ok((old, conn.rows(old).await?)),
            rows => Ok((new, rows?)),
        }
    }

    /// Parses the answer to [`Self::query`].
    pub fn of_row(row: &Row) -> Option<Self> {
        let cell = |name| field(row, name).unwrap_or_default();
        let end = LogPosition { file: cell("File"), offset: cell("Position").parse().ok()? };
        Some(Self {
            end,
            only_databases: cell("Binlog_Do_DB"),
            ignored_databases: cell("Binlog_Ignore_DB"),
        })
    }

    /// How many transactions are in the log, or about to be, and not yet visible. They are its last
    /// ones, unless `binlog_order_commits` is off.
    pub async fn commits_under_way(conn: &mut Connection) -> DbResult<u64> {
        if conn.is_mariadb() {
            let end = Self::fetch(conn).await?.map(|status| status.end);
            let visible = LogPosition::of_snapshot(&conn.rows(LogPosition::OF_SNAPSHOT).await?);
            return Ok(u64::from(visible < end));
        }
        // A transaction owns its GTID, or counts as anonymous, from before it is logged until it is visible.
        let query = "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'; \
                     SELECT 'owned', LENGTH(@@global.gtid_owned) - LENGTH(REPLACE(@@global.gtid_owned, '#', ''))";
        match conn.rows_among::<(String, u64)>(query).await?[..] {
            [(_, anonymous), (_, owned)] => Ok(anonymous + owned),
            _ => Err(DbError::Other(
                "the server does not say which commits are under way".to_owned(),
            )),
        }
    }
}

impl LogPosition {
    pub fn new(file: String, offset: u64) -> Self {
        Self { file, offset }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The start of the file after this one.
    pub fn next_file(&self) -> Option<Self> {
        let (base, number) = self.file.rsplit_once('.')?;
        let file = format!("{base}.{:06}", number.parse::<u64>().ok()?.checked_add(1)?);
        Some(Self { file, offset: 4 })
    }

    /// Moves on within the file. An earlier `offset` changes nothing.
    pub fn advance_to(&mut self, offset: u64) {
        self.offset = self.offset.max(offset);
    }

    /// Asks where the session's snapshot is in the log. Without a snapshot, MariaDB gives the end of
    /// the last visible commit.
    pub const OF_SNAPSHOT: &str = "SHOW STATUS LIKE 'binlog_snapshot_%'";

    /// Parses the answer to [`Self::OF_SNAPSHOT`].
    pub fn of_snapshot(status: &[(String, String)]) -> Option<Self> {
        let value = |wanted| {
            let found = status.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value).filter(|value| !value.is_empty())
        };
        let offset = value("binlog_snapshot_position")?.parse().ok()?;
        Some(Self { file: value("binlog_snapshot_file")?.clone(), offset })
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
