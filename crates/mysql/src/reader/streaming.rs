//! A sqlx connection to a source, set up as the job asks.

use datax_engine::{Error, Result};
use datax_mysql_client::endpoint::KEPT_STATEMENTS;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::kill_on_drop::KillOnDrop;
use datax_mysql_client::{DbError, DbResult, Endpoint, Fault, Purpose};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use sqlx::mysql::{MySql, MySqlConnection, MySqlQueryResult, MySqlRow};
use sqlx::{AssertSqlSafe, Connection as _, Decode, Either, Executor, Row};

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
        let settings = format!("{UNDO_IGNORE_SPACE}; {}", endpoint.own_settings());
        let (lock, for_results) =
            (streaming.kill_on_drop.lock_statement(), result_settings(endpoint, Purpose::Working));
        // One round trip does for all, unless a part is refused.
        if config.session.is_empty() {
            let outcome = streaming.run(format!("{settings}; {lock}; {for_results}")).await;
            if unless_refused(outcome).map_err(at_server)?.is_some() {
                streaming.kill_on_drop.note_lock(Ok(())).map_err(at_server)?;
                return Ok(streaming);
            }
        }
        streaming.run(settings).await.map_err(at_server)?;
        let locking = streaming.run(lock).await;
        streaming.kill_on_drop.note_lock(locking).map_err(at_server)?;
        for (index, statement) in config.session.iter().enumerate() {
            let place = format!("{}.session[{index}]", config.path);
            streaming.run(statement.clone()).await.map_err(|error| Error::from(error).at(place))?;
        }
        streaming.run(for_results).await.map_err(at_server)?;
        Ok(streaming)
    }

    /// The check asks its questions through the other driver, which can log in where this one cannot.
    pub async fn test_login(endpoint: &Endpoint) -> Result<()> {
        let conn = endpoint.connect_sqlx().await.map_err(|error| match error.code() {
            Some(1045) => DbError::Other(format!(
                "the driver that reads rows cannot log in: {error}. A mysql_native_password account needs a password that is not empty"
            )),
            _ => error,
        });
        match conn {
            Ok(conn) => _ = conn.close().await,
            // The tasks will try again.
            Err(error) if error.fault() == Fault::Connection => {}
            Err(error) => return Err(Error::from(error).at(endpoint.place())),
        }
        Ok(())
    }

    pub async fn run(&mut self, statement: String) -> DbResult<()> {
        self.kill_on_drop.watch(self.conn.execute(AssertSqlSafe(statement))).await.map(drop)
    }

    /// The rows of statements that each give a name and a value.
    pub async fn pairs(&mut self, statements: &str) -> DbResult<Vec<(String, String)>> {
        let rows = self.kill_on_drop.watch(self.conn.fetch_all(AssertSqlSafe(statements))).await?;
        let text =
            |row: &MySqlRow, at| String::from_utf8_lossy(row.cell(at).unwrap_or_default()).into();
        Ok(rows.iter().map(|row| (text(row, 0), text(row, 1))).collect())
    }

    /// Sends a query. If its rows are not read to their end, dropping the connection kills it.
    pub async fn query(&mut self, sql: String) -> DbResult<ResultRows<'_>> {
        if self.conn.cached_statements_size() >= KEPT_STATEMENTS {
            self.kill_on_drop.watch(self.conn.clear_cached_statements()).await?;
        }
        self.kill_on_drop.busy = true;
        // A query with arguments, though it has none, takes the binary protocol.
        let results = self.conn.fetch_many(sqlx::query(AssertSqlSafe(sql)));
        Ok(ResultRows { results, kill_on_drop: &mut self.kill_on_drop, in_first_result: true })
    }

    pub async fn close(self) {
        let _ = self.conn.close().await;
    }
}

/// A row in the binary protocol.
pub trait SentRow {
    fn width(&self) -> usize;

    /// The cell's bytes, or `None` for NULL.
    fn cell(&self, at: usize) -> Option<&[u8]>;
}

impl SentRow for MySqlRow {
    #[inline]
    fn width(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn cell(&self, at: usize) -> Option<&[u8]> {
        // `is_null` takes a zero date for NULL; the bytes are missing only for a real one.
        <&[u8] as Decode<MySql>>::decode(self.try_get_raw(at).ok()?).ok()
    }
}

pub struct ResultRows<'a> {
    results: BoxStream<'a, sqlx::Result<Either<MySqlQueryResult, MySqlRow>>>,
    kill_on_drop: &'a mut KillOnDrop,
    in_first_result: bool,
}

impl ResultRows<'_> {
    #[inline]
    pub async fn next(&mut self) -> DbResult<Option<MySqlRow>> {
        loop {
            // Only a real wait for the server pays for a timer.
            let next = match self.results.next().now_or_never() {
                Some(next) => next,
                None => self.kill_on_drop.within_timeout(self.results.next()).await?,
            };
            match next.transpose()? {
                Some(Either::Right(row)) if self.in_first_result => return Ok(Some(row)),
                // As in Java, a procedure's later results are not the task's rows.
                Some(_) => self.in_first_result = false,
                None => {
                    self.kill_on_drop.busy = false;
                    return Ok(None);
                }
            }
        }
    }
}
