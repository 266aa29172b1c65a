//! Stops a source's writers for the moment in which the snapshots of `--snapshot` begin.
//!
//! Locking just the job's table disturbs least. Several tables are never locked that way: the server
//! would hold one while it waits for the next, deadlock with a transaction, and roll that back. They
//! take the global lock, which also waits for every running query.

use std::collections::BTreeSet;
use std::time::Duration;

use datax_engine::api::SnapshotPosition;
use datax_engine::{Backoff, Error, Result};
use datax_mysql_client::sql::is_name;
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint, Fault, LogStatus, catalog};

use crate::reader::config::Query;

/// Writers queue behind a lock that is waited for, so each wait is short. `wait_timeout` frees
/// the lock of a client that freezes.
const BOUNDED_WAITS: &str =
    "SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2, wait_timeout = 30, autocommit = 0";
const LOCK_WINDOW: Duration = Duration::from_secs(8);
const GLOBAL_LOCK: &str = "FLUSH TABLES WITH READ LOCK";

pub struct Locker {
    pub endpoint: Endpoint,
    pub conn: Connection,
    /// The quoted tables to lock. `None` if the queries may read tables that the job does not name.
    tables: Option<BTreeSet<String>>,
}

impl Locker {
    pub fn new(endpoint: &Endpoint, conn: Connection, queries: &[Query]) -> Self {
        let own_table = |query: &Query| match query {
            Query::Table(query) if !query.has_subquery() && is_name(&query.table) => {
                Some(query.table.clone())
            }
            _ => None,
        };
        Self { endpoint: endpoint.clone(), conn, tables: queries.iter().map(own_table).collect() }
    }

    /// Where replication would take over, or else why that is not known.
    pub async fn log_position(&mut self) -> DbResult<Result<SnapshotPosition, &'static str>> {
        let end = match LogStatus::fetch(&mut self.conn).await {
            Ok(Some(status)) => status.end,
            Ok(None) => return Ok(Err("the binary log is off")),
            Err(error) if is_denied(&error) => {
                return Ok(Err(
                    "binary log position unknown, as the reader lacks REPLICATION CLIENT",
                ));
            }
            Err(error) => return Err(error),
        };
        let gtids = self.gtids().await?;
        Ok(Ok(SnapshotPosition {
            server: self.endpoint.to_string(),
            file: end.file().to_owned(),
            position: end.offset(),
            gtids,
        }))
    }

    /// The `cause` for which there is no position, with the GTID set if there is one.
    pub async fn with_gtids(&mut self, cause: &str) -> DbResult<String> {
        let gtids = self.gtids().await?;
        Ok(if gtids.is_empty() { cause.to_owned() } else { format!("{cause}, GTID set {gtids}") })
    }

    pub async fn close(self) {
        self.conn.close().await;
    }

    async fn gtids(&mut self) -> DbResult<String> {
        let query = "SELECT CONCAT_WS('', '' /*!50700 , @@global.gtid_executed */ /*M! , @@gtid_binlog_pos */)";
        Ok(self.conn.row::<String>(query).await?.replace('\n', ""))
    }
}

/// Whether these connections to one server name several tables, or a view.
pub async fn reads_several_tables(lockers: &mut [Locker]) -> DbResult<bool> {
    match lockers {
        _ if lockers.iter().any(|locker| locker.tables.is_none()) => Ok(false),
        [Locker { conn, tables: Some(tables), .. }] => match Vec::from_iter(tables.iter())[..] {
            [only] => Ok(catalog::body(conn, only).await?.is_none()),
            _ => Ok(true),
        },
        _ => Ok(true),
    }
}

/// Locks what these connections to one server read. The inner error is a missing privilege.
pub async fn lock(lockers: &mut [Locker], has_several_tables: bool) -> Result<Result<()>> {
    let knows_tables = lockers.iter().all(|locker| locker.tables.is_some());
    let (locker, mut backoff) = (&mut lockers[0], Backoff::new(LOCK_WINDOW));
    let only =
        locker.tables.iter().flatten().next().filter(|_| knows_tables && !has_several_tables);
    let mut table_lock = only.map(|table| format!("LOCK TABLES {table} READ"));
    let needed = match (&table_lock, knows_tables) {
        (Some(_), _) => {
            "the reader may not take its lock; grant it LOCK TABLES on the database, or RELOAD"
        }
        (_, true) => {
            "several tables of a busy server need the global read lock; grant the reader RELOAD"
        }
        _ => "querySql and subqueries need the global read lock; grant the reader RELOAD",
    };
    let place = format!("--snapshot: {}", locker.endpoint.place());
    locker.conn.run(BOUNDED_WAITS).await?;
    while let Err(error) = locker.conn.run(table_lock.as_deref().unwrap_or(GLOBAL_LOCK)).await {
        if is_denied(&error) && table_lock.take().is_none() {
            let cause = format!("{needed}, and REPLICATION CLIENT for the binary log position");
            return Ok(Err(Error::fatal(cause).at(place)));
        } else if !is_denied(&error) && error.fault() != Fault::Contention {
            return Err(Error::fatal(error).at(place));
        }
        locker.conn.run("UNLOCK TABLES").await?;
        if !backoff.pause().await {
            return Err(Error::given_up(format_args!(
                "{place}: no lock within {LOCK_WINDOW:?}, as a long transaction or query is in the way; end it, or try again later"
            )));
        }
    }
    Ok(Ok(()))
}

pub async fn unlock(lockers: &mut [Locker]) -> DbResult<()> {
    lockers[0].conn.run("UNLOCK TABLES").await
}

/// Takes and frees a lock that cannot be done without, so that a refusal comes before preSql has
/// emptied a target.
pub async fn test_lock(locker: Locker) -> Result<()> {
    let mut lockers = [locker];
    if !reads_several_tables(&mut lockers).await? {
        lock(&mut lockers, false).await??;
        unlock(&mut lockers).await?;
    }
    let [locker] = lockers;
    locker.close().await;
    Ok(())
}

/// Some hosted servers refuse the global lock as they would a login.
fn is_denied(error: &DbError) -> bool {
    error.is_denial() || error.code() == Some(1045)
}
