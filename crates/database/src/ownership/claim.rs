//! The locks that a copy holds on its tables, all under one lease.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::{LOCK_WAIT, Lease, writer_lock};
use datax_mysql_client::{Connection, DbResult, Endpoint};

use super::names::{LOCKS_PER_QUERY, LockNames, SlotKind};

const POLL: Duration = Duration::from_millis(200);

pub struct Claim {
    /// A lock of this claim alone. While it is held, so are all the others.
    pub token: String,
    /// The tables that other copies were adding to when it was taken.
    pub in_use: HashSet<usize>,
    /// Each heartbeat asks how many TRUNCATE statements the server has run.
    lease: Lease<u64>,
}

/// The place of a table that another copy holds.
pub struct Busy(pub usize);

impl Claim {
    /// Locks every table exclusively, but lets other copies that have begun go on adding to those
    /// that are not `needed_alone`.
    pub async fn acquire(
        server: &Endpoint,
        names: &LockNames,
        needed_alone: &[bool],
    ) -> DbResult<Result<Self, Busy>> {
        let mut conn = Lease::connect(server).await?;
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
        // These writers serve a copy that has lost its locks, and could still commit.
        for writer in names.holders(&mut conn, SlotKind::Writer).await? {
            if !in_use.contains(&writer.table) {
                writer_lock::kill_holder(&mut conn, &writer.lock, || Ok(())).await?;
            }
        }
        let token = format!("datax-rs:{:032x}", fastrand::u128(..));
        conn.run(&format!("DO GET_LOCK('{token}', 0)")).await?;
        let lease = Lease::keep(conn, |conn| Box::pin(count_truncations(conn))).await?;
        Ok(Ok(Self { token, in_use, lease }))
    }

    /// Lets other copies add to these tables too.
    pub async fn share(&self, names: &LockNames, tables: &[usize]) -> DbResult<()> {
        let mut conn = self.lease.connection().await;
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
        self.lease.holds(&self.token).await
    }

    /// Whether the server has truncated any table since the `earlier` claim ended.
    pub fn follows_truncation(&self, earlier: &Self) -> bool {
        // A restart sets the count to zero.
        let now = self.lease.last_answer();
        now > 0 && now != earlier.lease.last_answer()
    }
}

async fn count_truncations(conn: &mut Connection) -> DbResult<u64> {
    let status =
        unless_refused(conn.row::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Com_truncate'").await)?;
    Ok(status.map_or(0, |(_, count)| count))
}
