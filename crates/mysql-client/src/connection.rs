//! A mysql_async connection with our settings and a timeout. Dropping it stops its statement.
//!
//! Its futures are boxed. Otherwise the driver's would be compiled anew into each caller.

mod batches;
mod login;
mod spares;

use std::time::{Duration, Instant};

pub use batches::{MANY_TABLES, TABLES_AT_ONCE};
use bytes::Bytes;
use datax_engine::{Backoff, Error, Result};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
pub use login::CONNECT_WINDOW;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Column, Conn, Row, Statement, Value};
pub(crate) use spares::Spares;

use crate::endpoint::Endpoint;
use crate::error::{DbError, DbResult, Fault};
use crate::kill_on_drop::KillOnDrop;

const DEADLOCK_WINDOW: Duration = Duration::from_secs(60);

/// A warning's code and text.
pub type Warning = (u16, String);

pub struct Connection {
    conn: Conn,
    kill_on_drop: KillOnDrop,
    /// The quickest answer so far.
    pub round_trip: Duration,
    /// A reset leaves some of what a job's own statements can set, such as a role.
    has_run_job_statements: bool,
    entered: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Checking or planning, which must write nothing.
    Inspecting,
    Working,
}

impl Connection {
    pub fn run<'a>(&'a mut self, statement: &'a str) -> BoxFuture<'a, DbResult<()>> {
        Box::pin(async move {
            let started = Instant::now();
            self.kill_on_drop.watch(self.conn.query_drop(statement)).await?;
            self.note_answer(started);
            Ok(())
        })
    }

    /// Runs that many `statements` in one round trip, and sums the rows that they affect.
    pub fn run_counted<'a>(
        &'a mut self,
        statements: &'a str,
        count: usize,
    ) -> BoxFuture<'a, DbResult<u64>> {
        let conn = &mut self.conn;
        Box::pin(self.kill_on_drop.watch(async move {
            let (mut results, mut affected) = (conn.query_iter(statements).await?, 0);
            for _ in 0..count {
                affected += results.affected_rows();
                results.collect::<Row>().await?;
            }
            results.drop_result().await.map(|()| affected)
        }))
    }

    /// Runs a definition, again if it deadlocks with one for a table that a foreign key ties to it.
    pub async fn run_ddl(&mut self, statement: &str) -> DbResult<()> {
        let mut backoff = Backoff::new(DEADLOCK_WINDOW);
        loop {
            match self.run(statement).await {
                Err(error) if error.fault() == Fault::Contention && backoff.pause().await => {}
                outcome => return outcome,
            }
        }
    }

    /// Runs a job's list of statements; an error names the one at fault by its key.
    pub async fn run_all(&mut self, key: &str, statements: &[String]) -> Result<()> {
        self.has_run_job_statements |= !statements.is_empty();
        for (index, statement) in statements.iter().enumerate() {
            self.run(statement)
                .await
                .map_err(|error| Error::from(error).at(format_args!("{key}[{index}]")))?;
        }
        Ok(())
    }

    /// Runs a job's `session`, or when inspecting, those statements that only shape the session.
    pub async fn run_session(
        &mut self,
        key: &str,
        statements: &[String],
        purpose: Purpose,
    ) -> Result<()> {
        let applied = |statement: &String| {
            let is_skipped =
                purpose == Purpose::Inspecting && !crate::sql::only_shapes_session(statement);
            if is_skipped { "DO 0".to_owned() } else { statement.clone() }
        };
        self.run_all(key, &statements.iter().map(applied).collect::<Vec<_>>()).await
    }

    pub async fn rows<T: FromRow>(&mut self, query: &str) -> DbResult<Vec<T>> {
        typed(self.first_result(query).await?)
    }

    fn first_result<'a>(&'a mut self, query: &'a str) -> BoxFuture<'a, DbResult<Vec<Row>>> {
        Box::pin(async move {
            let started = Instant::now();
            let rows = self.kill_on_drop.watch(self.conn.query::<Row, _>(query)).await?;
            self.note_answer(started);
            Ok(rows)
        })
    }

    pub async fn row<T: FromRow>(&mut self, query: &str) -> DbResult<T> {
        self.rows(query).await?.pop().ok_or_else(|| DbError::Other(format!("no answer to {query}")))
    }

    /// Reads rows through the binary protocol, which does not round FLOAT.
    pub async fn exact_rows<T: FromRow>(&mut self, query: &str) -> DbResult<Vec<T>> {
        typed(self.binary_result(query).await?)
    }

    fn binary_result<'a>(&'a mut self, query: &'a str) -> BoxFuture<'a, DbResult<Vec<Row>>> {
        Box::pin(async move {
            let statement = self.prepare(query).await?;
            let rows = self.kill_on_drop.watch(self.conn.exec::<Row, _, _>(&statement, ())).await;
            let released = self.release(statement).await;
            rows.and_then(|rows| released.map(|()| rows))
        })
    }

    pub fn prepare<'a>(&'a mut self, statement: &'a str) -> BoxFuture<'a, DbResult<Statement>> {
        Box::pin(self.kill_on_drop.watch(self.conn.prep(statement)))
    }

    pub fn release(&mut self, statement: Statement) -> BoxFuture<'_, DbResult<()>> {
        Box::pin(self.kill_on_drop.watch(self.conn.close(statement)))
    }

    /// Has the server check a statement and describe its result, without running it.
    pub async fn describe(&mut self, statement: &str) -> DbResult<Vec<Column>> {
        let prepared = self.prepare(statement).await?;
        let columns = prepared.columns().to_vec();
        self.release(prepared).await?;
        Ok(columns)
    }

    pub fn execute<'a>(
        &'a mut self,
        statement: &'a Statement,
        parameters: Vec<Value>,
    ) -> BoxFuture<'a, DbResult<()>> {
        Box::pin(self.kill_on_drop.watch(self.conn.exec_drop(statement, parameters)))
    }

    /// Runs a `LOAD DATA LOCAL`. The server gets `chunks`, whatever path it asks for.
    pub async fn load(
        &mut self,
        statement: &str,
        chunks: impl Iterator<Item = std::io::Result<Bytes>> + Send + Sync + 'static,
    ) -> DbResult<()> {
        self.conn.set_infile_handler(async { Ok(futures_util::stream::iter(chunks).boxed()) });
        self.run(statement).await
    }

    /// Makes that database the current one, unless it is.
    pub async fn enter(&mut self, database: &str) -> DbResult<()> {
        if self.entered().or(self.kill_on_drop.endpoint.database()) != Some(database) {
            self.run(&format!("USE {}", crate::sql::identifier(database))).await?;
            self.entered = Some(database.to_owned());
        }
        Ok(())
    }

    /// The current database, if [`Self::enter`] has had to change to it.
    pub fn entered(&self) -> Option<&str> {
        self.entered.as_deref()
    }

    /// The current one, as the server spells it; empty if there is none.
    pub async fn database(&mut self) -> DbResult<String> {
        Ok(self.row::<Option<String>>("SELECT DATABASE()").await?.unwrap_or_default())
    }

    pub async fn reads_backslash_escapes(&mut self) -> DbResult<bool> {
        self.row("SELECT NOT FIND_IN_SET('NO_BACKSLASH_ESCAPES', @@sql_mode)").await
    }

    /// The id that the server gave the connection at its login.
    pub fn id(&self) -> u32 {
        self.conn.id()
    }

    /// MariaDB's versions start at 10.
    pub fn is_mysql_8_or_9(&self) -> bool {
        matches!(self.conn.server_version().0, 8 | 9)
    }

    pub fn is_mariadb(&self) -> bool {
        self.conn.server_version().0 >= 10
    }

    /// Whether a statement was left without an answer.
    pub fn is_broken(&self) -> bool {
        self.kill_on_drop.busy
    }

    /// Fails if the connection was cut. Call it after steps that list or ignore their errors.
    pub fn check_unbroken(&self, endpoint: &Endpoint) -> Result<()> {
        let cut = || Error::from(DbError::Connection("it was cut".to_owned())).at(endpoint.place());
        if self.is_broken() { Err(cut()) } else { Ok(()) }
    }

    pub fn affected_rows(&self) -> u64 {
        self.conn.affected_rows()
    }

    pub fn warnings(&self) -> u16 {
        self.conn.get_warnings()
    }

    /// The warnings of the last statement.
    pub async fn warning_list(&mut self) -> DbResult<Vec<Warning>> {
        match self.warnings() {
            0 => Ok(Vec::new()),
            _ => warnings_among(self.first_result("SHOW WARNINGS").await?),
        }
    }
}

fn warnings_among(rows: Vec<Row>) -> DbResult<Vec<Warning>> {
    let warning = |(_level, code, message): (String, u16, Vec<u8>)| {
        (code, String::from_utf8_lossy(&message).into_owned())
    };
    Ok(typed(rows)?.into_iter().map(warning).collect())
}

/// A cell as text; `None` for NULL, or a column that this server lacks.
pub fn field(row: &Row, name: &str) -> Option<String> {
    let bytes = row.get_opt::<Option<Vec<u8>>, _>(name)?.ok()??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn typed<T: FromRow>(rows: Vec<Row>) -> DbResult<Vec<T>> {
    let unexpected = |_| DbError::Other("the server answered in an unexpected form".to_owned());
    rows.into_iter().map(|row| T::from_row_opt(row).map_err(unexpected)).collect()
}
