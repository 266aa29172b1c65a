//! Many statements in one round trip, so that a far server's delay does not grow with the tables.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Column, Row};

use super::{Connection, typed};
use crate::error::{DbError, DbResult, Fault};

/// From this many tables, it pays to ask about all of them at once.
pub const MANY_TABLES: usize = 10;
const QUERIES_AT_ONCE: usize = 200;
/// Every server's default packet holds this much.
const BYTES_AT_ONCE: usize = 512 << 10;

struct Answer {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Connection {
    /// The rows of several statements, sent at once.
    pub async fn rows_among<T: FromRow>(&mut self, statements: &str) -> DbResult<Vec<T>> {
        let mut results = Vec::new();
        self.results(statements, &mut results).await?;
        typed(results.into_iter().flat_map(|answer| answer.rows).collect())
    }

    /// The answer to each of the `queries`. Each must give one result with columns. One that is
    /// refused does not stop the others.
    pub async fn answers(&mut self, queries: &[String]) -> DbResult<Vec<DbResult<Vec<Row>>>> {
        let answers = self.whole_answers(queries).await?.into_iter();
        Ok(answers.map(|answer| Ok(answer?.rows)).collect())
    }

    /// The [`Self::answers`] to `SHOW what table`, for each of the `tables`.
    pub(crate) async fn show(
        &mut self,
        what: &str,
        tables: &[impl AsRef<str>],
    ) -> DbResult<Vec<DbResult<Vec<Row>>>> {
        let query = |table: &str| format!("SHOW {what} {table}");
        self.answers(&Vec::from_iter(tables.iter().map(AsRef::as_ref).map(query))).await
    }

    /// The columns of each of the `selects` that the server takes. They are run for no rows, so each must
    /// only name columns of one table.
    pub async fn describe_each(
        &mut self,
        selects: Vec<String>,
    ) -> DbResult<HashMap<String, Vec<Column>>> {
        let queries = Vec::from_iter(selects.iter().map(|select| format!("{select}\nLIMIT 0")));
        let answers = selects.into_iter().zip(self.whole_answers(&queries).await?);
        Ok(answers.filter_map(|(select, answer)| Some((select, answer.ok()?.columns))).collect())
    }

    /// The outcome of each of the `statements`, which give no rows. One that is refused does not stop
    /// the others.
    pub async fn run_each(&mut self, statements: &[String]) -> DbResult<Vec<DbResult<()>>> {
        // The driver cannot tell results without columns apart, so each is followed by one that has some.
        let pairs =
            Vec::from_iter(statements.iter().map(|statement| format!("{statement}\n; SELECT 1")));
        let mut outcomes = Vec::new();
        while let sent @ [_, ..] = next_batch(&pairs[outcomes.len()..]) {
            let mut results = Vec::new();
            let outcome = self.results(&sent.join(";"), &mut results).await;
            outcomes
                .extend(results.iter().filter(|answer| !answer.rows.is_empty()).map(|_| Ok(())));
            outcomes.extend(refusal(outcome)?.map(Err));
        }
        Ok(outcomes)
    }

    async fn whole_answers(&mut self, queries: &[String]) -> DbResult<Vec<DbResult<Answer>>> {
        let mut answers = Vec::new();
        while let sent @ [_, ..] = next_batch(&queries[answers.len()..]) {
            let mut results = Vec::new();
            // The line break ends a trailing comment.
            let outcome = self.results(&sent.join("\n;"), &mut results).await;
            if results.len() + usize::from(outcome.is_err()) > sent.len()
                || outcome.is_ok() && results.len() < sent.len()
            {
                return Err(DbError::Other(
                    "a table's name holds a semicolon outside its quotes; remove it".to_owned(),
                ));
            }
            answers.extend(results.into_iter().map(Ok));
            answers.extend(refusal(outcome)?.map(Err));
        }
        Ok(answers)
    }

    /// Adds the answer to each statement to `results`, up to one that fails.
    fn results<'a>(
        &'a mut self,
        statements: &'a str,
        results: &'a mut Vec<Answer>,
    ) -> BoxFuture<'a, DbResult<()>> {
        let conn = &mut self.conn;
        Box::pin(self.kill_on_drop.watch(async move {
            let mut pending = conn.query_iter(statements).await?;
            while !pending.is_empty() {
                let columns = pending.columns_ref().to_vec();
                results.push(Answer { columns, rows: pending.collect().await? });
            }
            // The error of a later statement would otherwise wait for the next call.
            pending.drop_result().await
        }))
    }
}

/// As many of the first `statements` as go into one packet, and at least one.
fn next_batch(statements: &[String]) -> &[String] {
    let mut bytes = 0;
    let fitting = statements.iter().take(QUERIES_AT_ONCE).take_while(|statement| {
        let is_first = bytes == 0;
        bytes += statement.len() + 2;
        is_first || bytes <= BYTES_AT_ONCE
    });
    &statements[..fitting.count()]
}

/// The error of a statement, unless it ends the connection's use.
fn refusal(outcome: DbResult<()>) -> DbResult<Option<DbError>> {
    match outcome {
        Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}
