//! The triggers and routines that a write sets off, as far as the login may read them.

use std::collections::HashSet;

use crate::connection::Connection;
use crate::error::{DbResult, unless_refused};
use crate::sql::{Sql, TableName, utf8_literal};

/// The bodies of a table's triggers whose event is `event`, a pattern for LIKE.
pub async fn trigger_bodies(
    conn: &mut Connection,
    table: &TableName,
    event: &str,
) -> DbResult<Vec<Sql>> {
    let query = format!(
        "SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_MANIPULATION LIKE '{event}' \
         AND EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} ORDER BY ACTION_TIMING DESC, ACTION_ORDER",
        stored_name(&table.database),
        stored_name(&table.table)
    );
    bodies(conn, &query).await
}

/// The bodies of the procedure and the function of that name.
pub async fn routine_bodies(conn: &mut Connection, routine: &TableName) -> DbResult<Vec<Sql>> {
    let query = format!(
        "SELECT ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE {}",
        is_routine("ROUTINE", routine)
    );
    bodies(conn, &query).await
}

pub async fn procedure_parameters(
    conn: &mut Connection,
    procedure: &TableName,
) -> DbResult<Vec<String>> {
    let query = format!(
        "SELECT PARAMETER_NAME FROM information_schema.PARAMETERS \
         WHERE ROUTINE_TYPE = 'PROCEDURE' AND {} ORDER BY ORDINAL_POSITION",
        is_routine("SPECIFIC", procedure)
    );
    Ok(unless_refused(conn.rows(&query).await)?.unwrap_or_default())
}

/// The tables that are written by the triggers of `tables`, by the routines that those call, and
/// by the triggers that they fire in turn.
pub async fn tables_written_by_triggers(
    conn: &mut Connection,
    tables: &[TableName],
) -> DbResult<Vec<TableName>> {
    let (mut unfired, mut written) = (tables.to_vec(), Vec::new());
    let (mut uncalled, mut called) = (Vec::new(), HashSet::new());
    loop {
        let (bodies, TableName { database, .. }) = match (unfired.pop(), uncalled.last().cloned()) {
            (Some(table), _) => (trigger_bodies(conn, &table, "%").await?, table),
            (None, Some(routine)) => {
                uncalled.pop();
                (routine_bodies(conn, &routine).await?, routine)
            }
            (None, None) => return Ok(written),
        };
        for body in bodies {
            for table in body.written_tables().iter().map(|name| name.in_database(&database)) {
                if !written.contains(&table) {
                    written.push(table.clone());
                    unfired.push(table);
                }
            }
            let routines =
                body.called_routines().into_iter().map(|name| name.in_database(&database));
            uncalled.extend(routines.filter(|routine| called.insert(routine.clone())));
        }
    }
}

async fn bodies(conn: &mut Connection, query: &str) -> DbResult<Vec<Sql>> {
    let texts: Vec<Option<Vec<u8>>> = unless_refused(conn.rows(query).await)?.unwrap_or_default();
    Ok(texts.iter().flatten().map(|text| Sql::scan(&String::from_utf8_lossy(text))).collect())
}

fn is_routine(prefix: &str, routine: &TableName) -> String {
    format!(
        "{prefix}_SCHEMA = {} AND {prefix}_NAME = CONVERT({} USING utf8)",
        stored_name(&routine.database),
        utf8_literal(&routine.table)
    )
}

/// SQL for a database's or a table's name as the catalog spells it.
pub fn stored_name(name: &str) -> String {
    format!(
        "IF(@@lower_case_table_names = 1, LOWER(CONVERT({0} USING utf8)), {0})",
        utf8_literal(name)
    )
}
