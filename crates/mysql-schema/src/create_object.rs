//! Creates a view, routine, trigger or event under the settings that it was made with.

use datax_mysql_client::error::{SYNTAX_ERROR, unless_refused};
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbError, DbResult, Fault};

use crate::literal::Literal;
use crate::notes::Notes;
use crate::object::Object;

const TRIGGER_EXISTS: u16 = 1359;
/// Concerns only the text that information_schema shows. The text that runs is read back and checked.
const NOT_IN_CATALOG_CHARSET: u16 = 1300;
const NO_SUCH_DEFINER: u16 = 1449;
/// Naming another account, or a missing one, needs a privilege.
const MAY_NOT_NAME_DEFINER: [u16; 3] = [1227, NO_SUCH_DEFINER, 4006];
/// Concerns only GRANT, and went in MySQL 8.
pub const IDLE_MODE: &str = "NO_AUTO_CREATE_USER";
/// Of the modes that some servers lack, these change a result. The others concern printing, or
/// stand for modes that are listed beside them.
const FELT_MODES: [&str; 4] = [
    "EMPTY_STRING_IS_NULL",
    "SIMULTANEOUS_ASSIGNMENT",
    "TIME_ROUND_FRACTIONAL",
    "TIME_TRUNCATE_FRACTIONAL",
];

/// Says whether the target took it. Leaves the session under the object's own settings.
pub async fn create_object(
    conn: &mut Connection,
    object: &Object,
    notes: &Notes,
) -> DbResult<bool> {
    object.enter(conn).await?;
    match define_under_collation(conn, object, notes).await {
        Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
            notes.add_loss(object.label(), format!("left out, as the target refuses it: {error}"));
            Ok(false)
        }
        Err(error) => Err(error),
        Ok(()) => check_strings(conn, object, notes).await.map(|()| true),
    }
}

/// Fails if the login could not create again a `trigger` that the target has. The server looks at
/// the statement and the privileges before it finds the name taken, and so nothing is changed.
/// Leaves the session under the trigger's own settings.
pub async fn test_create_trigger(conn: &mut Connection, trigger: &Object) -> DbResult<()> {
    trigger.enter(conn).await?;
    adopt_settings(conn, trigger, &Notes::default()).await?;
    let statement = format!("SET lock_wait_timeout = 1; {}", trigger.statement_without_definer());
    match conn.run(&statement).await {
        // The table's lock is the last thing that it waits for.
        Err(error)
            if error.code() == Some(TRIGGER_EXISTS) || error.fault() == Fault::Contention =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

/// The server's complaint, if it cannot read the `object`. It changes nothing, and leaves the session
/// under the object's own settings.
pub async fn syntax_error_in(conn: &mut Connection, object: &Object) -> DbResult<Option<DbError>> {
    adopt_settings(conn, object, &Notes::default()).await?;
    Ok(conn
        .describe(&object.statement_without_definer())
        .await
        .err()
        .filter(|error| error.code() == Some(SYNTAX_ERROR)))
}

/// A routine's variables take the default that its database has when it is created.
async fn define_under_collation(
    conn: &mut Connection,
    object: &Object,
    notes: &Notes,
) -> DbResult<()> {
    let Some(wanted) = &object.database_collation else { return define(conn, object, notes).await };
    let query = "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = DATABASE()";
    let held: String = conn.row(query).await?;
    let alter = |collation: &str| format!("ALTER DATABASE COLLATE {}", identifier(collation));
    if unless_refused(conn.run_ddl(&alter(wanted)).await)?.is_none() {
        notes.add_loss(
            object.label(),
            format!(
                "its variables take {held}, not {wanted}, as the login may not alter the database"
            ),
        );
        return define(conn, object, notes).await;
    }
    let outcome = define(conn, object, notes).await;
    conn.run_ddl(&alter(&held)).await.and(outcome)
}

async fn define(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<()> {
    let (label, definer) = (object.label(), object.definer().unwrap_or_default());
    adopt_settings(conn, object, notes).await?;
    let cause = match run_for_warnings(conn, &object.statement()).await {
        Err(error) if error.code().is_some_and(|code| MAY_NOT_NAME_DEFINER.contains(&code)) => {
            format!("the target lacks {definer}, or the login may not name it")
        }
        Err(error) => return Err(error),
        Ok(warnings) => {
            if warnings.iter().all(|(code, _)| *code != NO_SUCH_DEFINER) {
                notes.add_all(&label, warnings);
                return Ok(());
            }
            // Without its definer, the object would fail each time that it is used.
            conn.run_ddl(&object.drop_statement()).await?;
            format!("the target lacks {definer}")
        }
    };
    let warnings = run_for_warnings(conn, &object.statement_without_definer()).await?;
    notes.add(&label, format!("the definer is the copy's login, as {cause}"));
    notes.add_all(&label, warnings);
    Ok(())
}

async fn run_for_warnings(conn: &mut Connection, statement: &str) -> DbResult<Vec<(u16, String)>> {
    conn.run_ddl(statement).await?;
    let mut warnings = conn.warning_list().await?;
    warnings.retain(|(code, _)| *code != NOT_IN_CATALOG_CHARSET);
    Ok(warnings)
}

/// A server may take a string and store another, with no warning.
async fn check_strings(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<()> {
    let strings = |object: &Object| -> Vec<_> {
        let literals =
            Literal::all(&object.sql).into_iter().filter(|literal| !literal.bytes.is_ascii());
        literals.map(|literal| literal.plain_form()).collect()
    };
    let wanted = strings(object);
    if wanted.is_empty() {
        return Ok(());
    }
    conn.run("SET NAMES utf8mb4").await?;
    let Some(held) = unless_refused(Object::fetch(conn, object.kind, &object.name).await)? else {
        return Ok(());
    };
    let stored = strings(&held);
    if let Some(value) = wanted.iter().find(|value| !stored.contains(value)) {
        notes.add_loss(
            object.label(),
            format!("the target has stored another value in place of {value:.80}"),
        );
    }
    Ok(())
}

async fn adopt_settings(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<()> {
    let set_modes = |modes: &str| format!("SET sql_mode = {}", utf8_literal(modes));
    let others = format!(
        "collation_connection = {}, time_zone = {}",
        utf8_literal(&object.collation),
        utf8_literal(object.time_zone.as_deref().unwrap_or("+00:00"))
    );
    if unless_refused(conn.run(&format!("{}, {others}", set_modes(&object.sql_mode))).await)?
        .is_some()
    {
        return Ok(());
    } else if conn.run(&set_modes(&object.sql_mode)).await.is_err() {
        let mut known = Vec::new();
        for mode in object.sql_mode.split(',') {
            match conn.run(&set_modes(mode)).await {
                Ok(()) => known.push(mode),
                Err(error) if error.fault() != Fault::Job => return Err(error),
                Err(_) if mode == IDLE_MODE => {}
                Err(_) => {
                    let remark = format!("runs without sql_mode {mode}, which the target lacks");
                    notes.add_as(FELT_MODES.contains(&mode), object.label(), remark);
                }
            }
        }
        conn.run(&set_modes(&known.join(","))).await?;
    }
    conn.run(&format!("SET {others}")).await
}
