//! Gives the target what has waited for the cutover: counters, triggers, accounts and events.

use datax_database::state::dropped_triggers;
use datax_database::{DdlStep, Survey};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{Notes, Object, ObjectKind};
use tracing::warn;

use super::receipt::Receipt;
use crate::apply::Replay;
use crate::resync::{fingerprint, triggers_of};
use crate::state::Phase;

pub async fn complete_target(
    replay: &mut Replay<'_>,
    survey: &Survey,
    receipt: &mut Receipt,
) -> Result<()> {
    let (databases, notes) = (&replay.databases, Notes::default());
    if replay.record.state.copies_users {
        // A trigger keeps its definer only if that account exists.
        receipt.accounts = Some(datax_copy::update_accounts(survey, databases).await?);
    }
    let finishing = survey.target_pool.with(async |conn| {
        for table in &survey.source.tables {
            let Some(held) = survey.target.tables.get(&table.target).map(|held| &held.definition)
            else {
                continue;
            };
            receipt.fingerprints.insert(table.target.table.clone(), Some(fingerprint(held)));
            if let Some(counter) =
                table.definition.counter().filter(|&own| Some(own) > held.counter())
            {
                DdlStep::SetCounter { table: &table.target, held, counter }
                    .run(conn, &databases.target, &notes)
                    .await?;
                receipt.counters.push(format!("{} to {counter}", table.target.table));
            }
        }
        for trigger in wanted_triggers(survey, |name| databases.map.excludes(name)) {
            if !DdlStep::CreateObject(trigger).run(conn, &databases.target, &notes).await? {
                return Err(Error::fatal(format_args!(
                    "not cut over, as a trigger could not be created: {}",
                    notes.lines().join("; ")
                )));
            }
            receipt.triggers.push(trigger.name.clone());
        }
        Ok(DdlStep::end_objects(conn).await?)
    });
    finishing.await?;
    survey.advance_sequences().await?;
    let query = "SELECT EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() AND STATUS <> 'DISABLED' ORDER BY 1";
    let (enabled, state): (Vec<String>, _) =
        (replay.server.conn.rows(query).await?, &replay.record.state);
    let is_followed = |name: &String| {
        survey
            .source
            .objects
            .iter()
            .any(|found| found.object.kind == ObjectKind::Event && found.object.name == *name)
    };
    receipt.source_events = enabled.into_iter().filter(is_followed).collect();
    receipt.restored_events =
        state.held_events.iter().filter(|name| is_followed(name)).cloned().collect();
    let collation = survey.translator(&Notes::default()).collation(&survey.source.collation, "");
    if let Some(held) = survey.target.collation.as_ref().filter(|held| **held != collation) {
        notes.add(
            "the database",
            format!(
                "has the default collation {held} in the target, and {collation} in the source"
            ),
        );
    }
    if replay.server.is_replica().await? == Some(true) || replay.server.is_galera_node() {
        notes.add("the source", "takes changes from other servers, and what it has not yet applied is not in the target");
    }
    receipt.collation.clone_from(&survey.target.collation);
    receipt.notes.extend(notes.lines());
    Ok(())
}

/// The source's triggers. Those that `--reverse` has held back return as they were, with their
/// definers, unless the source has changed or dropped them.
fn wanted_triggers(survey: &Survey, is_excluded: impl Fn(&str) -> bool) -> Vec<&Object> {
    let held = || {
        survey
            .source
            .tables
            .iter()
            .filter_map(|table| survey.target.dropped_triggers.get(&table.target.table))
            .flatten()
    };
    let followed =
        triggers_of(survey).map(|own| held().find(|held| held.is_like(own)).unwrap_or(own));
    followed.chain(held().filter(|held| is_excluded(&held.name))).collect()
}

/// Records the cutover, and gives its receipt. Events start only then, as they write.
pub async fn conclude(replay: &mut Replay<'_>, receipt: &Receipt) -> Result<String> {
    let text = receipt.text(replay);
    replay.record.phase = Phase::CutOver;
    replay.commit(&format!(", receipt = {}", utf8_literal(&text))).await?;
    let (conn, state) = (&mut replay.owner.conn, &replay.record.state);
    conn.run("SET autocommit = 1").await?;
    for name in &receipt.restored_events {
        if let Err(error) = switch_event(conn, name, "ENABLE").await {
            warn!(target: "Follow", "The event {name} is still disabled in the target: {error}");
        }
    }
    if state.reverses.is_some() {
        dropped_triggers::TABLE
            .forget(conn, &Vec::from_iter(state.followed.keys().map(String::as_str)))
            .await?;
    }
    Ok(text)
}

/// `status` is ENABLE or DISABLE. The event keeps its definer, if the login may name one.
pub async fn switch_event(conn: &mut Connection, name: &str, status: &str) -> DbResult<()> {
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
