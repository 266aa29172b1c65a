//! Starts a snapshot of the source, and finds out where it stands in the binary log.

use std::cell::Cell;
use std::time::Duration;

use datax_engine::{Error, Result};
use datax_mysql::reader::ManualSnapshot;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult, Fault, LogPosition, LogStatus};
use mysql_async::Row;

use crate::apply::Bounds;
use crate::server::Server;

/// Without `binlog_order_commits`, a commit under way may be this far behind later ones.
const OVERTAKING_COMMITS: u64 = 1000;
const PAUSE_SECONDS: f64 = 0.05;
const POLL: Duration = Duration::from_millis(2);

impl Server {
    /// The bounds of a snapshot that begins right after this, but for their `end`.
    pub async fn bounds_of_present(&mut self) -> Result<Bounds> {
        if self.conn.is_mariadb() {
            let visible =
                LogPosition::of_snapshot(&self.conn.rows(LogPosition::OF_SNAPSHOT).await?);
            return visible.map(Bounds::exactly).ok_or_else(no_position);
        }
        let end = self.log_end().await?;
        let under_way = match LogStatus::commits_under_way(&mut self.conn).await? {
            some @ 1.. if self.setting("binlog_order_commits") == "OFF" => {
                some + OVERTAKING_COMMITS
            }
            count => count,
        };
        Ok(Bounds { shown_until: end.clone(), under_way, end })
    }

    /// MariaDB says where each connection's snapshot is.
    pub(super) async fn start_snapshot(&mut self, snapshot: &mut ManualSnapshot) -> Result<Bounds> {
        if !self.conn.is_mariadb() {
            let before = self.bounds_of_present().await?;
            snapshot.start().await?;
            return Ok(Bounds { end: self.log_end().await?, ..before });
        }
        snapshot.start().await?;
        let positions = snapshot.positions().await?.unwrap_or_default();
        match (positions.iter().min(), positions.iter().max()) {
            (Some(first), Some(last)) => {
                Ok(Bounds { shown_until: first.clone(), under_way: 0, end: last.clone() })
            }
            _ => Err(no_position()),
        }
    }

    /// Starts it while the server keeps the quoted `table`'s writers waiting, if the login may ask for that.
    /// The server ends the pause by itself, and the bounds do not rely on it.
    pub(super) async fn start_snapshot_in_pause(
        &mut self,
        snapshot: &mut ManualSnapshot,
        table: &str,
    ) -> Result<Bounds> {
        let paused = new_lock_name();
        let mut conn = Connection::connect(&self.log.endpoint).await?;
        snapshot.keep_one_connection().await;
        let pause = format!(
            "SET lock_wait_timeout = 1, autocommit = 1; LOCK TABLES {table} READ; \
             DO GET_LOCK({paused}, 0), SLEEP({PAUSE_SECONDS}); UNLOCK TABLES"
        );
        let is_over = Cell::new(false);
        let pausing = async {
            // After a refusal, the snapshot is tried all the same.
            let _ = conn.run(&pause).await;
            is_over.set(true);
            conn.close().await;
        };
        let starting = async {
            let query = format!("SELECT IS_USED_LOCK({paused}) IS NULL");
            while !is_over.get() && self.conn.row(&query).await? {
                tokio::time::sleep(POLL).await;
            }
            self.start_snapshot(snapshot).await
        };
        futures_util::join!(pausing, starting).1
    }

    /// The bounds hold for that one quoted table. `None` if it cannot be locked just now.
    ///
    /// A read lock that waits lets the table's writers pass, and holds nothing that could deadlock.
    /// The two connections then signal each other by named locks inside the server, so the table is
    /// locked for about a millisecond, however far away or slow this client is.
    pub(super) async fn start_snapshot_under_lock(
        &self,
        snapshot: &mut ManualSnapshot,
        table: &str,
    ) -> Result<Option<Bounds>> {
        let [go, done] = [new_lock_name(), new_lock_name()];
        let mut conn = Connection::connect(&self.log.endpoint).await?;
        let status = LogStatus::query(&mut conn).await?;
        conn.run(&format!("SET lock_wait_timeout = 1, autocommit = 1; DO GET_LOCK({go}, 0)"))
            .await?;
        let under_lock = format!(
            "LOCK TABLES {table} READ; DO RELEASE_LOCK({go}); SELECT GET_LOCK({done}, 1); {status}; UNLOCK TABLES"
        );
        snapshot.keep_one_connection().await;
        let (wait, signal) = (
            format!("DO GET_LOCK({done}, 0), GET_LOCK({go}, 3600)"),
            format!("DO RELEASE_LOCK({done})"),
        );
        // Closing the connection lets the snapshot's go on after a failure too.
        let locking = async {
            let position = position_under_lock(&mut conn, &done, &under_lock).await;
            conn.close().await;
            position
        };
        let ((), end) = futures_util::try_join!(snapshot.start_between(&wait, &signal), locking)?;
        Ok(end.map(Bounds::exactly))
    }
}

/// A new lock name, quoted.
fn new_lock_name() -> String {
    format!("'datax-rs:{:032x}'", fastrand::u128(..))
}

fn no_position() -> Error {
    Error::fatal(
        "the source does not say where a snapshot is in its binary log; check that the log is on",
    )
}

async fn position_under_lock(
    conn: &mut Connection,
    done: &str,
    statements: &str,
) -> DbResult<Option<LogPosition>> {
    while conn.row(&format!("SELECT IS_USED_LOCK({done}) IS NULL")).await? {
        tokio::time::sleep(POLL).await;
    }
    let rows = match conn.rows_among::<Row>(statements).await {
        Err(error) if error.fault() == Fault::Contention => None,
        rows => unless_refused(rows)?,
    };
    Ok(match rows.as_deref() {
        Some([has_begun, status]) if has_begun.get_opt(0).is_some_and(|got| got == Ok(true)) => {
            LogStatus::of_row(status).map(|status| status.end)
        }
        _ => None,
    })
}
