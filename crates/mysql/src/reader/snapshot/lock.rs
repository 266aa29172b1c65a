//! Stops a source's writers for the moment in which the snapshots begin.
//!
//! Locking just the job's tables disturbs least. The global lock also waits for every running
//! query, so it serves only where the tables are not known or may not be locked.

use std::collections::BTreeSet;
use std::time::Duration;

use datax_engine::api::SnapshotPosition;
use datax_engine::{Backoff, Error, Result};
use datax_mysql_client::sql::is_name;
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint, Fault, LogStatus};

use crate::reader::config::Query;

/// Writers queue behind a lock that is waited for, so each wait is short. `wait_timeout` frees
/// the lock of a client that freezes.
const BOUNDED_WAITS: &str =
    "SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2, wait_timeout = 30, autocommit = 0";
const LOCK_WINDOW: Duration = Duration::from_secs(8);
const GLOBAL_LOCK: &str = "FLUSH TABLES WITH READ LOCK";

pub struct Locker {
    pub endpoint: Endpoint,
    conn: Connection,
    /// `None` if the queries may read tables that the job does not name.
    table_lock: Option<String>,
}

impl Locker {
    pub fn new(endpoint: &Endpoint, conn: Connection, queries: &[Query]) -> Self {
        let own_table = |query: &Query| match query {
            Query::Table(query) if !query.has_subquery() && is_name(&query.table) => {
                Some(format!("{} READ", query.table))
            }
            _ => None,
        };
        let tables: Option<BTreeSet<_>> = queries.iter().map(own_table).collect();
        let table_lock =
            tables.map(|tables| format!("LOCK TABLES {}", Vec::from_iter(tables).join(", ")));
        Self { endpoint: endpoint.clone(), conn, table_lock }
    }

    /// Where replication would take over, or else why that is not known.
    pub async fn log_position(&mut self) -> DbResult<Result<SnapshotPosition, &'static str>> {
        let end = match LogStatus::fetch(&mut self.conn).await {
            Ok(Some(status)) => status.end,
            Ok(None) => return Ok(Err("the binary log is off")),
            Err(error) if is_denied(&error) => {
                tracing::warn!(target: "MysqlReader", "The snapshot's binary log position is unknown; to have it logged, grant the reader REPLICATION CLIENT.");
                return Ok(Err("binary log position unknown"));
            }
            Err(error) => return Err(error),
        };
        let gtids = self.gtids().await?;
        Ok(Ok(SnapshotPosition {
            server: self.endpoint.to_string(),
            file: end.file,
            position: end.offset,
            gtids,
        }))
    }

    pub async fn gtids(&mut self) -> DbResult<String> {
        let query = "SELECT CONCAT_WS('', '' /*!50700 , @@global.gtid_executed */ /*M! , @@gtid_binlog_pos */)";
        Ok(self.conn.row::<String>(query).await?.replace('\n', ""))
    }

    pub async fn close(self) {
        self.conn.close().await;
    }

    async fn lock(&mut self, is_global: bool) -> DbResult<()> {
        self.conn.run(BOUNDED_WAITS).await?;
        self.conn
            .run(self.table_lock.as_deref().filter(|_| !is_global).unwrap_or(GLOBAL_LOCK))
            .await
    }
}

/// Locks what these connections to one server read.
pub async fn lock_all(lockers: &mut [Locker]) -> Result<()> {
    let knows_tables = lockers.iter().all(|locker| locker.table_lock.is_some());
    let (mut is_global, mut backoff) = (!knows_tables, Backoff::new(LOCK_WINDOW));
    while let Err((place, error)) = lock_each(lockers, is_global).await {
        let cause = match error.fault() {
            _ if is_denied(&error) && !is_global => None,
            _ if is_denied(&error) && knows_tables => {
                Some("the reader may not take its lock; grant it LOCK TABLES on the database, or RELOAD, \
                 and REPLICATION CLIENT for the binary log position".to_owned())
            }
            _ if is_denied(&error) => {
                Some("querySql and subqueries need the global read lock; grant the reader RELOAD, and \
                 REPLICATION CLIENT for the binary log position".to_owned())
            }
            Fault::Contention => None,
            _ => Some(error.to_string()),
        };
        if let Some(cause) = cause {
            return Err(Error::fatal(format_args!("--snapshot: {place}: {cause}")));
        }
        unlock_all(lockers).await?;
        is_global |= is_denied(&error);
        if !backoff.pause().await {
            return Err(Error::given_up(format_args!(
                "--snapshot: {place}: no lock within {LOCK_WINDOW:?}, as a long transaction or query \
                 is in the way; end it, or try again later"
            )));
        }
    }
    Ok(())
}

async fn lock_each(lockers: &mut [Locker], is_global: bool) -> Result<(), (String, DbError)> {
    for locker in lockers.iter_mut().take(if is_global { 1 } else { usize::MAX }) {
        locker.lock(is_global).await.map_err(|error| (locker.endpoint.place(), error))?;
    }
    Ok(())
}

pub async fn unlock_all(lockers: &mut [Locker]) -> DbResult<()> {
    for locker in lockers {
        locker.conn.run("UNLOCK TABLES").await?;
    }
    Ok(())
}

/// Some hosted servers refuse the global lock as they would a login.
fn is_denied(error: &DbError) -> bool {
    error.is_denial() || error.code() == Some(1045)
}
