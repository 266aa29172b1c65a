//! Whether the columns that a recorded task reads are still those that it was planned for.

use std::collections::{HashMap, HashSet};

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::sql::excerpt;

use super::config::Query;
use super::fingerprint::of_columns;
use super::order::key_fingerprint;
use super::shared::Shared;
use super::task::ReadTask;

pub async fn check(shared: &Shared, tasks: &[ReadTask]) -> Result<()> {
    let (mut conns, mut seen) = (HashMap::new(), HashSet::new());
    for task in tasks {
        let server = (task.connection, task.alternative);
        let name = match &task.query {
            Query::Table(query) => &query.table,
            Query::Verbatim(sql) => sql,
        };
        if !seen.insert((server, name, task.order.as_ref().map(|order| &order.index))) {
            continue;
        }
        let conn = match conns.remove(&server) {
            Some(conn) => conn,
            None => shared.connect(server.0, server.1).await?,
        };
        let holds = holds(shared, conns.entry(server).or_insert(conn), task).await;
        if !holds.map_err(|error| error.at(excerpt(name)))? {
            return Err(Error::fatal(format_args!(
                "the columns or the key of {} have changed in the source since it began",
                excerpt(name)
            )));
        }
    }
    futures_util::future::join_all(conns.into_values().map(Connection::close)).await;
    Ok(())
}

/// A task without fingerprints comes from a ledger that has none, and is taken on trust.
async fn holds(shared: &Shared, conn: &mut Connection, task: &ReadTask) -> Result<bool> {
    if let Some(planned) = &task.facts.fingerprint
        && *planned != of_columns(&conn.describe(&task.query.sql()).await?)
    {
        return Ok(false);
    }
    let (Query::Table(query), Some(order)) = (&task.query, &task.order) else { return Ok(true) };
    let endpoint = shared.endpoint(task.connection, task.alternative)?;
    let collations = shared.collations(task.connection, endpoint).await?;
    let now = key_fingerprint(conn, collations, query, &order.parts).await?;
    Ok(now.is_some_and(|now| order.fingerprint.as_ref().is_none_or(|planned| *planned == now)))
}
