//! Questions to the source about itself and its log.

use std::time::Duration;

use datax_binlog::Source;
use datax_copy::Rules;
use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, Endpoint, LogPosition, LogStatus};

use crate::state::Record;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub struct SourceServer {
    pub conn: Connection,
    pub source: Source,
    /// Stays the same for as long as positions in its log mean the same.
    pub id: String,
}

impl SourceServer {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut conn = Connection::connect(endpoint).await?;
        let query = "SELECT CONCAT('' /*!50700 , @@server_uuid */ /*M! , @@server_id */), DATABASE(), @@lower_case_table_names > 0";
        let (id, database, ignores_case) =
            conn.row(query).await.map_err(|error| Error::from(error).at(endpoint.place()))?;
        Ok(Self { conn, source: Source { endpoint: endpoint.clone(), database, ignores_case }, id })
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

    /// The tables that a snapshot of these must lock. In MySQL 5.7 and MariaDB, a cascade changes a
    /// table without waiting for its lock.
    pub async fn with_cascading_parents(
        &mut self,
        tables: &[String],
        rules: &Rules,
    ) -> Result<Vec<String>> {
        let query = "SELECT c.TABLE_NAME, t.TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS c \
            JOIN information_schema.TABLES t ON t.TABLE_SCHEMA = DATABASE() AND t.TABLE_NAME = c.REFERENCED_TABLE_NAME \
            WHERE c.CONSTRAINT_SCHEMA = DATABASE() AND c.UNIQUE_CONSTRAINT_SCHEMA = DATABASE() \
            AND CONCAT(c.DELETE_RULE, c.UPDATE_RULE) REGEXP 'CASCADE|SET'";
        let (keys, mut tables) =
            (self.conn.rows::<(String, String)>(query).await?, tables.to_vec());
        let rename = |(child, parent): &(String, String)| {
            Some((rules.target_name(child)?.to_owned(), rules.target_name(parent)?.to_owned()))
        };
        let keys: Vec<_> = keys.iter().filter_map(rename).collect();
        while let Some((_, parent)) =
            keys.iter().find(|(child, parent)| tables.contains(child) && !tables.contains(parent))
        {
            tables.push(parent.clone());
        }
        Ok(tables)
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
