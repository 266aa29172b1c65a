//! MySQL 8 writes each prepared statement out with its values, whether or not it logs them.
//! Escaping their backslashes is a tenth of an INSERT's work, and NO_BACKSLASH_ESCAPES spares it.
//! Our own statements read the same in either mode.

use datax_mysql_client::DbResult;

use crate::target::{Table, TargetConnection};

const MODE: &str = "NO_BACKSLASH_ESCAPES";

/// Sets the mode unless the table has an expression whose meaning could depend on it, and says
/// whether it did. Triggers run in a mode of their own.
pub async fn simplify(connection: &mut TargetConnection, table: &Table) -> DbResult<bool> {
    let conn = &mut connection.conn;
    let is_affected = |definition: &String| {
        definition.contains('\\') || definition.to_lowercase().contains(" like ")
    };
    if !conn.is_mysql_8_or_9()
        || !conn.reads_backslash_escapes().await?
        || !table.is_innodb()
        || table.definition.as_ref().is_none_or(is_affected)
    {
        return Ok(false);
    }
    connection.set_mode(MODE, true).await.map(|()| true)
}

pub async fn restore(connection: &mut TargetConnection) -> DbResult<()> {
    connection.set_mode(MODE, false).await
}
