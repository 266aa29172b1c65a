//! The connection that holds a copy's locks. It must speak every few seconds, or the server drops
//! it, so the locks of a frozen process or a dead machine free themselves.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::job_lock::{self, HEARTBEAT, LEASE, LOCK_WAIT};
use datax_mysql_client::locks::writer_lock;
use datax_mysql_client::{Connection, DbResult, Endpoint};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::names::{LOCKS_PER_QUERY, LockNames, SlotKind};

const POLL: Duration = Duration::from_millis(200);

pub struct Lease {
    /// A lock of this lease alone. While it is held, so are all the others.
    pub token: String,
    /// The tables that other copies were adding to when it was taken.
    pub in_use: HashSet<usize>,
    conn: Arc<Mutex<Connection>>,
    /// How many TRUNCATE statements the server had run when the locks were last known to be held.
    truncations: Arc<AtomicU64>,
    _heartbeat: AbortOnDropHandle<()>,
}

/// The place of a table that another copy holds.
pub struct Busy(pub usize);

impl Lease {
    /// Locks every table exclusively, but lets other copies that have begun go on adding to those
    /// that are not `needed_alone`.
    pub async fn acquire(
        server: &Endpoint,
        names: &LockNames,
        needed_alone: &[bool],
    ) -> DbResult<Result<Self, Busy>> {
        let mut conn = Connection::connect_once(server).await?;
        job_lock::lease(&mut conn).await?;
        for locks in names.in_locking_order().chunks(LOCKS_PER_QUERY) {
            let wait = LOCK_WAIT.as_secs();
            let step = |(table, name): &(usize, String)| {
                format!("WHEN GET_LOCK('{name}', {wait}) IS NOT TRUE THEN {table}")
            };
            let steps: Vec<_> = locks.iter().map(step).collect();
            if let Some(table) = conn.row(&format!("SELECT CASE {} END", steps.join(" "))).await? {
                return Ok(Err(Busy(table)));
            }
        }
        let began = Instant::now();
        let in_use = loop {
            let sharers = names.holders(&mut conn, SlotKind::Sharer).await?;
            let in_use: HashSet<_> = sharers.iter().map(|holder| holder.table).collect();
            match in_use.iter().find(|&&table| needed_alone[table]) {
                None => break in_use,
                Some(&table) if began.elapsed() >= LOCK_WAIT => return Ok(Err(Busy(table))),
                Some(_) => tokio::time::sleep(POLL).await,
            }
        };
        // These serve a copy that has lost its locks, and could still commit.
        for writer in names.holders(&mut conn, SlotKind::Writer).await? {
            if !in_use.contains(&writer.table) {
                writer_lock::kill_holder(&mut conn, &writer.lock, || Ok(())).await?;
            }
        }
        let token = format!("datax-rs:{:032x}", fastrand::u128(..));
        conn.run(&format!("DO GET_LOCK('{token}', 0)")).await?;
        let truncations = Arc::new(AtomicU64::new(count_truncations(&mut conn).await?));
        let conn = Arc::new(Mutex::new(conn));
        let heartbeat = tokio::spawn(beat(Arc::clone(&conn), Arc::clone(&truncations)));
        Ok(Ok(Self {
            token,
            in_use,
            conn,
            truncations,
            _heartbeat: AbortOnDropHandle::new(heartbeat),
        }))
    }

    /// Lets other copies add to these tables too.
    pub async fn share(&self, names: &LockNames, tables: &[usize]) -> DbResult<()> {
        let mut conn = self.conn.lock().await;
        for tables in tables.chunks(LOCKS_PER_QUERY) {
            names.take_slot(&mut conn, SlotKind::Sharer, tables, &self.token).await?;
            let releases: Vec<_> = tables
                .iter()
                .map(|&at| format!("RELEASE_LOCK('{}')", names.exclusive(at)))
                .collect();
            conn.run(&format!("DO {}", releases.join(","))).await?;
        }
        Ok(())
    }

    pub async fn is_held(&self) -> bool {
        let query = format!("SELECT IS_USED_LOCK('{}') IS NOT NULL", self.token);
        let asking = async { self.conn.lock().await.row(&query).await };
        matches!(tokio::time::timeout(LEASE, asking).await, Ok(Ok(true)))
    }

    /// Whether the server has truncated any table since the `earlier` lease ended.
    pub fn follows_truncation(&self, earlier: &Self) -> bool {
        // A restart sets the count to zero.
        let now = self.truncations.load(Ordering::Relaxed);
        now > 0 && now != earlier.truncations.load(Ordering::Relaxed)
    }
}

async fn beat(conn: Arc<Mutex<Connection>>, truncations: Arc<AtomicU64>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Ok(count) = count_truncations(&mut *conn.lock().await).await else { return };
        truncations.store(count, Ordering::Relaxed);
    }
}

async fn count_truncations(conn: &mut Connection) -> DbResult<u64> {
    let status =
        unless_refused(conn.row::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Com_truncate'").await)?;
    Ok(status.map_or(0, |(_, count)| count))
}
