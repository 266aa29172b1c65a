//! `--bulk`: changes the target's settings for the time of a copy, and puts them back.

mod changes;
mod exposure;

use std::sync::Arc;

use datax_database::SettingChange;
use datax_database::bulk::SettingsLock;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result, retrying, unless_cancelled};
use datax_mysql_client::Connection;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::LOCK_WAIT;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::database_copy::DatabaseCopy;
use crate::request::CopyRequest;

pub struct Bulk(SettingsLock);

/// The `request`, with sessions that skip the target's binary log if that is asked for and safe.
pub async fn skipping_log(request: &Arc<CopyRequest>) -> Result<Arc<CopyRequest>> {
    if !request.is_bulk {
        return Ok(Arc::clone(request));
    }
    let mut conn =
        Connection::connect(&request.databases.target.endpoint.without_database()).await?;
    let mut request = CopyRequest::clone(request);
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
                request.databases.target.endpoint =
                    request.databases.target.endpoint.with_session_variable("sql_log_bin = 0");
            }
        }
    }
    conn.close().await;
    Ok(Arc::new(request))
}

/// `--dry-run`: logs the steps that a copy would try, with their costs.
pub async fn log_steps(copy: &DatabaseCopy) -> Result<()> {
    skipping_log(&copy.request).await?;
    wanted_changes(copy).await?.iter().for_each(SettingChange::log_cost);
    Ok(())
}

async fn wanted_changes(copy: &DatabaseCopy) -> Result<Vec<SettingChange>> {
    let mut conn =
        Connection::connect(&copy.request.databases.target.endpoint.without_database()).await?;
    let changes = changes::wanted(&mut conn, copy).await?;
    conn.close().await;
    Ok(changes)
}

impl Bulk {
    /// `None` if it is not asked for, or another copy has changed the settings.
    pub async fn acquire(request: &CopyRequest) -> Result<Option<Self>> {
        if !request.is_bulk {
            return Ok(None);
        }
        let lock = SettingsLock::acquire(&request.databases.target.endpoint, LOCK_WAIT).await?;
        if lock.is_none() {
            warn!(target: "Copy", "--bulk changes no global setting, as another copy --bulk is using the target. If that has turned the redo log off, a crash loses this copy too.");
        }
        Ok(lock.map(Self))
    }

    /// Call once the target's database exists, and [`Self::end`] whatever this returns.
    pub async fn apply(&self, copy: &DatabaseCopy) -> Result<()> {
        let applying = async {
            // Another run may have been killed while this one waited for the lock.
            self.0.restore().await?;
            match wanted_changes(copy).await? {
                changes if changes.is_empty() => Ok(()),
                changes => {
                    self.0
                        .change(
                            changes,
                            copy.target.databases.keys().next().map_or("", String::as_str),
                        )
                        .await
                }
            }
        };
        applying.await.map_err(|error| error.at("--bulk"))
    }

    /// Adds to a copy's `outcome` the putting back of the settings. After a signal, that is tried once.
    pub async fn end(
        self,
        outcome: Result<()>,
        options: &RunOptions,
        stop: &CancellationToken,
    ) -> Result<()> {
        let restored =
            match unless_cancelled(stop, retrying(options.retry_window, || self.0.restore())).await
            {
                Err(_) if stop.is_cancelled() => self.0.restore().await,
                restored => restored,
            };
        let Err(error) = restored else { return outcome };
        let rows = outcome.err().map_or("every row is copied".to_owned(), |error| error.message);
        Err(Error::fatal(format_args!(
            "{rows}, but the target's settings could not be put back, so its redo log may still be off: {error}. The next copy or repair on that server puts them back. A server that crashed without its redo log does not start, and must be initialised again"
        )))
    }
}
