//! Whether the columns that a recorded task reads are still those that it was planned for.

use std::collections::{HashMap, HashSet};

use datax_engine::{Error, Result};
use mysql_async::Column;
use mysql_async::consts::ColumnType as Wire;
use sha2::{Digest, Sha256};

use super::Shared;
use super::config::Query;
use super::order::key_fingerprint;
use super::task::ReadTask;
use crate::connection::Connection;
use crate::sql::excerpt;

/// Changes with the columns' names, order, kinds and collations, but not when one is widened.
/// Ledgers store it.
pub fn of_columns(columns: &[Column]) -> String {
    let mut hash = Sha256::new();
    for column in columns {
        let kind = match column.column_type() {
            Wire::MYSQL_TYPE_TINY
            | Wire::MYSQL_TYPE_SHORT
            | Wire::MYSQL_TYPE_INT24
            | Wire::MYSQL_TYPE_LONG => Wire::MYSQL_TYPE_LONGLONG,
            Wire::MYSQL_TYPE_BLOB => Wire::MYSQL_TYPE_VAR_STRING,
            other => other,
        };
        let name = column.name_str().to_lowercase();
        hash.update(format!("{name}\0{}\0{}\0", kind as u8, column.character_set()));
    }
    hex::encode(&hash.finalize()[..8])
}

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
    if let Some(planned) = &task.columns.fingerprint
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
