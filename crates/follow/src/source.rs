//! Questions to the source about itself and its log.

use std::time::Duration;

use datax_binlog::LoggedDatabase;
use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, Endpoint, LogPosition, LogStatus};

use crate::state::Record;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub struct SourceServer {
    pub conn: Connection,
    pub source: LoggedDatabase,
    /// Stays the same for as long as positions in its log mean the same.
    pub id: String,
    /// Whether its commits become visible in the order of its log.
    pub orders_commits: bool,
}

impl SourceServer {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut conn = Connection::connect(endpoint).await?;
        let query = "SELECT CONCAT('' /*!50700 , @@server_uuid */ /*M! , @@server_id */), DATABASE(), @@lower_case_table_names > 0, \
                     1 /*!50700 AND @@binlog_order_commits */";
        let (id, database, ignores_case, orders_commits) =
            conn.row(query).await.map_err(|error| Error::from(error).at(endpoint.place()))?;
        Ok(Self {
            conn,
            source: LoggedDatabase { endpoint: endpoint.clone(), database, ignores_case },
            id,
            orders_commits,
        })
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
        status.map(|status| status.end).map_err(|error| error.at(self.source.endpoint.place()))
    }

    /// Fails unless it is the source of the `record`, and its log still reaches that position.
    pub async fn check(&mut self, record: &Record) -> Result<()> {
        if !self.source.is_database(&record.state.database) || self.id != record.state.server {
            return Err(Error::fatal(format_args!(
                "the target follows {}, and {} is another server or database; name that source, or run copy --follow with --restart to repair the target from this one",
                record.state.source, self.source.endpoint
            )));
        }
        match (&record.checkpoint, self.log_end().await?) {
            (Some(at), end) if end < at.position => Err(self.source.history_is_gone(
                at,
                &format!("the source has lost history, as its log now ends at {end}"),
            )),
            _ => Ok(()),
        }
    }
}
