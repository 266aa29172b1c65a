//! `--snapshot`: opens connections that all see one instant, before any task starts.

mod engines;
mod lock;

use std::collections::{BTreeMap, HashMap, VecDeque};

use datax_engine::Result;
use datax_engine::api::SnapshotPosition;
use datax_mysql_client::Identity;
use datax_mysql_client::sql::Sql;
use futures_util::future::{join_all, try_join_all};
use tracing::info;

use super::shared::Shared;
use super::streaming::StreamingConnection;
use super::task::ReadTask;

pub use engines::check_engines;
pub use lock::Locker;

/// The connections of the job that lead to one server.
#[derive(Default)]
struct Server {
    lockers: Vec<Locker>,
    connections: Vec<(usize, StreamingConnection)>,
}

/// By connection and alternative, how many connections to open.
type ConnectionCounts = BTreeMap<(usize, usize), usize>;

pub(super) fn connections_for(tasks: &[ReadTask], channels: usize) -> ConnectionCounts {
    let mut by_connection: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for task in tasks {
        by_connection.entry((task.connection, task.alternative)).or_default().push(task);
    }
    let count = |(connection, tasks): (_, Vec<&ReadTask>)| {
        // A task that sets variables must find none that an earlier task has left.
        let sets_variables =
            tasks.iter().any(|task| Sql::scan(&task.query.sql()).contains(&[":", "="]));
        (connection, if sets_variables { tasks.len() } else { tasks.len().min(channels) })
    };
    by_connection.into_iter().map(count).collect()
}

pub(super) async fn take(shared: &Shared, counts: ConnectionCounts) -> Result<()> {
    open(shared, counts, true).await
}

/// Without a lock, the connections see one instant only if nothing writes meanwhile.
pub(super) async fn open(shared: &Shared, counts: ConnectionCounts, locks: bool) -> Result<()> {
    let mut servers: BTreeMap<_, Server> = BTreeMap::new();
    for ((connection, alternative), count) in counts {
        let endpoint = shared.endpoint(connection, alternative)?;
        let queries = &shared.config.connections[connection].queries;
        let mut conn = shared.connect(connection, alternative).await?;
        check_engines(&mut conn, queries).await.map_err(|error| error.at(endpoint.place()))?;
        let identity = Identity::fetch(&mut conn).await?.map(|identity| identity.name);
        let server = servers.entry(identity).or_default();
        match locks {
            true => server.lockers.push(Locker::new(endpoint, conn, queries)),
            false => conn.close().await,
        }
        for _ in 0..count {
            let mut streaming = StreamingConnection::open(&shared.config, endpoint).await?;
            streaming
                .run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ".to_owned())
                .await?;
            server.connections.push((connection, streaming));
        }
    }
    let mut ready: HashMap<_, VecDeque<_>> = HashMap::new();
    for mut server in servers.into_values() {
        let position = server.begin().await?;
        shared.snapshot.positions().extend(position);
        for (connection, streaming) in server.connections {
            ready.entry(connection).or_default().push_back(streaming);
        }
    }
    *shared.snapshot.connections() = Some(ready);
    Ok(())
}

impl Server {
    async fn begin(&mut self) -> Result<Option<SnapshotPosition>> {
        lock::lock_all(&mut self.lockers).await?;
        let locked_at = std::time::Instant::now();
        let start = "START TRANSACTION WITH CONSISTENT SNAPSHOT";
        try_join_all(
            self.connections.iter_mut().map(|(_, streaming)| streaming.run(start.to_owned())),
        )
        .await?;
        let Some(first) = self.lockers.first_mut() else { return Ok(None) };
        let (place, position) = (first.endpoint.to_string(), first.log_position().await?);
        let words = match &position {
            Ok(position) => position.to_string(),
            Err(cause) => match first.gtids().await? {
                gtids if gtids.is_empty() => (*cause).to_owned(),
                gtids => format!("{cause}, GTID set {gtids}"),
            },
        };
        // That it succeeds proves that the lock has held until now.
        lock::unlock_all(&mut self.lockers).await?;
        let held = locked_at.elapsed().as_millis();
        info!(target: "MysqlReader", "Snapshot of {place}, taken under a lock of {held} ms: {words}.");
        join_all(self.lockers.drain(..).map(Locker::close)).await;
        Ok(position.ok())
    }
}

/// Takes and frees the lock, so that a refusal comes before preSql has emptied a target.
pub async fn test_lock(locker: Locker) -> Result<()> {
    let mut lockers = [locker];
    lock::lock_all(&mut lockers).await?;
    lock::unlock_all(&mut lockers).await?;
    join_all(lockers.map(Locker::close)).await;
    Ok(())
}
