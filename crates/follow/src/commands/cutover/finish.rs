//! Gives the target what has waited for the cutover: counters, triggers, accounts and events.

use datax_database::state::dropped_triggers;
use datax_database::{DdlStep, Survey};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_schema::{Notes, Object, ObjectKind};

use super::receipt::Receipt;
use crate::apply::Replay;
use crate::events;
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
        receipt.accounts = Some(match datax_copy::update_accounts(survey, databases).await {
            Err(error) if !error.is_retryable() => vec![format!("may differ: {error}")],
            remarks => remarks?,
        });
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
    let enabled = events::list(&mut replay.server.conn, "STATUS <> 'DISABLED'").await?;
    let state = &replay.record.state;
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

/// Records the cutover, and gives its receipt. Events start only now, as they write.
pub async fn conclude(replay: &mut Replay<'_>, mut receipt: Receipt) -> Result<String> {
    for name in std::mem::take(&mut receipt.restored_events) {
        match unless_refused(events::switch(&mut replay.owner.conn, &name, "ENABLE").await)? {
            Some(()) => receipt.restored_events.push(name),
            None => receipt.notes.push(format!("this login may not enable the event {name} again")),
        }
    }
    let text = receipt.text(replay);
    replay.record.phase = Phase::CutOver;
    replay.commit(&format!(", receipt = {}", utf8_literal(&text))).await?;
    let (conn, state) = (&mut replay.owner.conn, &replay.record.state);
    conn.run("SET autocommit = 1").await?;
    if state.reverses.is_some() {
        dropped_triggers::TABLE
            .forget(conn, &Vec::from_iter(state.followed.keys().map(String::as_str)))
            .await?;
    }
    Ok(text)
}
