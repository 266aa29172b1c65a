//! The connections of a snapshot. One opened later cannot join, so they are lent to the channels.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::api::SnapshotPosition;
use datax_engine::{Error, ErrorKind, Result};
use futures_util::future::join_all;

use super::streaming::StreamingConnection;

const LOST: &str = "the snapshot is lost, and a new one would show another instant; run the job again from its start";

/// By connection, the connections that are not lent. `None` while there is no snapshot.
type IdleConnections = Option<HashMap<usize, VecDeque<StreamingConnection>>>;

#[derive(Default)]
pub struct Snapshot {
    idle: Mutex<IdleConnections>,
    positions: Mutex<Vec<SnapshotPosition>>,
}

impl Snapshot {
    pub fn is_taken(&self) -> bool {
        self.connections().is_some()
    }

    /// How many of a connection's are not lent; `None` without a snapshot.
    pub fn idle(&self, connection: usize) -> Option<usize> {
        Some(self.connections().as_ref()?.get(&connection).map_or(0, VecDeque::len))
    }

    pub fn borrow(&self, connection: usize) -> Result<Option<StreamingConnection>> {
        let mut connections = self.connections();
        let Some(connections) = connections.as_mut() else { return Ok(None) };
        let streaming = connections.get_mut(&connection).and_then(VecDeque::pop_front);
        streaming.map(Some).ok_or_else(|| Error::fatal(LOST))
    }

    /// Returns the connection if it is no snapshot's.
    pub fn give_back(
        &self,
        connection: usize,
        streaming: StreamingConnection,
    ) -> Option<StreamingConnection> {
        match self.connections().as_mut() {
            Some(connections) => connections.entry(connection).or_default().push_back(streaming),
            None => return Some(streaming),
        }
        None
    }

    /// An error that has cost a snapshot's connection does not pass.
    pub fn explain(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Transient && self.connections().is_some() {
            return Error::fatal(format_args!("{error}. So {LOST}"));
        }
        error
    }

    pub async fn release(&self) {
        let connections = self.connections().take();
        join_all(
            connections
                .into_iter()
                .flat_map(HashMap::into_values)
                .flatten()
                .map(StreamingConnection::close),
        )
        .await;
    }

    pub(super) fn connections(&self) -> MutexGuard<'_, IdleConnections> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn positions(&self) -> MutexGuard<'_, Vec<SnapshotPosition>> {
        self.positions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
