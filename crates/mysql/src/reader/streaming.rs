//! A sqlx connection to a source, set up as the job asks.

use datax_engine::{Error, Result};
use datax_mysql_client::kill_on_drop::KillOnDrop;
use datax_mysql_client::{DbError, DbResult, Endpoint, Fault, Purpose};
use futures_util::StreamExt;
use sqlx::mysql::MySqlConnection;
use sqlx::{AssertSqlSafe, Connection as _, Executor, Row};

use super::config::{Config, result_settings};

/// sqlx's handshake adds this mode, which makes function names reserved words.
const UNDO_IGNORE_SPACE: &str = "SET sql_mode = IF(FIND_IN_SET('IGNORE_SPACE', @@global.sql_mode), @@sql_mode, \
     TRIM(BOTH ',' FROM REPLACE(CONCAT(',', @@sql_mode, ','), ',IGNORE_SPACE,', ',')))";

pub struct StreamingConnection {
    pub conn: MySqlConnection,
    pub kill_on_drop: KillOnDrop,
}

impl StreamingConnection {
    pub async fn open(config: &Config, endpoint: &Endpoint) -> Result<Self> {
        let at_server = |error: DbError| Error::from(error).at(endpoint.place());
        let conn = endpoint.connect_sqlx().await.map_err(at_server)?;
        let mut streaming = Self { conn, kill_on_drop: KillOnDrop::new(endpoint) };
        let own_settings = format!("{UNDO_IGNORE_SPACE}; {}", endpoint.own_settings());
        streaming.run(own_settings).await.map_err(at_server)?;
        match streaming.run(streaming.kill_on_drop.lock_statement()).await {
            Err(error) if error.fault() == Fault::Connection => return Err(at_server(error)),
            // Some clusters forbid named locks; their statements just cannot be killed.
            _ => {}
        }
        for (index, statement) in config.session.iter().enumerate() {
            let place = format!("{}.session[{index}]", config.path);
            streaming.run(statement.clone()).await.map_err(|error| Error::from(error).at(place))?;
        }
        streaming.run(result_settings(endpoint, Purpose::Working)).await.map_err(at_server)?;
        Ok(streaming)
    }

    pub async fn run(&mut self, statement: String) -> DbResult<()> {
        self.kill_on_drop.watch(self.conn.execute(AssertSqlSafe(statement))).await.map(drop)
    }

    /// Hands on each row of a query whose cells are short texts.
    pub async fn each_row(
        &mut self,
        query: &str,
        mut take: impl FnMut(Vec<Option<String>>) + Send,
    ) -> DbResult<()> {
        let mut rows = self.conn.fetch(AssertSqlSafe(query));
        self.kill_on_drop.busy = true;
        while let Some(row) = self.kill_on_drop.within_timeout(rows.next()).await? {
            let row = row?;
            let text = |index| {
                let bytes = row.try_get_unchecked::<&[u8], _>(index).ok()?;
                Some(String::from_utf8_lossy(bytes).into_owned())
            };
            take((0..row.len()).map(text).collect());
        }
        self.kill_on_drop.busy = false;
        Ok(())
    }

    pub async fn close(self) {
        let _ = self.conn.close().await;
    }
}
