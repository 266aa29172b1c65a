//! The connections of a snapshot. One opened later cannot join, so they are lent to the channels,
//! which take turns if there are too few.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datax_engine::api::SnapshotPosition;
use datax_engine::{Error, Result};
use datax_mysql_client::DbError;
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::generation::Generation;
use super::streaming::StreamingConnection;

/// Follows the start of a snapshot's transaction.
pub const SAVEPOINT: &str = "SAVEPOINT datax_rs";
/// A transaction keeps a metadata lock on each table that it has read. An ALTER would wait for that
/// lock, and the application's writes would wait behind the ALTER.
const RELEASE_TABLES: &str = "ROLLBACK TO SAVEPOINT datax_rs";
/// The table was rebuilt or emptied after the snapshot began.
const DEFINITION_CHANGED: u16 = 1412;
const LOST: &str = "the snapshot is lost, and a new one would show another instant; run the job again from its start";

#[derive(Default)]
pub struct Snapshot {
    /// A pool for each connection of the job.
    pools: Mutex<HashMap<usize, Arc<Pool>>>,
    replaced: Mutex<Vec<(usize, Arc<Pool>)>>,
    /// The tables that an earlier run has read, each with its connection.
    read_by_earlier_run: Mutex<HashSet<(usize, String)>>,
    positions: Mutex<Vec<SnapshotPosition>>,
    /// How many instants it has had.
    pub(super) instants: AtomicUsize,
    /// Held while a lost pool is replaced.
    pub(super) renewal: tokio::sync::Mutex<()>,
}

/// Connections that see one instant.
pub struct Pool {
    idle: Mutex<VecDeque<StreamingConnection>>,
    /// One permit for each idle connection. It is closed once the instant is lost.
    turns: Semaphore,
    alive: AtomicUsize,
    tables_read: Mutex<HashSet<String>>,
    pub basis: Basis,
}

/// What a pool was opened for, and what it found.
pub struct Basis {
    pub alternative: usize,
    /// How many readers want a connection at once.
    pub readers: usize,
    pub kind: Kind,
    pub generation: Generation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A new instant may take its place. Its tables are read in turns.
    Unlocked,
    /// The snapshot of `--snapshot`. It keeps its metadata locks, so that no table is replaced once it is
    /// read.
    Positioned,
    Manual,
}

/// The right to one of a pool's connections. If it is dropped, that connection counts as lost.
pub struct Turn(Option<Arc<Pool>>);

impl Snapshot {
    pub fn is_taken(&self) -> bool {
        !lock(&self.pools).is_empty()
    }

    pub fn pool(&self, connection: usize) -> Option<Arc<Pool>> {
        lock(&self.pools).get(&connection).cloned()
    }

    pub fn pools(&self) -> Vec<(usize, Arc<Pool>)> {
        lock(&self.pools).clone().into_iter().collect()
    }

    pub fn install(&self, connection: usize, conns: Vec<StreamingConnection>, basis: Basis) {
        let pool = Pool {
            turns: Semaphore::new(conns.len()),
            alive: conns.len().into(),
            idle: Mutex::new(conns.into()),
            tables_read: Mutex::default(),
            basis,
        };
        self.instants.fetch_add(1, Ordering::Relaxed);
        let old = lock(&self.pools).insert(connection, Arc::new(pool));
        lock(&self.replaced).extend(old.map(|old| (connection, old)));
    }

    pub fn note_earlier_read(&self, connection: usize, table: &str) {
        lock(&self.read_by_earlier_run).insert((connection, table.to_owned()));
    }

    /// The tables of which rows were read at an earlier instant than the present one.
    pub fn read_earlier(&self) -> HashSet<(usize, String)> {
        let mut tables = lock(&self.read_by_earlier_run).clone();
        for (connection, pool) in lock(&self.replaced).iter() {
            tables.extend(lock(&pool.tables_read).iter().map(|name| (*connection, name.clone())));
        }
        tables
    }

    /// [`Self::read_earlier`], for a caller that reads those tables again at the present instant.
    pub fn take_read_earlier(&self) -> HashSet<(usize, String)> {
        let tables = self.read_earlier();
        lock(&self.read_by_earlier_run).clear();
        lock(&self.replaced).clear();
        for (connection, table) in &tables {
            self.pool(*connection).inspect(|pool| pool.note_read(table));
        }
        tables
    }

    pub async fn release(&self) {
        let pools = std::mem::take(&mut *lock(&self.pools));
        join_all(pools.values().map(|pool| pool.close())).await;
    }

    pub fn positions(&self) -> MutexGuard<'_, Vec<SnapshotPosition>> {
        lock(&self.positions)
    }
}

impl Pool {
    pub fn connections(&self) -> usize {
        self.alive.load(Ordering::Relaxed)
    }

    /// Waits for a connection. `None` once the instant is lost.
    pub async fn borrow(self: &Arc<Self>) -> Option<(StreamingConnection, Turn)> {
        self.turns.acquire().await.ok()?.forget();
        Some((lock(&self.idle).pop_front()?, Turn(Some(Arc::clone(self)))))
    }

    pub fn note_read(&self, table: &str) {
        lock(&self.tables_read).insert(table.to_owned());
    }

    /// Gives the instant up.
    pub async fn close(&self) {
        self.turns.close();
        let idle = std::mem::take(&mut *lock(&self.idle));
        join_all(idle.into_iter().map(StreamingConnection::close)).await;
    }

    /// Fails unless a new instant may take its place.
    pub fn check_renewable(&self) -> Result<()> {
        match self.basis.kind {
            Kind::Unlocked => Ok(()),
            Kind::Positioned | Kind::Manual => Err(Error::fatal(LOST)),
        }
    }
}

impl Turn {
    /// Whether other readers may be waiting for the connection, or the application behind an ALTER.
    pub fn must_be_short(&self) -> bool {
        self.0.as_ref().is_some_and(|pool| {
            pool.connections() < pool.basis.readers || pool.basis.kind == Kind::Unlocked
        })
    }

    pub fn pool(&self) -> Option<&Arc<Pool>> {
        self.0.as_ref()
    }

    /// Explains a query's `error`. A snapshot that cannot show a table is given up, so that the next attempt
    /// gets a new one.
    pub fn explain(turn: Option<&Self>, error: DbError) -> Error {
        match turn.and_then(Self::pool).filter(|_| error.code() == Some(DEFINITION_CHANGED)) {
            Some(pool) => {
                pool.turns.close();
                Error::transient(error)
            }
            None => error.into(),
        }
    }

    /// Does not wait for the server, so that the reader can hand its last rows on meanwhile.
    pub fn give_back(mut self, mut streaming: StreamingConnection) {
        tokio::spawn(async move {
            let keeps_locks = self.pool().is_some_and(|pool| pool.basis.kind == Kind::Positioned);
            if !keeps_locks && streaming.run(RELEASE_TABLES.to_owned()).await.is_err() {
                return;
            }
            match self.0.take().filter(|pool| !pool.turns.is_closed()) {
                Some(pool) => {
                    lock(&pool.idle).push_back(streaming);
                    pool.turns.add_permits(1);
                }
                None => streaming.close().await,
            }
        });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(pool) = &self.0
            && pool.alive.fetch_sub(1, Ordering::Relaxed) == 1
        {
            pool.turns.close();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
