//! Creates tables, without the parts that the target will not take.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_client::{Connection, DbError, DbResult, Fault};

use crate::notes::Notes;
use crate::table::TableDefinition;

const TABLE_EXISTS: u16 = 1050;
const FORBIDDEN_BY_OPTION: u16 = 1290;
/// It cannot be partitioned, or is unknown, not the enforced one, or disabled.
const ENGINE_REFUSED: [u16; 4] = [1178, 1286, FORBIDDEN_BY_OPTION, 3161];
/// An option that the engine lacks, or a row or key that is too long for the format.
const OPTION_REFUSED: [u16; 6] = [1005, 1031, 1071, 1118, 1478, 1709];
/// Another table of the database has a foreign key or a check of that name.
const NAME_TAKEN: [u16; 3] = [1022, 1826, 3822];

/// `table` is quoted, and `subject` is its name in the notes.
pub async fn create_table(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    definition: &TableDefinition,
    notes: &Notes,
) -> DbResult<()> {
    let mut definition = definition.clone();
    loop {
        let error = match create_in_parts(conn, table, subject, &definition, notes).await {
            Err(error) if is_refusal(&error) || error.code() == Some(FORBIDDEN_BY_OPTION) => error,
            outcome => return outcome,
        };
        let Some(change) = relax(&mut definition, &error) else { return Err(with_setting(error)) };
        notes.add(subject, format!("{change}, as the target refuses it: {error}"));
    }
}

async fn create_in_parts(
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

/// Takes out a way of storing the rows that may be the cause of the `error`, and says which.
fn relax(table: &mut TableDefinition, error: &DbError) -> Option<String> {
    let (code, engine, options) = (error.code()?, table.engine(), &mut table.options);
    if ENGINE_REFUSED.contains(&code) && engine != "innodb" {
        options
            .find_all(&["ENGINE", "=", ANY])
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|found| "InnoDB".clone_into(&mut options.0[found.end - 1].text));
        return Some(format!("becomes InnoDB and not {engine}"));
    }
    let found = ["ROW_FORMAT", "KEY_BLOCK_SIZE"]
        .into_iter()
        .find_map(|name| options.find(&[name, "=", ANY]))
        .filter(|_| OPTION_REFUSED.contains(&code))?;
    let change = format!("{} is left out", options.part(found.clone()));
    options.replace(found, "");
    Some(change)
}

/// Names the setting that would let a refused table in.
fn with_setting(error: DbError) -> DbError {
    let setting = match error.code() {
        Some(1118) => "turn innodb_strict_mode off",
        Some(1173) => "turn innodb_force_primary_key off",
        Some(1709 | 1071) => {
            "turn innodb_large_prefix on, or set innodb_default_row_format to DYNAMIC"
        }
        Some(3161) => "take the engine out of disabled_storage_engines",
        Some(3750) => "turn sql_require_primary_key off",
        _ => return error,
    };
    DbError::Other(format!("{error}; to let it in, {setting} in the target"))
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
        let mut outcome = conn.run_ddl(&format!("ALTER TABLE {table} {clause}")).await;
        if outcome.as_ref().is_err_and(|error| {
            error.code().is_some_and(|code| NAME_TAKEN.contains(&code))
                || error.to_string().contains("errno: 121")
        }) {
            let mut unnamed = Sql::parse(clause.as_bytes());
            unnamed.swap(&["CONSTRAINT", ANY], "");
            outcome = conn.run_ddl(&format!("ALTER TABLE {table} {unnamed}")).await;
            let kind = if unnamed.has(&["CHECK"]) { "check" } else { "foreign key" };
            notes.add(&subject, format!("the target gives this {kind} a name of its own"));
        }
        match outcome {
            Err(error) if is_refusal(&error) => {
                notes.add_loss(subject, format!("left out, as the target refuses it: {error}"))
            }
            outcome => notes.add_warnings(outcome.map(|()| &mut *conn)?, &subject).await?,
        }
    }
    Ok(())
}

/// The target objects to the definition itself, and is not short of a privilege or of room.
fn is_refusal(error: &DbError) -> bool {
    matches!(error.fault(), Fault::Job | Fault::Row)
        && !error.is_denial()
        && !matches!(error.code(), None | Some(3 | 1021 | 1030 | 1037 | 1041 | 1114 | 1878))
}
