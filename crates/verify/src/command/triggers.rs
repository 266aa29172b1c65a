//! Keeps a table's triggers from firing for a repair. As in a copy, each is on record while it is gone.

use datax_database::state::dropped_triggers;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{Notes, Object, create_object};

use crate::repair::{Repair, RepairSession};

/// The table is locked meanwhile, so that no other client's write misses the triggers.
pub async fn apply_without(
    repair: &Repair<'_>,
    session: &mut RepairSession<'_>,
    triggers: &[Object],
    notes: &Notes,
) -> Result<()> {
    let table = &repair.pair.resolved.table;
    dropped_triggers::add(&mut session.conn, &[(table, triggers)]).await?;
    let repairing = async {
        session.conn.run(&format!("COMMIT; LOCK TABLES {} WRITE", identifier(table))).await?;
        for trigger in triggers {
            session.conn.run(&trigger.drop_statement()).await?;
        }
        repair.apply(session).await
    };
    let outcome = repairing.await;
    let restoring = async {
        session.conn.run("ROLLBACK").await?;
        restore(&mut session.conn, table, triggers, notes).await
    };
    match (outcome, restoring.await) {
        (outcome, Ok(())) => outcome,
        (Err(error), Err(_)) | (Ok(()), Err(error)) => Err(Error::fatal(format_args!(
            "{error}\nThe table may lack triggers that were dropped for the repair. {} keeps them, and the next --repair creates them again.",
            dropped_triggers::TABLE
        ))),
    }
}

/// Creates those of the `recorded` triggers that the table lacks, and takes it off the record.
pub async fn restore(
    conn: &mut Connection,
    table: &str,
    recorded: &[Object],
    notes: &Notes,
) -> Result<()> {
    let held: Vec<String> =
        conn.rows("SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()").await?;
    for trigger in recorded.iter().filter(|trigger| !held.contains(&trigger.name)) {
        if !create_object(conn, trigger, notes).await? {
            return Err(Error::fatal(format_args!(
                "a trigger could not be created again: {}",
                notes.lines().join("; ")
            )));
        }
    }
    conn.run("UNLOCK TABLES; SET NAMES utf8mb4, sql_mode = '', autocommit = 1").await?;
    Ok(dropped_triggers::TABLE.forget(conn, &[table]).await?)
}
