//! The right to change a target server's global settings for `--bulk`, and their way back. Any
//! command that writes puts back what a killed run has left.

use std::time::Duration;

use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::{Connection, DbResult, Endpoint};
use tracing::{info, warn};

use crate::server_settings::{Setting, SettingChange};
use crate::state::bulk::BulkRecord;

/// One lock for the whole server, as its settings are.
const LOCK: &str = "datax-rs:bulk";

pub struct SettingsLock {
    server: Endpoint,
    _lock: JobLock,
}

impl SettingsLock {
    /// `None` if another copy still has it after the `wait`.
    pub async fn acquire(target: &Endpoint, wait: Duration) -> Result<Option<Self>> {
        let server = target.without_database();
        let lock = JobLock::try_acquire(&server, LOCK, wait).await?;
        Ok(lock.map(|lock| Self { server, _lock: lock }))
    }

    /// Records the earlier values, in the copy's `database` if nowhere else, and makes the `changes`.
    pub async fn change(&self, changes: Vec<SettingChange>, database: &str) -> Result<()> {
        let mut conn = self.connect().await?;
        let Some(record) = BulkRecord::create(&mut conn, database).await? else {
            warn!(target: "Copy", "--bulk changes no global setting, as the login may not create the table that records the earlier ones.");
            return Ok(());
        };
        for change in changes {
            record.add(&mut conn, &change).await?;
            match change.apply(&mut conn).await? {
                true => change.log_cost(),
                false => record.remove(&mut conn, &change).await?,
            }
        }
        conn.close().await;
        Ok(())
    }

    /// Puts back every setting that is on record.
    pub async fn restore(&self) -> Result<()> {
        let mut conn = self.connect().await?;
        for record in BulkRecord::find(&mut conn).await? {
            let mut is_whole = true;
            for change in record.changes(&mut conn).await? {
                is_whole &= change.undo(&mut conn).await?;
            }
            if is_whole {
                record.discard(&mut conn).await?;
                info!(target: "Copy", "The target's settings are back as they were before --bulk.");
            }
        }
        conn.close().await;
        Ok(())
    }

    async fn connect(&self) -> Result<Connection> {
        let mut conn = Connection::connect(&self.server).await?;
        // The record is about this server alone, and must not reach a replica.
        unless_refused(conn.run("SET sql_log_bin = 0").await)?;
        Ok(conn)
    }
}

/// Puts back the settings that a killed run has left, unless a living one holds them. Only a command
/// that `needs_record` fails if that cannot be done.
pub async fn restore_abandoned(target: &Endpoint, needs_record: bool) -> Result<()> {
    let mut conn = Connection::connect(&target.without_database()).await?;
    if has_record(&mut conn).await?
        && let Some(lock) = SettingsLock::acquire(target, Duration::ZERO).await?
    {
        warn!(target: "Copy", "An earlier copy --bulk was killed before it had put the target's settings back.");
        match lock.restore().await {
            Err(error) if !needs_record => warn!(target: "Copy", "They stay as they are: {error}"),
            restored => restored?,
        }
    }
    warn_of_redo_log(&mut conn).await?;
    conn.close().await;
    Ok(())
}

/// Whether a `--bulk`, living or killed, has changed the server's settings.
pub async fn has_record(conn: &mut Connection) -> DbResult<bool> {
    Ok(!BulkRecord::find(conn).await?.is_empty())
}

pub(crate) async fn warn_of_redo_log(conn: &mut Connection) -> DbResult<()> {
    redo_log_danger(conn).await?.inspect(|danger| warn!(target: "Copy", "In the target, {danger}"));
    Ok(())
}

/// What to say if the redo log is off.
pub async fn redo_log_danger(conn: &mut Connection) -> DbResult<Option<String>> {
    let is_off = unless_refused(Setting::RedoLog.value(conn).await)? == Some(Some(0));
    Ok(is_off.then(|| {
        format!(
            "the redo log is off, so a crash would lose the whole instance. Unless a load is running there, turn it on: {}",
            Setting::RedoLog.statement(1)
        )
    }))
}
