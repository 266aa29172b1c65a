//! Creates tables and other objects, without the parts that the target will not take.

use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbError, DbResult, Fault};

use crate::notes::Notes;
use crate::object::Object;
use crate::table::TableDefinition;

const TABLE_EXISTS: u16 = 1050;
const TRIGGER_EXISTS: u16 = 1359;
const NO_SUCH_DEFINER: u16 = 1449;
/// Naming another account, or a missing one, needs a privilege.
const MAY_NOT_NAME_DEFINER: [u16; 3] = [1227, NO_SUCH_DEFINER, 4006];
/// Concerns only GRANT, and went in MySQL 8.
pub const IDLE_MODE: &str = "NO_AUTO_CREATE_USER";

/// `table` is quoted, and `subject` is its name in the notes.
pub async fn create_table(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    definition: &TableDefinition,
    notes: &Notes,
) -> DbResult<()> {
    match conn.run_ddl(&definition.statement(table)).await {
        Err(error) if is_refusal(&error) && error.code() != Some(TABLE_EXISTS) => {}
        outcome => return notes.add_warnings(outcome.map(|()| conn)?, subject).await,
    }
    let mut bare = definition.clone();
    let parts = bare.strip();
    conn.run_ddl(&bare.statement(table)).await?;
    notes.add_warnings(conn, subject).await?;
    add_each(conn, table, subject, &parts, notes).await
}

/// `parts` holds each one's name, and its clause of ALTER TABLE.
pub async fn add_parts(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    parts: &[(String, String)],
    notes: &Notes,
) -> DbResult<()> {
    let clauses: Vec<_> = parts.iter().map(|(_, clause)| clause.as_str()).collect();
    match conn.run_ddl(&format!("ALTER TABLE {table} {}", clauses.join(", "))).await {
        Err(error) if is_refusal(&error) => add_each(conn, table, subject, parts, notes).await,
        outcome => notes.add_warnings(outcome.map(|()| conn)?, subject).await,
    }
}

async fn add_each(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    parts: &[(String, String)],
    notes: &Notes,
) -> DbResult<()> {
    for (name, clause) in parts {
        let subject = format!("{subject} ({name})");
        match conn.run_ddl(&format!("ALTER TABLE {table} {clause}")).await {
            Err(error) if is_refusal(&error) => {
                notes.add(subject, format!("left out, as the target refuses it: {error}"))
            }
            outcome => notes.add_warnings(outcome.map(|()| &mut *conn)?, &subject).await?,
        }
    }
    Ok(())
}

/// Says whether the target took it. Leaves the session under the object's own settings.
pub async fn create_object(
    conn: &mut Connection,
    object: &Object,
    notes: &Notes,
) -> DbResult<bool> {
    match define(conn, object, notes).await {
        Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
            notes.add(object.label(), format!("left out, as the target refuses it: {error}"));
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

/// Fails if the login could not create again a `trigger` that the target has. The server looks at
/// the statement and the privileges before it finds the name taken, and so nothing is changed.
/// Leaves the session under the trigger's own settings.
pub async fn test_create_trigger(conn: &mut Connection, trigger: &Object) -> DbResult<()> {
    adopt_settings(conn, trigger, &Notes::default()).await?;
    conn.run("SET lock_wait_timeout = 1").await?;
    match conn.run(&trigger.statement_without_definer()).await {
        // The table's lock is the last thing that it waits for.
        Err(error)
            if error.code() == Some(TRIGGER_EXISTS) || error.fault() == Fault::Contention =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

async fn define(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<()> {
    let (label, definer) = (object.label(), object.definer().unwrap_or_default());
    adopt_settings(conn, object, notes).await?;
    let cause = match conn.run_ddl(&object.statement()).await {
        Err(error) if error.code().is_some_and(|code| MAY_NOT_NAME_DEFINER.contains(&code)) => {
            format!("the target lacks {definer}, or the login may not name it")
        }
        Err(error) => return Err(error),
        Ok(()) => {
            let warnings = conn.warning_list().await?;
            if warnings.iter().all(|(code, _)| *code != NO_SUCH_DEFINER) {
                notes.add_all(&label, warnings);
                return Ok(());
            }
            // It would fail each time that it is used.
            conn.run_ddl(&format!(
                "DROP {} IF EXISTS {}",
                object.kind.keyword(),
                identifier(&object.name)
            ))
            .await?;
            format!("the target lacks {definer}")
        }
    };
    conn.run_ddl(&object.statement_without_definer()).await?;
    notes.add(&label, format!("the definer is the copy's login, as {cause}"));
    notes.add_warnings(conn, &label).await
}

async fn adopt_settings(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<()> {
    let set_modes = |modes: &str| format!("SET sql_mode = {}", utf8_literal(modes));
    if conn.run(&set_modes(&object.sql_mode)).await.is_err() {
        let mut known = Vec::new();
        for mode in object.sql_mode.split(',') {
            match conn.run(&set_modes(mode)).await {
                Ok(()) => known.push(mode),
                Err(error) if error.fault() != Fault::Job => return Err(error),
                Err(_) if mode == IDLE_MODE => {}
                Err(_) => notes.add(
                    object.label(),
                    format!("runs without sql_mode {mode}, which the target lacks"),
                ),
            }
        }
        conn.run(&set_modes(&known.join(","))).await?;
    }
    let zone = utf8_literal(object.time_zone.as_deref().unwrap_or("+00:00"));
    conn.run(&format!(
        "SET collation_connection = {}, time_zone = {zone}",
        utf8_literal(&object.collation)
    ))
    .await
}

/// The target objects to the definition itself, and is not short of a privilege or of room.
fn is_refusal(error: &DbError) -> bool {
    matches!(error.fault(), Fault::Job | Fault::Row)
        && !error.is_denial()
        && !matches!(error.code(), None | Some(3 | 1021 | 1030 | 1037 | 1041 | 1114 | 1878))
}
