//! The ledger table of one target database, and the statements on one job's rows in it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use datax_engine::data::Standing;
use serde::Serialize;

use crate::error::{DbError, DbResult, NO_SUCH_TABLE, UNKNOWN_DATABASE};
use crate::link::Link;
use crate::sql::utf8_literal;

pub const TABLE: &str = "_datax_rs_ledger";
/// Covers the table and the JSON in it; `tests/fixtures` holds a ledger of each format.
pub const FORMAT: u32 = 1;
/// The `task` of the row that describes the run as a whole.
pub const RUN: i64 = -1;
/// The `task` of a cluster run's receipt, whose `job` is its own.
pub const RECEIPT: i64 = -2;
/// Few enough that every server looks each up by its key, and so locks no other row.
const TASKS_A_STAMP: usize = 200;
/// Stays under the smallest `max_allowed_packet` in use, though literals double in size.
const STATEMENT_BYTES: usize = 512 << 10;

pub type Epochs = RangeInclusive<i64>;

pub struct Book {
    /// Qualified, as the job's `session` may change the database.
    pub table: String,
    pub job_id: String,
}

pub struct Entry {
    pub task: i64,
    pub format: u32,
    pub epoch: i64,
    pub definition: Vec<u8>,
    pub standing: Vec<u8>,
}

impl Book {
    /// Creates the table only if it is missing, so that one made by an administrator needs no CREATE.
    pub async fn create(&self, link: &mut Link) -> DbResult<()> {
        let probe = format!("INSERT INTO {} (job) VALUES (?)", self.table);
        match link.describe(&probe).await {
            Err(error) if error.code() == Some(NO_SUCH_TABLE) => {}
            outcome => return outcome.map(drop),
        }
        link.run(&format!(
            "CREATE TABLE IF NOT EXISTS {} (job CHAR(64) CHARACTER SET ascii NOT NULL, task INT NOT NULL, \
             format INT NOT NULL, epoch BIGINT NOT NULL, commits BIGINT NOT NULL, \
             definition LONGBLOB NOT NULL, standing MEDIUMBLOB NOT NULL, sample MEDIUMBLOB, \
             PRIMARY KEY (job, task)) ENGINE=InnoDB COMMENT 'datax-rs --resume: the runs that have not finished'",
            self.table
        ))
        .await
    }

    /// Waits for commits under way, and makes later ones of another epoch fail.
    pub async fn stamp(&self, link: &mut Link, epoch: i64) -> DbResult<()> {
        link.run(&format!("UPDATE {} SET epoch = {epoch} WHERE {}", self.table, self.of_job()))
            .await
    }

    /// As `stamp`, with the last of `epochs`, for those of the `tasks` that have one of them.
    pub async fn stamp_tasks(
        &self,
        link: &mut Link,
        tasks: &[usize],
        epochs: Epochs,
    ) -> DbResult<()> {
        for tasks in tasks.chunks(TASKS_A_STAMP) {
            let tasks: Vec<_> = tasks.iter().map(ToString::to_string).collect();
            let statement = format!(
                "UPDATE {} FORCE INDEX (PRIMARY) SET epoch = {} WHERE {} AND task IN ({})",
                self.table,
                epochs.end(),
                self.of_epochs(&epochs),
                tasks.join(",")
            );
            unless_dropped(link.run(&statement).await)?;
        }
        Ok(())
    }

    pub async fn entries(&self, link: &mut Link, epochs: Epochs) -> DbResult<Vec<Entry>> {
        self.select(link, "definition", &self.of_epochs(&epochs)).await
    }

    /// As `entries`, without their definitions.
    pub async fn standings(&self, link: &mut Link, epochs: Epochs) -> DbResult<Vec<Entry>> {
        self.select(link, "X''", &self.of_epochs(&epochs)).await
    }

    /// The run's own row, and the receipt of `receipt_id`, as of one instant.
    pub async fn front(&self, link: &mut Link, receipt_id: &str) -> DbResult<[Option<Entry>; 2]> {
        let condition = format!(
            "{} AND task = {RUN} OR job = '{receipt_id}' AND task = {RECEIPT}",
            self.of_job()
        );
        let mut entries = self.select(link, "definition", &condition).await?;
        Ok([RUN, RECEIPT].map(|task| entries.extract_if(.., |entry| entry.task == task).next()))
    }

    /// Safe to repeat.
    pub async fn add(
        &self,
        link: &mut Link,
        epoch: i64,
        definitions: &[(i64, String)],
    ) -> DbResult<()> {
        let (standing, mut rows, mut bytes) = (json_literal(&Standing::default())?, Vec::new(), 0);
        for (index, (task, definition)) in definitions.iter().enumerate() {
            let definition = utf8_literal(definition);
            bytes += definition.len() + standing.len();
            rows.push(format!(
                "('{}', {task}, {FORMAT}, {epoch}, 0, {definition}, {standing})",
                self.job_id
            ));
            if bytes >= STATEMENT_BYTES || index + 1 == definitions.len() {
                link.run(&format!(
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

    /// False unless the row is of this epoch, and just before `standing`.
    pub async fn advance(
        &self,
        link: &mut Link,
        epoch: i64,
        task: i64,
        standing: &Standing,
        sample: Option<&str>,
    ) -> DbResult<bool> {
        let sample =
            sample.map(|text| format!(", sample = {}", utf8_literal(text))).unwrap_or_default();
        let (commits, text) = (standing.commits, json_literal(standing)?);
        let statement = format!(
            "UPDATE {} SET commits = {commits}, standing = {text}{sample} WHERE {} AND commits = {commits} - 1",
            self.table,
            self.of_task(epoch, task)
        );
        unless_dropped(link.run(&statement).await.map(|()| link.affected_rows() == 1))
    }

    /// `None` unless the row is of this epoch. Waits for a commit that is under way.
    pub async fn commits(&self, link: &mut Link, epoch: i64, task: i64) -> DbResult<Option<u64>> {
        let query = format!(
            "SELECT commits FROM {} WHERE {} FOR UPDATE",
            self.table,
            self.of_task(epoch, task)
        );
        let commits = unless_dropped(link.rows(&query).await)?.pop();
        link.run("ROLLBACK").await?;
        Ok(commits)
    }

    /// Whether the row is of this epoch, as far as a read that waits for nobody can tell.
    pub async fn is_owned(&self, link: &mut Link, epoch: i64, task: i64) -> DbResult<bool> {
        let query =
            format!("SELECT COUNT(*) > 0 FROM {} WHERE {}", self.table, self.of_task(epoch, task));
        unless_dropped(link.row(&query).await)
    }

    /// By task.
    pub async fn samples(&self, link: &mut Link) -> DbResult<HashMap<i64, String>> {
        let query = format!(
            "SELECT task, sample FROM {} WHERE {} AND sample IS NOT NULL",
            self.table,
            self.of_job()
        );
        Ok(link.rows(&query).await?.into_iter().collect())
    }

    /// The definitions of the other jobs' runs.
    pub async fn other_runs(&self, link: &mut Link) -> DbResult<Vec<Vec<u8>>> {
        let query = format!(
            "SELECT definition FROM {} WHERE task = {RUN} AND NOT ({})",
            self.table,
            self.of_job()
        );
        unless_dropped(link.rows(&query).await)
    }

    pub async fn has_run(&self, link: &mut Link) -> DbResult<bool> {
        link.row(&format!(
            "SELECT COUNT(*) > 0 FROM {} WHERE {} AND task = {RUN}",
            self.table,
            self.of_job()
        ))
        .await
    }

    pub async fn erase(&self, link: &mut Link, epochs: Epochs) -> DbResult<()> {
        let statement = format!("DELETE FROM {} WHERE {}", self.table, self.of_epochs(&epochs));
        unless_dropped(link.run(&statement).await)
    }

    /// Waits for nobody. `definition` is the expression for that column.
    async fn select(
        &self,
        link: &mut Link,
        definition: &str,
        condition: &str,
    ) -> DbResult<Vec<Entry>> {
        let query = format!(
            "SELECT task, format, epoch, {definition}, standing FROM {} WHERE {condition}",
            self.table
        );
        let entry = |(task, format, epoch, definition, standing)| Entry {
            task,
            format,
            epoch,
            definition,
            standing,
        };
        Ok(unless_dropped(link.exact_rows(&query).await)?.into_iter().map(entry).collect())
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

fn json_literal(value: &impl Serialize) -> DbResult<String> {
    Ok(utf8_literal(&to_json(value)?))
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
