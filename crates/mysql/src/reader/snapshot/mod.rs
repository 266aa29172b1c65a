//! Opens connections that all see one instant.
//!
//! `unlocked` is the default, and disturbs nobody. `positioned` is `--snapshot`, which may lock the
//! source to learn where the instant is in its binary log. `manual` serves a follower.

mod lock;
mod manual;
pub mod moved_rows;
pub mod positioned;
mod stillness;
mod tables;
pub mod unlocked;

use std::collections::BTreeMap;

use datax_engine::Result;
use datax_mysql_client::sql::Sql;
use futures_util::future::try_join_all;

use super::shared::Shared;
use super::streaming::StreamingConnection;
use super::task::ReadTask;

pub use lock::{Locker, test_lock};
pub use manual::ManualSnapshot;
pub use tables::{LockingTables, Tables, check_engines};

pub const START: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT";
/// Under READ COMMITTED, a consistent snapshot is only a warning.
pub const ISOLATION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

/// How many connections to open, by the job's connection and alternative.
type ConnectionCounts = BTreeMap<(usize, usize), usize>;

pub(super) fn connections_for<'a>(
    tasks: impl IntoIterator<Item = &'a ReadTask>,
    channels: usize,
) -> ConnectionCounts {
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

/// Connections that are ready to start a snapshot.
async fn connect(
    shared: &Shared,
    (connection, alternative): (usize, usize),
    count: usize,
) -> Result<Vec<StreamingConnection>> {
    let endpoint = shared.endpoint(connection, alternative)?;
    let opening = (0..count).map(async |_| {
        let mut streaming = StreamingConnection::open(&shared.config, endpoint).await?;
        streaming.run(ISOLATION.to_owned()).await?;
        Ok(streaming)
    });
    try_join_all(opening).await
}
