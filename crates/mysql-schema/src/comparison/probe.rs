//! Asks the target how it would print a definition of the source's. Nothing lasting is written.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, DbResult};

use super::words::{Words, words};
use crate::literal::with_plain_literals;
use crate::table::{ItemKind, TableDefinition};

const TABLE: &str = "`_datax_rs_probe`";
/// The note in which EXPLAIN gives the statement as the server has understood it.
const REWRITTEN_QUERY: u16 = 1003;

/// The columns and checks of a temporary table with that definition; `None` if it cannot be made.
pub async fn table(
    conn: &mut Connection,
    definition: &TableDefinition,
) -> DbResult<Option<TableDefinition>> {
    // A temporary table in the binary log would give a replica a transaction that its source lacks.
    let is_unlogged: bool = conn
        .row("SELECT NOT @@log_bin OR @@binlog_format = 'ROW' AND @@version NOT LIKE '5.%'")
        .await?;
    if !is_unlogged && unless_refused(conn.run("SET sql_log_bin = 0").await)?.is_none() {
        return Ok(None);
    }
    let mut bare = definition.clone();
    bare.items.retain(|item| {
        matches!(item.kind, ItemKind::Column | ItemKind::Check | ItemKind::PrimaryKey)
            || definition.counts_on(item)
    });
    let option = |name: &str| {
        definition
            .options
            .after(&[name, "="])
            .map(|value| format!(" {name}={}", identifier(&value.name())))
    };
    bare.options = Sql::parse(
        ["CHARSET", "COLLATE"].into_iter().filter_map(option).collect::<String>().as_bytes(),
    );
    let mut printed = None;
    if unless_refused(
        conn.run(&bare.statement(TABLE).replacen("TABLE", "TEMPORARY TABLE", 1)).await,
    )?
    .is_some()
    {
        let mut probed = TableDefinition::fetch(conn, TABLE).await?;
        probed.assume_members_of(definition);
        // The probe was made without most options, so its own would hide that a table lacks them.
        probed.options = definition.options.clone();
        printed = Some(probed);
        conn.run(&format!("DROP TEMPORARY TABLE {TABLE}")).await?;
    }
    if !is_unlogged {
        conn.run("SET sql_log_bin = 1").await?;
    }
    Ok(printed)
}

/// `None` if the query cannot be explained there.
pub async fn query(conn: &mut Connection, query: &Sql) -> DbResult<Option<Words>> {
    // Explaining may call a stored function.
    conn.run("START TRANSACTION READ ONLY").await?;
    let verb = if conn.is_mariadb() {
        "EXPLAIN EXTENDED"
    } else if conn.is_mysql_8_or_9() {
        "EXPLAIN FORMAT=TRADITIONAL"
    } else {
        "EXPLAIN"
    };
    let warnings = match unless_refused(conn.run(&format!("{verb} {query}")).await)? {
        Some(()) => conn.warning_list().await?,
        None => Vec::new(),
    };
    conn.run("ROLLBACK").await?;
    let rewritten = warnings.into_iter().find(|(code, _)| *code == REWRITTEN_QUERY);
    Ok(rewritten.map(|(_, text)| words(&with_plain_literals(&Sql::parse(text.as_bytes())))))
}
