//! About how many rows a task has, to show progress.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use datax_engine::api::TaskConfig;
use datax_mysql_client::Connection;
use datax_mysql_client::connection::field;
use datax_mysql_client::sql::Sql;
use mysql_async::Row;

use super::shared::Shared;
use super::task::ReadTask;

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
    let sql = Sql::scan(&query.sql());
    let rest = sql.part(1..sql.0.len());
    // The optimiser counts the rows that one table gives, which is the result only in a plain query.
    if !sql.matches_at(0, &["SELECT"])
        || rest.has_keyword(&["SELECT", "TABLE", "JOIN", "GROUP", "LIMIT", "DISTINCT", "INTO", ";"])
    {
        return None;
    }
    let conn = match conns.entry((connection, alternative)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => {
            unknown.insert(shared.connect(connection, alternative).await.ok())
        }
    };
    let steps: Vec<Row> = conn
        .as_mut()?
        .rows(&format!(
            "EXPLAIN FORMAT=TRADITIONAL {}",
            shared.config.chosen_rows.apply(&query).sql()
        ))
        .await
        .ok()?;
    // With no figure, the optimiser knows that no row matches.
    field(steps.first()?, "rows").map_or(Some(0), |rows| rows.parse().ok())
}
