//! `--snapshot`: one instant for each server, and its place in the binary log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use datax_engine::api::SnapshotPosition;
use datax_engine::{Error, Result};
use datax_mysql_client::{Identity, LogStatus};
use futures_util::future::join_all;
use tracing::{info, warn};

use super::lock::{self, Locker};
use super::stillness::{start_each, start_together};
use super::{ConnectionCounts, START, check_engines, connect};
use crate::reader::shared::Shared;
use crate::reader::snapshot_pool::{Basis, Kind};
use crate::reader::streaming::StreamingConnection;

/// How long to look for a still moment before the global lock, and after that lock is denied.
const PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(7)];

/// The connections of the job that lead to one server.
#[derive(Default)]
struct Server {
    lockers: Vec<Locker>,
    conns: Vec<StreamingConnection>,
    /// Each pool's connection of the job and its basis, in the order of `conns`.
    pools: Vec<(usize, Basis)>,
}

pub async fn take(shared: &Shared, counts: ConnectionCounts) -> Result<()> {
    let mut servers: BTreeMap<_, Server> = BTreeMap::new();
    for ((connection, alternative), readers) in counts {
        let endpoint = shared.endpoint(connection, alternative)?;
        let queries = &shared.config.connections[connection].queries;
        let mut conn = shared.connect(connection, alternative).await?;
        let tables = check_engines(&mut conn, queries).await;
        let generation = tables.map_err(|error| error.at(endpoint.place()))?.generation;
        let identity = Identity::fetch(&mut conn).await?.map(|identity| identity.name);
        let server = servers.entry(identity).or_default();
        server.lockers.push(Locker::new(endpoint, conn, queries));
        server.conns.extend(connect(shared, (connection, alternative), readers).await?);
        server
            .pools
            .push((connection, Basis { alternative, readers, kind: Kind::Positioned, generation }));
    }
    for mut server in servers.into_values() {
        let position = server.begin().await?;
        shared.snapshot.positions().extend(position);
        join_all(server.lockers.into_iter().map(Locker::close)).await;
        for (connection, basis) in server.pools {
            let own = server.conns.drain(..basis.readers.min(server.conns.len())).collect();
            shared.snapshot.install(connection, own, basis);
        }
    }
    Ok(())
}

impl Server {
    async fn begin(&mut self) -> Result<Option<SnapshotPosition>> {
        let place = self.lockers[0].endpoint.to_string();
        let is_lock_optional = lock::reads_several_tables(&mut self.lockers).await?;
        if is_lock_optional && let Some(position) = self.begin_when_still(PATIENCE[0]).await? {
            return Ok(self.announce(position, "without a lock"));
        }
        let denial = match lock::lock(&mut self.lockers, is_lock_optional).await? {
            Ok(()) => return self.begin_under_lock().await,
            Err(denial) if is_lock_optional => denial,
            Err(denial) => return Err(denial),
        };
        if let Some(position) = self.begin_when_still(PATIENCE[1]).await? {
            return Ok(self.announce(position, "without a lock"));
        } else if self.pools.len() > 1 {
            return Err(Error::given_up(denial));
        }
        join_all(self.conns.drain(1..).map(StreamingConnection::close)).await;
        start_each(&mut self.conns, START).await?;
        warn!(target: "MysqlReader", "{place} is never still, so its snapshot has one connection and no binary log position; for both, grant the reader RELOAD.");
        Ok(None)
    }

    async fn begin_under_lock(&mut self) -> Result<Option<SnapshotPosition>> {
        let locked_at = Instant::now();
        start_each(&mut self.conns, START).await?;
        let position = match self.lockers[0].log_position().await? {
            Err(cause) => Err(self.lockers[0].with_gtids(cause).await?),
            Ok(position) => Ok(position),
        };
        // A successful unlock proves that the lock has held until now.
        lock::unlock(&mut self.lockers).await?;
        let held = locked_at.elapsed().as_millis();
        Ok(self.announce(position, &format!("under a lock of {held} ms")))
    }

    /// Gives the position, or why it is not known. `None` if no still moment has come.
    async fn begin_when_still(
        &mut self,
        patience: Duration,
    ) -> Result<Option<Result<SnapshotPosition, String>>> {
        let (began, locker) = (Instant::now(), &mut self.lockers[0]);
        while began.elapsed() < patience {
            let before = locker.log_position().await?;
            let is_still = match &before {
                Ok(at) if LogStatus::commits_under_way(&mut locker.conn).await? == 0 => {
                    start_each(&mut self.conns, START).await?;
                    let after = locker.log_position().await?;
                    after
                        .is_ok_and(|after| (&after.file, after.position) == (&at.file, at.position))
                }
                Ok(_) => false,
                Err(_) => start_together(&mut self.conns, START).await?,
            };
            if is_still {
                return Ok(Some(before.map_err(str::to_owned)));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(None)
    }

    fn announce(
        &self,
        position: Result<SnapshotPosition, String>,
        how: &str,
    ) -> Option<SnapshotPosition> {
        let words = position.as_ref().map_or_else(String::clone, ToString::to_string);
        info!(target: "MysqlReader", "Snapshot of {}, taken {how}: {words}.", self.lockers[0].endpoint);
        position.ok()
    }
}
