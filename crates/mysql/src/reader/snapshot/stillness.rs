//! Gives several connections one instant without a lock or a privilege, by showing that nothing
//! committed while their snapshots began.
//!
//! InnoDB writes a commit to its redo log just before it shows it. So the log's counters must not
//! move, and no commit may be under way when they are first read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use datax_mysql_client::DbResult;
use datax_mysql_client::error::unless_refused;
use futures_util::future::try_join_all;

use crate::reader::snapshot_pool::SAVEPOINT;
use crate::reader::streaming::StreamingConnection;

const LOG_COUNTERS: [&str; 3] =
    ["innodb_log_write_requests", "innodb_lsn_current", "innodb_redo_log_current_lsn"];
/// The server's name is there because a balancer may lead each connection to another.
const READINGS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Innodb_log_write_requests', 'Innodb_lsn_current', \
    'Innodb_redo_log_current_lsn', 'Innodb_redo_log_enabled', 'Ongoing_anonymous_transaction_count', 'Binlog_snapshot_position'); \
    SELECT 'server', CONCAT_WS(' ', @@hostname, @@port, @@server_id /*!50700 , @@server_uuid */) \
    UNION ALL SELECT 'read_only_storage', @@innodb_read_only + 0 \
    /*!50700 UNION ALL SELECT 'gtids_under_way', LENGTH(@@global.gtid_owned) */";
/// The time for a commit that no reading shows to be under way, as without a binary log, to become visible.
const GRACE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_millis(100);

type Readings = BTreeMap<String, String>;

/// Starts a snapshot on each connection. Says whether the server was still, so that they all have
/// the same one.
pub async fn start_together(conns: &mut [StreamingConnection], start: &str) -> DbResult<bool> {
    let began = Instant::now();
    while let [first, ..] = conns
        && began.elapsed() < PATIENCE
        && let Some(before) = unless_refused(readings(first).await)?.filter(show_commits)
    {
        tokio::time::sleep(GRACE).await;
        let is_under_way = |name| before.get(name).is_some_and(|count| count != "0");
        if ["ongoing_anonymous_transaction_count", "gtids_under_way"].into_iter().any(is_under_way)
        {
            continue;
        }
        start_each(conns, start).await?;
        if try_join_all(conns.iter_mut().map(readings)).await?.iter().all(|after| *after == before)
        {
            return Ok(true);
        }
    }
    start_each(conns, start).await.map(|()| false)
}

pub async fn start_each(conns: &mut [StreamingConnection], start: &str) -> DbResult<()> {
    let starting = conns.iter_mut().map(|conn| conn.run(format!("{start}; {SAVEPOINT}")));
    try_join_all(starting).await.map(drop)
}

async fn readings(conn: &mut StreamingConnection) -> DbResult<Readings> {
    let pairs = conn.pairs(READINGS).await?;
    Ok(pairs.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect())
}

/// False if commits bypass the counters, as on a reader of shared storage, or if some are missing.
fn show_commits(readings: &Readings) -> bool {
    let is = |name, value| readings.get(name).is_some_and(|own| own == value);
    LOG_COUNTERS.iter().any(|name| readings.get(*name).is_some_and(|count| count != "0"))
        && is("read_only_storage", "0")
        && !is("innodb_redo_log_enabled", "OFF")
}
