//! Many statements in one round trip, so that a far server's delay does not grow with the tables.

use std::collections::HashMap;
use std::time::Instant;

use futures_util::future::BoxFuture;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Column, Row};

use super::{Connection, Warning, typed, warnings_among};
use crate::error::{DbError, DbResult, Fault};
use crate::sql::utf8_literal;

/// From this many tables, it pays to ask about all of them at once.
pub const MANY_TABLES: usize = 10;
/// Ask all questions about this many tables before the next ones. A server keeps 250 tables open for a
/// connection, and opening one again costs more than any question.
pub const TABLES_AT_ONCE: usize = 200;
const QUERIES_AT_ONCE: usize = 200;
/// Every server's default packet holds this much.
const BYTES_AT_ONCE: usize = 512 << 10;

struct Answer {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

/// The rows of one answer.
pub struct Rows(Vec<Row>);

impl Rows {
    pub fn collect<T: FromRow, C: FromIterator<T>>(self) -> DbResult<C> {
        Ok(typed(self.0)?.into_iter().collect())
    }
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

    /// The rows of each of the `queries`, asked at once. Fails if any is refused.
    pub async fn rows_of_each<const N: usize>(
        &mut self,
        queries: [&str; N],
    ) -> DbResult<[Rows; N]> {
        let mut answers = self.answers(&queries.map(str::to_owned)).await?.into_iter();
        let mut all = std::array::from_fn(|_| Rows(Vec::new()));
        for (rows, answer) in all.iter_mut().zip(&mut answers) {
            *rows = Rows(answer?);
        }
        Ok(all)
    }

    /// The one row of each of the `queries`. Fails if any is refused.
    pub async fn row_of_each<T: FromRow>(&mut self, queries: &[String]) -> DbResult<Vec<T>> {
        let row = |(query, rows): (&String, DbResult<Vec<Row>>)| {
            typed(rows?)?.pop().ok_or_else(|| DbError::Other(format!("no answer to {query}")))
        };
        queries.iter().zip(self.answers(queries).await?).map(row).collect()
    }

    /// Whether the server is known to prepare each of the `statements`. A proxy may refuse PREPARE as such,
    /// so only [`Self::describe`] can say that one is wrong. A few are all left to that.
    pub async fn prepares_each(&mut self, statements: &[&str]) -> Vec<bool> {
        let prepare = |sql: &&str| {
            format!("SET @datax_rs = {}; PREPARE datax_rs FROM @datax_rs", utf8_literal(sql))
        };
        let mut outcomes = Vec::new();
        if statements.len() >= MANY_TABLES {
            let statements = Vec::from_iter(statements.iter().map(prepare));
            outcomes = self.run_each(&statements).await.unwrap_or_default();
        }
        (0..statements.len()).map(|at| matches!(outcomes.get(at), Some(Ok(())))).collect()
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
        let mut outcomes = Vec::new();
        while outcomes.len() < statements.len() {
            let (done, outcome) = self.run_until_failure(&statements[outcomes.len()..]).await;
            outcomes.extend(done.iter().map(|_| Ok(())));
            outcomes.extend(refusal(outcome)?.map(Err));
        }
        Ok(outcomes)
    }

    /// Runs `statements` that give no rows. Gives the warnings of each that has run, and the error of
    /// the one after those.
    pub async fn run_until_failure(
        &mut self,
        statements: &[String],
    ) -> (Vec<Vec<Warning>>, DbResult<()>) {
        // The driver cannot tell results without columns apart, so the warnings also count them.
        let with_warnings = |statement| format!("{statement}\n; SHOW WARNINGS");
        let (pairs, mut done) = (Vec::from_iter(statements.iter().map(with_warnings)), Vec::new());
        let running = async {
            while let sent @ [_, ..] = next_batch(&pairs[done.len()..]) {
                let (mut results, due) = (Vec::new(), done.len() + sent.len());
                let outcome = self.results(&sent.join(";"), &mut results).await;
                for answer in results.into_iter().filter(|answer| !answer.columns.is_empty()) {
                    done.push(warnings_among(answer.rows)?);
                }
                outcome?;
                if done.len() != due {
                    return Err(DbError::Other("the server answered in an unexpected form".into()));
                }
            }
            Ok(())
        };
        let outcome = running.await;
        (done, outcome)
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
        Box::pin(async move {
            let (conn, started) = (&mut self.conn, Instant::now());
            let reading = self.kill_on_drop.watch(async move {
                let mut pending = conn.query_iter(statements).await?;
                while !pending.is_empty() {
                    let columns = pending.columns_ref().to_vec();
                    results.push(Answer { columns, rows: pending.collect().await? });
                }
                // The error of a later statement would otherwise wait for the next call.
                pending.drop_result().await
            });
            reading.await.inspect(|()| self.note_answer(started))
        })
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
