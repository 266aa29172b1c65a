//! The ledger table of one target database, and the statements on one job's rows in it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use datax_engine::Error;
use datax_engine::api::TaskProgress;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, DbResult, StateTable, json_literal};
use serde::Serialize;

/// The ledger's table. Its format covers the table and the JSON in it.
pub const LEDGER: StateTable<'static> = StateTable {
    name: "_datax_rs_ledger",
    database: None,
    format: 1,
    definition: "(job CHAR(64) CHARACTER SET ascii NOT NULL, task INT NOT NULL, \
        format INT NOT NULL, epoch BIGINT NOT NULL, commits BIGINT NOT NULL, \
        definition LONGBLOB NOT NULL, standing MEDIUMBLOB NOT NULL, sample MEDIUMBLOB, \
        PRIMARY KEY (job, task)) ENGINE=InnoDB COMMENT 'datax-rs --resume: the runs that have not finished'",
    remedy: "start over, with --restart or under another --run-id",
};
/// The `task` of the row that describes the run as a whole.
pub const RUN: i64 = -1;
/// The `task` of a cluster run's receipt, whose `job` is its own.
pub const RECEIPT: i64 = -2;
/// Few enough that every server looks each up by its key, and so locks no other row.
const TASKS_PER_STAMP: usize = 200;
/// Stays under the smallest `max_allowed_packet` in use, though literals double in size.
const STATEMENT_BYTES: usize = 512 << 10;

pub type Epochs = RangeInclusive<i64>;

#[derive(Clone)]
pub struct LedgerTable {
    pub database: Option<String>,
    /// Qualified, as the job's `session` may change the database.
    pub table: String,
    pub job_id: String,
}

pub struct Entry {
    pub task: i64,
    pub format: u32,
    pub epoch: i64,
    pub definition: Vec<u8>,
    pub task_progress: Vec<u8>,
}

impl LedgerTable {
    /// `database` is `None` if neither the URL nor the job's first table names one.
    pub fn new(database: Option<String>, job_id: String) -> Self {
        let table = StateTable { database: database.as_deref(), ..LEDGER }.to_string();
        Self { database, table, job_id }
    }

    /// Creates the ledger's table, and fails if the login may not add to it.
    pub async fn create(&self, conn: &mut Connection) -> DbResult<()> {
        StateTable { database: self.database.as_deref(), ..LEDGER }.create(conn).await?;
        conn.describe(&format!("INSERT INTO {} (job) VALUES (?)", self.table)).await.map(drop)
    }

    /// Waits for commits under way, and makes later ones of another epoch fail.
    pub async fn stamp(&self, conn: &mut Connection, epoch: i64) -> DbResult<()> {
        conn.run(&format!("UPDATE {} SET epoch = {epoch} WHERE {}", self.table, self.of_job()))
            .await
    }

    /// Like `stamp`, with the last of `epochs`, for the `tasks` whose epoch is among them.
    pub async fn stamp_tasks(
        &self,
        conn: &mut Connection,
        tasks: &[usize],
        epochs: Epochs,
    ) -> DbResult<()> {
        for tasks in tasks.chunks(TASKS_PER_STAMP) {
            let tasks: Vec<_> = tasks.iter().map(ToString::to_string).collect();
            let statement = format!(
                "UPDATE {} FORCE INDEX (PRIMARY) SET epoch = {} WHERE {} AND task IN ({})",
                self.table,
                epochs.end(),
                self.of_epochs(&epochs),
                tasks.join(",")
            );
            unless_dropped(conn.run(&statement).await)?;
        }
        Ok(())
    }

    pub async fn entries(&self, conn: &mut Connection, epochs: Epochs) -> DbResult<Vec<Entry>> {
        self.select(conn, "definition", &self.of_epochs(&epochs)).await
    }

    /// The job's entries, without their definitions.
    pub async fn progress_by_task(
        &self,
        conn: &mut Connection,
        epochs: Epochs,
    ) -> DbResult<Vec<Entry>> {
        self.select(conn, "X''", &self.of_epochs(&epochs)).await
    }

    /// The run's own row, and the receipt of `receipt_id`, as of one instant.
    pub async fn run_state(
        &self,
        conn: &mut Connection,
        receipt_id: &str,
    ) -> DbResult<[Option<Entry>; 2]> {
        let condition = format!(
            "{} AND task = {RUN} OR job = '{receipt_id}' AND task = {RECEIPT}",
            self.of_job()
        );
        let mut entries = self.select(conn, "definition", &condition).await?;
        Ok([RUN, RECEIPT].map(|task| entries.extract_if(.., |entry| entry.task == task).next()))
    }

    /// Adds the definitions to the ledger. Safe to repeat.
    pub async fn add(
        &self,
        conn: &mut Connection,
        epoch: i64,
        definitions: &[(i64, String)],
    ) -> DbResult<()> {
        let (task_progress, mut rows, mut bytes) =
            (json_literal(&TaskProgress::default()), Vec::new(), 0);
        for (index, (task, definition)) in definitions.iter().enumerate() {
            let definition = utf8_literal(definition);
            bytes += definition.len() + task_progress.len();
            rows.push(format!(
                "('{}', {task}, {}, {epoch}, 0, {definition}, {task_progress})",
                self.job_id, LEDGER.format
            ));
            if bytes >= STATEMENT_BYTES || index + 1 == definitions.len() {
                conn.run(&format!(
                    "INSERT INTO {} (job, task, format, epoch, commits, definition, standing) VALUES {} \
                     ON DUPLICATE KEY UPDATE task = task",
                    self.table,
                    rows.join(",")
                ))
                .await?;
                (rows, bytes) = (Vec::new(), 0);
            }
        }
        Ok(())
    }

    /// False unless the row is of this epoch, and just before `task_progress`.
    pub async fn advance(
        &self,
        conn: &mut Connection,
        epoch: i64,
        task: i64,
        task_progress: &TaskProgress,
        sample: Option<&str>,
    ) -> DbResult<bool> {
        let sample =
            sample.map(|text| format!(", sample = {}", utf8_literal(text))).unwrap_or_default();
        let (commits, text) = (task_progress.commits, json_literal(task_progress));
        let statement = format!(
            "UPDATE {} SET commits = {commits}, standing = {text}{sample} WHERE {} AND commits = {commits} - 1",
            self.table,
            self.of_task(epoch, task)
        );
        unless_dropped(conn.run(&statement).await.map(|()| conn.affected_rows() == 1))
    }

    /// `None` unless the row is of this epoch. Waits for a commit that is under way.
    pub async fn commits(
        &self,
        conn: &mut Connection,
        epoch: i64,
        task: i64,
    ) -> DbResult<Option<u64>> {
        let query = format!(
            "SELECT commits FROM {} WHERE {} FOR UPDATE",
            self.table,
            self.of_task(epoch, task)
        );
        let commits = unless_dropped(conn.rows(&query).await)?.pop();
        conn.run("ROLLBACK").await?;
        Ok(commits)
    }

    /// Whether the row is of this epoch, as far as a read that waits for nobody can tell.
    pub async fn is_owned(&self, conn: &mut Connection, epoch: i64, task: i64) -> DbResult<bool> {
        let query =
            format!("SELECT COUNT(*) > 0 FROM {} WHERE {}", self.table, self.of_task(epoch, task));
        unless_dropped(conn.row(&query).await)
    }

    /// The job's samples, by task.
    pub async fn samples(&self, conn: &mut Connection) -> DbResult<HashMap<i64, String>> {
        let query = format!(
            "SELECT task, sample FROM {} WHERE {} AND sample IS NOT NULL",
            self.table,
            self.of_job()
        );
        Ok(conn.rows(&query).await?.into_iter().collect())
    }

    /// The definitions of the other jobs' runs.
    pub async fn other_runs(&self, conn: &mut Connection) -> DbResult<Vec<Vec<u8>>> {
        let query = format!(
            "SELECT definition FROM {} WHERE task = {RUN} AND NOT ({})",
            self.table,
            self.of_job()
        );
        unless_dropped(conn.rows(&query).await)
    }

    pub async fn has_run(&self, conn: &mut Connection) -> DbResult<bool> {
        conn.row(&format!(
            "SELECT COUNT(*) > 0 FROM {} WHERE {} AND task = {RUN}",
            self.table,
            self.of_job()
        ))
        .await
    }

    pub async fn erase(&self, conn: &mut Connection, epochs: Epochs) -> DbResult<()> {
        let statement = format!("DELETE FROM {} WHERE {}", self.table, self.of_epochs(&epochs));
        unless_dropped(conn.run(&statement).await)
    }

    /// Waits for nobody. `definition` is the expression for that column.
    async fn select(
        &self,
        conn: &mut Connection,
        definition: &str,
        condition: &str,
    ) -> DbResult<Vec<Entry>> {
        let query = format!(
            "SELECT task, format, epoch, {definition}, standing FROM {} WHERE {condition}",
            self.table
        );
        let entry = |(task, format, epoch, definition, task_progress)| Entry {
            task,
            format,
            epoch,
            definition,
            task_progress,
        };
        Ok(unless_dropped(conn.exact_rows(&query).await)?.into_iter().map(entry).collect())
    }

    fn of_epochs(&self, epochs: &Epochs) -> String {
        format!("{} AND epoch BETWEEN {} AND {}", self.of_job(), epochs.start(), epochs.end())
    }

    fn of_job(&self) -> String {
        format!("job = '{}'", self.job_id)
    }

    fn of_task(&self, epoch: i64, task: i64) -> String {
        format!("{} AND task = {task} AND epoch = {epoch}", self.of_job())
    }
}

pub fn to_json(value: &impl Serialize) -> DbResult<String> {
    serde_json::to_string(value).map_err(|error| DbError::Other(error.to_string()))
}

/// A table that has been dropped holds no rows.
fn unless_dropped<T: Default>(outcome: DbResult<T>) -> DbResult<T> {
    match outcome {
        Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => {
            Ok(T::default())
        }
        outcome => outcome,
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::fatal(LEDGER.damaged(cause))
}
