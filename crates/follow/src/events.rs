//! The source's events stay disabled in the target until the cutover, as their writes are in the log.

use datax_database::{Location, TableMap};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier, utf8_literal};
use datax_mysql_client::{Connection, DbError, DbResult};

/// The events of that `side` that meet the `condition`.
pub async fn list(
    conn: &mut Connection,
    side: &Location,
    condition: &str,
) -> DbResult<Vec<TableName>> {
    let query = format!(
        "SELECT EVENT_SCHEMA, EVENT_NAME FROM information_schema.EVENTS WHERE {} AND {condition} ORDER BY 1, 2",
        side.covers("EVENT_SCHEMA")
    );
    let named = |(database, table)| TableName {
        database: side.database.clone().unwrap_or(database),
        table,
    };
    Ok(conn.rows(&query).await?.into_iter().map(named).collect())
}

pub async fn enabled(conn: &mut Connection, side: &Location) -> DbResult<Vec<TableName>> {
    list(conn, side, "STATUS = 'ENABLED'").await
}

/// The target's name for one of the source's events.
pub fn in_target(name: &TableName, map: &TableMap) -> Option<TableName> {
    Some(TableName::new(map.target_database(&name.database)?, &name.table))
}

/// What to say if an event of the target's cannot be disabled.
pub fn refusal(name: &TableName, target: &Location, error: &DbError) -> String {
    format!(
        "the event {} is enabled in the target, where it could change followed rows, and this login may not disable it ({error}). Run there: ALTER EVENT {} DISABLE;",
        target.label(name),
        target.quote(name)
    )
}

/// `status` is ENABLE or DISABLE. The event keeps its definer, if the login may name one.
pub async fn switch(conn: &mut Connection, name: &TableName, status: &str) -> DbResult<()> {
    let query = format!(
        "SELECT DEFINER FROM information_schema.EVENTS WHERE EVENT_SCHEMA = CONVERT({} USING utf8) AND EVENT_NAME = CONVERT({} USING utf8)",
        utf8_literal(&name.database),
        utf8_literal(&name.table)
    );
    let (definer, change) =
        (conn.row::<String>(&query).await?, format!("EVENT {} {status}", name.quoted()));
    let (user, host) = definer.rsplit_once('@').unwrap_or((&definer, "%"));
    let as_definer = format!("ALTER DEFINER = {}@{} {change}", identifier(user), identifier(host));
    match unless_refused(conn.run(&as_definer).await)? {
        Some(()) => Ok(()),
        None => conn.run(&format!("ALTER {change}")).await,
    }
}
