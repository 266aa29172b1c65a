//! Whether a server's log holds all that happens to a database.

use std::collections::BTreeSet;

use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{DbResult, Identity, LogStatus};
use mysql_async::Row;

use super::Server;
use crate::state::Mark;

/// Those of both servers must fit the record's column. Any further table counts as written.
const MAX_STAMPS: usize = 2000;

impl Server {
    /// `None` if the login may not ask, and no replication is seen to run.
    pub async fn is_replica(&mut self) -> DbResult<Option<bool>> {
        for query in ["SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"] {
            if let Some(channels) = unless_refused(self.conn.rows::<Row>(query).await)? {
                return Ok(Some(!channels.is_empty()));
            }
        }
        let query = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Slaves_running', 'Slave_running')";
        let running: Vec<(String, String)> = self.conn.rows(query).await?;
        Ok(running.iter().any(|(_, value)| value != "0" && value != "OFF").then_some(true))
    }

    pub fn is_galera_node(&self) -> bool {
        self.setting("wsrep_on") == "ON"
    }

    fn logs_what_it_applies(&self) -> bool {
        ["log_slave_updates", "log_replica_updates"].iter().any(|name| self.setting(name) == "ON")
    }

    /// The remedy, if the server is known to apply other servers' changes without logging them.
    pub async fn silent_replication(&mut self) -> DbResult<Option<String>> {
        let role = match () {
            () if self.logs_what_it_applies() => return Ok(None),
            () if self.is_galera_node() => "a Galera node",
            () if self.is_replica().await? == Some(true) => "a replica",
            () => return Ok(None),
        };
        Ok(Some(format!(
            "set log_slave_updates (log_replica_updates) in its configuration and restart it, as it is {role}"
        )))
    }

    /// How far MariaDB has replicated, unless it logs that. Any login may ask, also once replication
    /// has stopped.
    pub async fn unlogged(&mut self) -> DbResult<Option<String>> {
        match self.log.is_mariadb && !self.logs_what_it_applies() {
            true => self.conn.row("SELECT @@gtid_slave_pos").await,
            false => Ok(None),
        }
    }

    /// `None` for a server that does not say when it started.
    pub async fn mark(&mut self) -> DbResult<Option<Mark>> {
        let Some(Identity { name, started, .. }) = Identity::fetch(&mut self.conn).await? else {
            return Ok(None);
        };
        let life = format!("{name} {started} {}", self.unlogged().await?.unwrap_or_default());
        let status = unless_refused(LogStatus::fetch(&mut self.conn).await)?.flatten();
        Ok(Some(Mark {
            life,
            time: self.now().await? / 1_000_000,
            log_end: status.map(|status| status.end),
            stamps: BTreeSet::new(),
        }))
    }

    /// Why its log may lack a change since the `mark`, as the end of a sentence about the server.
    pub async fn gap_since(&mut self, mark: Option<&Mark>) -> Result<Option<&'static str>> {
        let (Some(mark), Some(now)) = (mark, self.mark().await?) else {
            return Ok(Some("was not recorded by the last verify"));
        };
        let status = unless_refused(LogStatus::fetch(&mut self.conn).await)?;
        let is_silent = self.silent_replication().await?.is_some()
            || !self.logs_what_it_applies()
                && !self.log.is_mariadb
                && self.is_replica().await?.is_none();
        Ok(match status {
            _ if self.setting("log_bin") != "ON" => Some("has no binary log"),
            Some(Some(status)) if status.has_filters() => {
                Some("filters its binary log with binlog_do_db or binlog_ignore_db")
            }
            _ if status.is_none() || mark.log_end.is_none() => {
                Some("does not grant this login REPLICATION CLIENT and REPLICATION SLAVE")
            }
            _ if is_silent => Some("may apply changes that it does not log"),
            _ if now.life != mark.life => Some("has restarted or replicated since the last verify"),
            _ => None,
        })
    }

    /// A mark by which [`Self::written_since`] can tell.
    pub async fn mark_with_stamps(&mut self) -> DbResult<Option<Mark>> {
        let Some(mark) = self.mark().await? else { return Ok(None) };
        let stamps =
            self.stamps().await?.into_iter().take(MAX_STAMPS).map(|(_, stamp, _)| stamp).collect();
        Ok(Some(Mark { stamps, ..mark }))
    }

    /// The tables that the storage engine has seen written, emptied or rebuilt since the `mark`, logged or not.
    pub async fn written_since(&mut self, mark: &Mark) -> DbResult<BTreeSet<TableName>> {
        let tables = self.stamps().await?.into_iter();
        let written = tables
            .filter(|(_, stamp, time)| !mark.stamps.contains(stamp) || *time >= Some(mark.time));
        Ok(written.map(|(name, ..)| name).collect())
    }

    /// Each table's name, its stamp, and the second of its last write; the largest first.
    async fn stamps(&mut self) -> DbResult<Vec<(TableName, u32, Option<u64>)>> {
        let (name, chosen) = match self.log.database.is_empty() {
            true => (
                "TABLE_SCHEMA, TABLE_NAME",
                "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')",
            ),
            false => ("TABLE_NAME", "= DATABASE()"),
        };
        let query = format!(
            "SET sql_notes = 1 /*!80003 , information_schema_stats_expiry = 0 */; \
             SELECT TABLE_SCHEMA, TABLE_NAME, CRC32(CONCAT_WS(' ', {name}, CREATE_TIME, '-', UPDATE_TIME, TABLE_ROWS = 0)), \
             CAST(UNIX_TIMESTAMP(UPDATE_TIME) AS UNSIGNED) FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA {chosen} AND TABLE_TYPE <> 'VIEW' ORDER BY DATA_LENGTH DESC"
        );
        let named = |(database, table, stamp, time)| (TableName { database, table }, stamp, time);
        Ok(self.conn.rows_among(&query).await?.into_iter().map(named).collect())
    }
}
