//! `--bulk`: changes the target's settings for the time of a copy, and puts them back.

mod changes;
mod exposure;
mod record;

use std::sync::Arc;

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result, retrying, unless_cancelled};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::job_lock::{JobLock, LOCK_WAIT};
use datax_mysql_client::{Connection, DbResult, Endpoint};
use datax_verify::Verdict;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::database_copy::DatabaseCopy;
use crate::request::Request;
use changes::{Change, Setting};
use record::Record;

/// One for the whole server, as its settings are.
const LOCK: &str = "datax-rs:bulk";

/// Holds the right to change the server's settings, and to put them back.
pub struct Bulk {
    server: Endpoint,
    _lock: JobLock,
}

async fn connect(server: &Endpoint) -> Result<Connection> {
    let mut conn = Connection::connect(server).await?;
    // The record is about this server alone, and must not reach a replica.
    unless_refused(conn.run("SET sql_log_bin = 0").await)?;
    Ok(conn)
}

/// The `request`, with sessions that skip the target's binary log if that is asked for and safe.
pub async fn skipping_log(request: &Arc<Request>) -> Result<Arc<Request>> {
    if !request.is_bulk {
        return Ok(Arc::clone(request));
    }
    let mut conn = Connection::connect(&request.target.endpoint.without_database()).await?;
    let mut request = Request::clone(request);
    if conn.row("SELECT @@log_bin AND @@sql_log_bin").await? {
        let denial = unless_refused(conn.run("SET sql_log_bin = 0").await)?
            .is_none()
            .then_some("the login may not skip it; grant it SESSION_VARIABLES_ADMIN or SUPER");
        match exposure::to_replicas(&mut conn).await?.or(denial) {
            Some(reason) => {
                warn!(target: "Copy", "--bulk keeps the target's binary log, as {reason}.")
            }
            None => {
                warn!(target: "Copy", "--bulk skips the target's binary log. Its replicas, and any restore from that log, will miss these tables and rows.");
                request.target.endpoint =
                    request.target.endpoint.with_session_variable("sql_log_bin = 0");
            }
        }
    }
    conn.close().await;
    Ok(Arc::new(request))
}

/// `--dry-run`: logs the steps that a copy would try, with their costs.
pub async fn log_steps(copy: &DatabaseCopy) -> Result<()> {
    skipping_log(&copy.request).await?;
    let mut conn = Connection::connect(&copy.request.target.endpoint.without_database()).await?;
    Change::wanted(&mut conn, copy).await?.iter().for_each(Change::log_cost);
    conn.close().await;
    Ok(())
}

/// Puts back the settings that a killed run has left, unless a living one holds them.
pub async fn restore_abandoned(request: &Request) -> Result<()> {
    restore_abandoned_on(&request.target.endpoint, request.is_bulk).await
}

/// Only a command that `needs_record` fails if that cannot be done.
pub async fn restore_abandoned_on(target: &Endpoint, needs_record: bool) -> Result<()> {
    let server = target.without_database();
    let mut conn = Connection::connect(&server).await?;
    if !Record::find(&mut conn).await?.is_empty()
        && let Some(lock) = JobLock::try_acquire(&server, LOCK, Default::default()).await?
    {
        warn!(target: "Copy", "An earlier copy --bulk was killed before it had put the target's settings back.");
        match (Bulk { server, _lock: lock }).restore().await {
            Err(error) if !needs_record => warn!(target: "Copy", "They stay as they are: {error}"),
            restored => restored?,
        }
    }
    warn_of_redo_log(&mut conn).await?;
    conn.close().await;
    Ok(())
}

pub async fn warn_of_redo_log(conn: &mut Connection) -> DbResult<()> {
    redo_log_danger(conn).await?.inspect(|danger| warn!(target: "Copy", "In the target, {danger}"));
    Ok(())
}

/// Nothing is verified while a `--bulk` has the redo log off. An administrator may have reasons.
pub async fn report_redo_log(conn: &mut Connection, verdict: &mut Verdict) -> DbResult<()> {
    let Some(danger) = redo_log_danger(conn).await? else { return Ok(()) };
    match Record::find(conn).await?.is_empty() {
        true => verdict.notes.push(format!("in the target, {danger}")),
        false => verdict.dangers.push(danger),
    }
    Ok(())
}

async fn redo_log_danger(conn: &mut Connection) -> DbResult<Option<String>> {
    let is_off = unless_refused(Setting::RedoLog.value(conn).await)? == Some(Some(0));
    Ok(is_off.then(|| {
        format!(
            "the redo log is off, so a crash would lose the whole instance. Unless a load is running there, turn it on: {}",
            Setting::RedoLog.statement(1)
        )
    }))
}

impl Bulk {
    /// `None` if it is not asked for, or another copy has changed the settings.
    pub async fn acquire(request: &Request) -> Result<Option<Self>> {
        if !request.is_bulk {
            return Ok(None);
        }
        let server = request.target.endpoint.without_database();
        let lock = JobLock::try_acquire(&server, LOCK, LOCK_WAIT).await?;
        if lock.is_none() {
            warn!(target: "Copy", "--bulk changes no global setting, as another copy --bulk is using the target. If that has turned the redo log off, a crash loses this copy too.");
        }
        Ok(lock.map(|lock| Self { server, _lock: lock }))
    }

    /// Call once the target's database exists, and [`Self::restore`] whatever this returns.
    pub async fn apply(&self, copy: &DatabaseCopy) -> Result<()> {
        let mut conn = connect(&self.server).await?;
        let applying = async {
            // Another run may have been killed while this one waited for the lock.
            restore_all(&mut conn).await?;
            let changes = Change::wanted(&mut conn, copy).await?;
            if changes.is_empty() {
                return Ok(());
            }
            let Some(record) = Record::create(&mut conn, &copy.request.target.database).await?
            else {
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
            Ok(())
        };
        let applied: DbResult<()> = applying.await;
        conn.close().await;
        applied.map_err(|error| Error::from(error).at("--bulk"))
    }

    pub async fn restore(&self) -> Result<()> {
        let mut conn = connect(&self.server).await?;
        restore_all(&mut conn).await?;
        conn.close().await;
        Ok(())
    }

    /// Adds to a copy's `outcome` the putting back of the settings. After a signal, that is tried once.
    pub async fn end(
        self,
        outcome: Result<()>,
        options: &RunOptions,
        stop: &CancellationToken,
    ) -> Result<()> {
        let restored =
            match unless_cancelled(stop, retrying(options.retry_window, || self.restore())).await {
                Err(_) if stop.is_cancelled() => self.restore().await,
                restored => restored,
            };
        let Err(error) = restored else { return outcome };
        let rows = outcome.err().map_or("every row is copied".to_owned(), |error| error.message);
        Err(Error::fatal(format_args!(
            "{rows}, but the target's settings could not be put back, so its redo log may still be off: {error}. The next copy or repair on that server puts them back. A server that crashed without its redo log does not start, and must be initialised again"
        )))
    }
}

async fn restore_all(conn: &mut Connection) -> DbResult<()> {
    for record in Record::find(conn).await? {
        let mut is_whole = true;
        for change in record.changes(conn).await? {
            is_whole &= change.undo(conn).await?;
        }
        if is_whole {
            record.discard(conn).await?;
            info!(target: "Copy", "The target's settings are back as they were before --bulk.");
        }
    }
    Ok(())
}
