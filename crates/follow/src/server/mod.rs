//! Questions to a server about itself and its log.

mod completeness;
mod failover;
mod writers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datax_binlog::{LoggedDatabase, SERVER_ID};
use datax_database::TableMap;
use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::{Connection, DbResult, Endpoint, LogPosition, LogStatus};
pub use writers::OpenWriters;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const SETTINGS: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'server_id', 'binlog_format', \
    'binlog_row_image', 'log_slave_updates', 'log_replica_updates', 'binlog_order_commits', 'sync_binlog', 'gtid_mode', 'wsrep_on', \
    'wsrep_gtid_mode', 'binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')";

/// The source, or the target where its own log is read.
pub struct Server {
    pub conn: Connection,
    pub log: LoggedDatabase,
    settings: HashMap<String, String>,
}

impl Server {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let conn = Connection::connect(endpoint).await?;
        Self::ask(conn, endpoint).await.map_err(|error| Error::from(error).at(endpoint.place()))
    }

    async fn ask(mut conn: Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let query =
            format!("SELECT {SERVER_ID}, IFNULL(DATABASE(), ''), @@lower_case_table_names > 0");
        let (server, database, ignores_case) = conn.row(&query).await?;
        let settings: HashMap<String, String> = conn.rows(SETTINGS).await?.into_iter().collect();
        let number = |name| settings.get(name)?.parse::<f64>().ok().filter(|&number| number > 0.0);
        let seconds = number("binlog_expire_logs_seconds")
            .or(number("expire_logs_days").map(|days| days * 86_400.0));
        let is_purged =
            settings.get("binlog_expire_logs_auto_purge").is_none_or(|value| value == "ON");
        let log = LoggedDatabase {
            endpoint: endpoint.clone(),
            database,
            ignores_case,
            server,
            is_mariadb: conn.is_mariadb(),
            marks_doubles: conn.is_mysql_8_or_9(),
            collations: Arc::new(Collations::fetch(&mut conn).await?),
            retention: seconds
                .filter(|_| is_purged)
                .map(|seconds| Duration::from_secs(seconds as u64)),
        };
        Ok(Self { conn, log, settings })
    }

    /// A global variable as it was at the login; empty if the server lacks it.
    pub fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }

    /// Takes a new connection. Fails if the address has moved to another server, which old connections
    /// need not notice.
    pub async fn reconnect(&mut self) -> Result<()> {
        let new = Self::connect(&self.log.endpoint).await?;
        if new.log.server != self.log.server {
            return Err(self.log.is_another_server());
        }
        std::mem::replace(self, new).conn.close().await;
        Ok(())
    }

    pub async fn log_end(&mut self) -> Result<LogPosition> {
        let asking = tokio::time::timeout(ANSWER_TIMEOUT, LogStatus::fetch(&mut self.conn)).await;
        let status = match asking {
            Ok(Ok(status)) => status.ok_or_else(|| {
                Error::fatal(
                    "its binary log is off; turn it on, and run copy --follow with --restart",
                )
            }),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(Error::transient(format_args!("no answer within {ANSWER_TIMEOUT:?}"))),
        };
        status.map(|status| status.end).map_err(|error| error.at(self.log.endpoint.place()))
    }

    /// Its one database, or all that the `map` chooses.
    pub async fn databases(&mut self, map: &TableMap) -> DbResult<Vec<String>> {
        if !self.log.database.is_empty() {
            return Ok(vec![self.log.database.clone()]);
        }
        let all = self.conn.rows::<String>("SHOW DATABASES").await?;
        Ok(all.into_iter().filter(|name| map.target_database(name).is_some()).collect())
    }

    /// The server's clock, in microseconds since 1970.
    pub async fn now(&mut self) -> DbResult<u64> {
        self.conn.row("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS UNSIGNED)").await
    }
}
