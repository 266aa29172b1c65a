//! About how many rows a task has, for progress bars.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use datax_engine::plan::TaskConfig;
use mysql_async::Row;

use super::Shared;
use super::config::Query;
use super::task::ReadTask;
use crate::connection::{Connection, field};

pub async fn rows(shared: &Shared, task_configs: &[&TaskConfig]) -> Vec<Option<u64>> {
    let (mut conns, mut estimates) = (HashMap::new(), Vec::new());
    for task_config in task_configs {
        estimates.push(explain(shared, &mut conns, task_config).await);
    }
    futures_util::future::join_all(conns.into_values().flatten().map(Connection::close)).await;
    estimates
}

async fn explain(
    shared: &Shared,
    conns: &mut HashMap<(usize, usize), Option<Connection>>,
    task_config: &TaskConfig,
) -> Option<u64> {
    let ReadTask { connection, alternative, query, .. } = task_config.config().ok()?;
    // To explain a subquery, a server may run it.
    if !matches!(&query, Query::Table(table) if !table.has_subquery()) {
        return None;
    }
    let conn = match conns.entry((connection, alternative)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => {
            unknown.insert(shared.connect(connection, alternative).await.ok())
        }
    };
    let steps: Vec<Row> =
        conn.as_mut()?.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {}", query.sql())).await.ok()?;
    // With no figure, the optimiser knows that no row matches.
    field(steps.first()?, "rows").map_or(Some(0), |rows| rows.parse().ok())
}
