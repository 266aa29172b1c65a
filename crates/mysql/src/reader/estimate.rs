//! About how many rows a task has, for progress bars.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use datax_engine::plan::Slice;
use mysql_async::Row;

use super::Shared;
use super::config::Query;
use super::task::ReadTask;
use crate::link::{Link, field};

pub async fn rows(shared: &Shared, slices: &[&Slice]) -> Vec<Option<u64>> {
    let (mut links, mut estimates) = (HashMap::new(), Vec::new());
    for slice in slices {
        estimates.push(explain(shared, &mut links, slice).await);
    }
    futures_util::future::join_all(links.into_values().flatten().map(Link::close)).await;
    estimates
}

async fn explain(
    shared: &Shared,
    links: &mut HashMap<(usize, usize), Option<Link>>,
    slice: &Slice,
) -> Option<u64> {
    let ReadTask { connection, alternative, query, .. } = slice.config().ok()?;
    // To explain a subquery, a server may run it.
    if !matches!(&query, Query::Table(table) if !table.has_subquery()) {
        return None;
    }
    let link = match links.entry((connection, alternative)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(shared.link(connection, alternative).await.ok()),
    };
    let steps: Vec<Row> =
        link.as_mut()?.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {}", query.sql())).await.ok()?;
    // With no figure, the optimiser knows that no row matches.
    field(steps.first()?, "rows").map_or(Some(0), |rows| rows.parse().ok())
}
