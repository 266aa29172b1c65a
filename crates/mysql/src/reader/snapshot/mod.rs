//! `--snapshot`: connections that all see one instant. A connection opened later cannot join, so
//! they are opened before any task and lent to the channels.

mod engines;
mod lock;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::{Error, ErrorKind, Result};
use futures_util::future::{join_all, try_join_all};
use tracing::info;

use super::Shared;
use super::cursor::Cursor;
use super::task::ReadTask;
use crate::identity::Identity;
use crate::sql::Sql;
pub use engines::check_engines;
pub use lock::Locker;

const LOST: &str = "the snapshot is lost, and a new one would show another instant; run the job again from its start";

/// By connection, the cursors that are not lent. `None` while there is no snapshot.
type Cursors = Option<HashMap<usize, VecDeque<Cursor>>>;

#[derive(Default)]
pub struct Snapshot(Mutex<Cursors>);

impl Snapshot {
    pub fn is_taken(&self) -> bool {
        self.cursors().is_some()
    }

    pub fn borrow(&self, connection: usize) -> Result<Option<Cursor>> {
        let mut cursors = self.cursors();
        let Some(cursors) = cursors.as_mut() else { return Ok(None) };
        let cursor = cursors.get_mut(&connection).and_then(VecDeque::pop_front);
        cursor.map(Some).ok_or_else(|| Error::fatal(LOST))
    }

    /// Returns the cursor if it is no snapshot's.
    pub fn give_back(&self, connection: usize, cursor: Cursor) -> Option<Cursor> {
        match self.cursors().as_mut() {
            Some(cursors) => cursors.entry(connection).or_default().push_back(cursor),
            None => return Some(cursor),
        }
        None
    }

    /// An error that has cost a snapshot's connection does not pass.
    pub fn explain(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Passing && self.cursors().is_some() {
            return Error::fatal(format_args!("{error}. So {LOST}"));
        }
        error
    }

    pub async fn release(&self) {
        let cursors = self.cursors().take();
        join_all(cursors.into_iter().flat_map(HashMap::into_values).flatten().map(Cursor::close))
            .await;
    }

    fn cursors(&self) -> MutexGuard<'_, Cursors> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The connections of the job that lead to one server.
#[derive(Default)]
struct Server {
    lockers: Vec<Locker>,
    cursors: Vec<(usize, Cursor)>,
}

/// By connection and alternative, how many cursors to open.
type CursorCounts = BTreeMap<(usize, usize), usize>;

pub(super) fn cursors_for(tasks: &[ReadTask], channels: usize) -> CursorCounts {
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

pub(super) async fn take(shared: &Shared, counts: CursorCounts) -> Result<()> {
    let mut servers: BTreeMap<_, Server> = BTreeMap::new();
    for ((connection, alternative), count) in counts {
        let endpoint = shared.endpoint(connection, alternative)?;
        let queries = &shared.config.connections[connection].queries;
        let mut link = shared.link(connection, alternative).await?;
        check_engines(&mut link, queries).await.map_err(|error| error.at(endpoint.place()))?;
        let identity = Identity::fetch(&mut link).await?.map(|identity| identity.name);
        let server = servers.entry(identity).or_default();
        server.lockers.push(Locker::new(endpoint, link, queries));
        for _ in 0..count {
            let mut cursor = Cursor::open(&shared.config, endpoint).await?;
            cursor
                .run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ".to_owned())
                .await?;
            server.cursors.push((connection, cursor));
        }
    }
    let mut ready: HashMap<_, VecDeque<_>> = HashMap::new();
    for mut server in servers.into_values() {
        server.begin().await?;
        for (connection, cursor) in server.cursors {
            ready.entry(connection).or_default().push_back(cursor);
        }
    }
    *shared.snapshot.cursors() = Some(ready);
    Ok(())
}

impl Server {
    async fn begin(&mut self) -> Result<()> {
        lock::lock_all(&mut self.lockers).await?;
        let locked_at = std::time::Instant::now();
        let start = "START TRANSACTION WITH CONSISTENT SNAPSHOT";
        try_join_all(self.cursors.iter_mut().map(|(_, cursor)| cursor.run(start.to_owned())))
            .await?;
        let Some(first) = self.lockers.first_mut() else { return Ok(()) };
        let (place, position) = (first.endpoint.to_string(), first.log_position().await?);
        // That it succeeds proves that the lock has held until now.
        lock::unlock_all(&mut self.lockers).await?;
        let held = locked_at.elapsed().as_millis();
        info!(target: "MysqlReader", "Snapshot of {place}, taken under a lock of {held} ms: {position}.");
        join_all(self.lockers.drain(..).map(Locker::close)).await;
        Ok(())
    }
}

/// Takes and frees the lock, so that a refusal comes before preSql has emptied a target.
pub async fn rehearse(locker: Locker) -> Result<()> {
    let mut lockers = [locker];
    lock::lock_all(&mut lockers).await?;
    lock::unlock_all(&mut lockers).await?;
    join_all(lockers.map(Locker::close)).await;
    Ok(())
}
