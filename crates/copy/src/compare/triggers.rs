//! Keeps a table's triggers from firing for a repair. As in a copy, each is on record while it is gone.

use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Endpoint, Fault};
use datax_mysql_schema::{Notes, Object, create_object, test_create_trigger};
use datax_verify::{Repair, RepairSession};

use crate::before_rows::drop_statement;
use crate::dropped_triggers;

pub async fn test_create(target: &Endpoint, triggers: &[Object], refusals: &Notes) -> Result<()> {
    let mut conn = Connection::connect(target).await?;
    for trigger in triggers {
        match test_create_trigger(&mut conn, trigger).await {
            Err(error) if error.fault() == Fault::Job => refusals.add(
                trigger.label(),
                format!("must be dropped for the repair, and the login could not create it again: {error}. Use a login that may \
                 create triggers, or set log_bin_trust_function_creators in the target"),
            ),
            outcome => outcome?,
        }
    }
    conn.close().await;
    Ok(())
}

/// The table is locked meanwhile, so that no other client's write misses the triggers.
pub async fn apply_without(
    repair: &Repair<'_>,
    session: &mut RepairSession<'_>,
    triggers: &[Object],
    notes: &Notes,
) -> Result<()> {
    let table = &repair.pair.resolved.table;
    dropped_triggers::add(&mut session.conn, table, triggers).await?;
    let repairing = async {
        session.conn.run(&format!("COMMIT; LOCK TABLES {} WRITE", identifier(table))).await?;
        for trigger in triggers {
            session.conn.run(&drop_statement(trigger)).await?;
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
    Ok(dropped_triggers::settle(conn, &[table]).await?)
}
