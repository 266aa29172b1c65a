//! The ledger as the connections that write see it.

use datax_engine::api::TaskProgress;
use datax_engine::{Error, Result};
use datax_mysql_client::locks::writer_lock;
use datax_mysql_client::{Connection, DbResult};

use super::ledger_table::RUN;
use super::store::MysqlLedger;

const HOOK_LOCK: usize = 0;

pub fn ownership_lost() -> Error {
    Error::in_doubt(
        "the ledger is not as this run left it, as the target has lost commits or another run has taken the job over",
    )
}

impl MysqlLedger {
    /// Lets a new connection write for `task`. A session keeps its `writer_lock`, and so ends its own
    /// lost connection.
    pub async fn lock_writer_connection(
        &self,
        conn: &mut Connection,
        endpoint: usize,
        task: usize,
        writer_lock: &mut Option<usize>,
    ) -> Result<()> {
        if !self.ledger_table(endpoint)?.is_owned(conn, self.epoch(), task as i64).await? {
            return Err(ownership_lost());
        }
        let writer_lock = *writer_lock.get_or_insert_with(|| {
            let mut ownership = self.ownership();
            ownership.last_writer_lock += 1;
            ownership.last_writer_lock
        });
        Ok(writer_lock::Takeover::default()
            .take(conn, &writer_lock::name(&self.run_options.job_id, writer_lock), || Ok(()))
            .await?)
    }

    /// Lets a new connection run preSql or postSql.
    pub async fn lock_hook_connection(&self, conn: &mut Connection) -> DbResult<()> {
        let name = writer_lock::name(&self.run_options.job_id, HOOK_LOCK);
        writer_lock::Takeover::default().take(conn, &name, || self.check_job_lock()).await?;
        // A run that took over just before the writer lock was taken has not seen this connection.
        self.check_job_lock()
    }

    /// Fails if another run has taken a recorded run over.
    pub async fn check_owner(&self) -> Result<()> {
        let asking = self.at(0, |ledger_table, mut conn| async move {
            Ok((ledger_table.is_owned(&mut conn, self.epoch(), RUN).await?, conn))
        });
        if asking.await? { Ok(()) } else { Err(ownership_lost()) }
    }

    /// Adds the task's new progress to the open transaction. False if that must not commit.
    pub async fn advance(
        &self,
        conn: &mut Connection,
        endpoint: usize,
        task: usize,
        task_progress: &TaskProgress,
        sample: Option<&str>,
    ) -> DbResult<bool> {
        self.ledger_table(endpoint)?
            .advance(conn, self.epoch(), task as i64, task_progress, sample)
            .await
    }

    /// Whether the transaction that advanced the task to `task_progress` has committed.
    pub async fn has_committed(
        &self,
        conn: &mut Connection,
        endpoint: usize,
        task: usize,
        task_progress: &TaskProgress,
    ) -> Result<bool> {
        match self.ledger_table(endpoint)?.commits(conn, self.epoch(), task as i64).await? {
            Some(commits) if commits == task_progress.commits => Ok(true),
            Some(commits) if commits + 1 == task_progress.commits => Ok(false),
            _ => Err(ownership_lost()),
        }
    }
}
