//! Streams a task's rows through sqlx.

use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::data::{Position, Rows, Value};
use datax_engine::plan::Slice;
use datax_engine::plugin::ReaderSession;
use datax_engine::{Error, RecordSender, Result};
use futures_util::{FutureExt, StreamExt};
use sqlx::mysql::{MySql, MySqlConnection, MySqlRow};
use sqlx::{AssertSqlSafe, Column, Connection, Decode, Either, Executor, Row};

use super::cells::Decoder;
use super::columns::Definition;
use super::{ReadTask, Shared, result_settings};
use crate::charsets::Collations;
use crate::endpoint::{Endpoint, KEPT_STATEMENTS};
use crate::error::{DbError, DbResult};
use crate::leash::Leash;
use crate::link::{Purpose, patiently};
use crate::sql::excerpt;

/// sqlx's handshake adds this mode, which makes function names reserved words.
const UNDO_IGNORE_SPACE: &str = "SET sql_mode = IF(FIND_IN_SET('IGNORE_SPACE', @@global.sql_mode), @@sql_mode, \
     TRIM(BOTH ',' FROM REPLACE(CONCAT(',', @@sql_mode, ','), ',IGNORE_SPACE,', ',')))";

pub struct Session {
    shared: Arc<Shared>,
    /// Left by the last task, for the next one on the same server.
    idle: Option<Open>,
}

struct Open {
    server: (usize, usize),
    conn: MySqlConnection,
    leash: Leash,
}

impl Session {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, idle: None }
    }

    async fn open(&mut self, task: &ReadTask, endpoint: &Endpoint) -> Result<Open> {
        let server = (task.connection, task.alternative);
        if let Some(mut open) = self.idle.take_if(|open| open.server == server) {
            if open.conn.cached_statements_size() >= KEPT_STATEMENTS {
                open.leash.watch(open.conn.clear_cached_statements()).await?;
            }
            return Ok(open);
        }
        self.close().await;
        let conn = patiently(endpoint, || endpoint.connect_sqlx()).await?;
        let mut open = Open { server, conn, leash: Leash::new(endpoint) };
        open.run(format!("{UNDO_IGNORE_SPACE}; {}", endpoint.own_settings())).await?;
        // Some clusters forbid named locks; their statements just cannot be killed.
        let _ = open.run(open.leash.fastening_statement()).await;
        for (index, statement) in self.shared.config.session.iter().enumerate() {
            let place = format!("{}.session[{index}]", self.shared.config.path);
            open.run(statement.clone()).await.map_err(|error| Error::from(error).at(place))?;
        }
        open.run(result_settings(endpoint, Purpose::Working)).await?;
        Ok(open)
    }

    fn begin(
        &self,
        row: &MySqlRow,
        task: &ReadTask,
        collations: &Collations,
        sender: &mut RecordSender,
    ) -> DbResult<Vec<Decoder>> {
        let (mut schema, mut decoders) = (Vec::new(), Vec::new());
        for (index, column) in row.columns().iter().enumerate() {
            let definition =
                Definition::from_sqlx(column, task.scales.get(index).copied().flatten())?;
            let is_expression = column.origin().table_column().is_none();
            let column =
                definition.to_column(collations, self.shared.config.mandatory_encoding.as_ref())?;
            decoders.push(Decoder::new(&column, is_expression));
            schema.push(column);
        }
        sender.begin(schema.into());
        Ok(decoders)
    }
}

#[async_trait]
impl ReaderSession for Session {
    async fn read(
        &mut self,
        slice: &Slice,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        if after.is_some() {
            return Err(Error::fatal("mysqlreader gave no position to continue from"));
        }
        let task: ReadTask = slice.config()?;
        let shared = Arc::clone(&self.shared);
        let endpoint = shared.endpoint(task.connection, task.alternative)?;
        let collations = shared.collations(task.connection, endpoint).await?;
        let sql = task.query.sql();
        let failed = |error: DbError| {
            Error::from(error).at(format_args!("reading [{}] from {endpoint}", excerpt(&sql)))
        };

        let mut open = self.open(&task, endpoint).await?;
        open.leash.busy = true;
        // A query with arguments, though it has none, takes the binary protocol.
        let mut results = open.conn.fetch_many(sqlx::query(AssertSqlSafe(sql.clone())));
        let (mut decoders, mut in_first_result) = (Vec::new(), true);
        loop {
            // Only a real wait for the server pays for a timer.
            let next = match results.next().now_or_never() {
                Some(next) => next,
                None => open.leash.within_timeout(results.next()).await.map_err(failed)?,
            };
            match next.transpose().map_err(|error| failed(error.into()))? {
                Some(Either::Right(row)) if in_first_result => {
                    if decoders.is_empty() {
                        decoders = self.begin(&row, &task, collations, sender).map_err(failed)?;
                    }
                    push_row(&row, &decoders, sender.rows()).map_err(failed)?;
                    drop(row);
                    if sender.is_full() {
                        sender.flush(None).await?;
                    }
                }
                // As in Java, a procedure's later results are not the task's rows.
                Some(_) => in_first_result = false,
                None => break,
            }
        }
        drop(results);
        open.leash.busy = false;
        self.idle = Some(open);
        // Java gives each task a new connection; that shows wherever a session holds state.
        if !shared.config.session.is_empty() || sql.contains('@') {
            self.close().await;
        }
        Ok(())
    }

    async fn close(&mut self) {
        if let Some(open) = self.idle.take() {
            let _ = open.conn.close().await;
        }
    }
}

impl Open {
    async fn run(&mut self, statement: String) -> DbResult<()> {
        self.leash.watch(self.conn.execute(AssertSqlSafe(statement))).await.map(drop)
    }
}

#[inline]
fn push_row(row: &MySqlRow, decoders: &[Decoder], rows: &mut Rows) -> DbResult<()> {
    for (index, decoder) in decoders.iter().enumerate() {
        // `is_null` takes a zero date for NULL; the bytes are missing only for a real one.
        let value = match <&[u8] as Decode<MySql>>::decode(row.try_get_raw(index)?) {
            Ok(bytes) => decoder.decode(bytes),
            Err(_) => Some(Value::Null),
        };
        rows.push(value.ok_or_else(|| {
            DbError::Other(format!("column {} {}", index + 1, decoder.complaint()))
        })?);
    }
    Ok(())
}
