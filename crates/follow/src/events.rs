//! The source's events stay disabled in the target until the cutover, as their writes are in the log.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbError, DbResult};

/// The names of the current database's events that meet the `condition`.
pub async fn list(conn: &mut Connection, condition: &str) -> DbResult<Vec<String>> {
    conn.rows(&format!(
        "SELECT EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() AND {condition} ORDER BY 1"
    ))
    .await
}

pub async fn enabled(conn: &mut Connection) -> DbResult<Vec<String>> {
    list(conn, "STATUS = 'ENABLED'").await
}

/// What to say if an event of the target's cannot be disabled.
pub fn refusal(name: &str, error: &DbError) -> String {
    format!(
        "the event {name} is enabled in the target, where it could change followed rows, and this login may not disable it ({error}). Run there: ALTER EVENT {} DISABLE;",
        identifier(name)
    )
}

/// `status` is ENABLE or DISABLE. The event keeps its definer, if the login may name one.
pub async fn switch(conn: &mut Connection, name: &str, status: &str) -> DbResult<()> {
    let query = format!(
        "SELECT DEFINER FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() AND EVENT_NAME = CONVERT({} USING utf8)",
        utf8_literal(name)
    );
    let (definer, change) =
        (conn.row::<String>(&query).await?, format!("EVENT {} {status}", identifier(name)));
    let (user, host) = definer.rsplit_once('@').unwrap_or((&definer, "%"));
    let as_definer = format!("ALTER DEFINER = {}@{} {change}", identifier(user), identifier(host));
    match unless_refused(conn.run(&as_definer).await)? {
        Some(()) => Ok(()),
        None => conn.run(&format!("ALTER {change}")).await,
    }
}
