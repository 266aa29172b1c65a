//! Gives the target what has waited for the cutover: counters, triggers, accounts and events.

use datax_database::state::dropped_triggers;
use datax_database::{DdlStep, SourceTable, Survey, TableMap};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, utf8_literal};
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
        for table in survey.source.first_tables() {
            let Some(held) = survey.target.tables.get(&table.target).map(|held| &held.definition)
            else {
                continue;
            };
            receipt.fingerprints.insert(table.name.clone(), Some(fingerprint(held)));
            if let Some(counter) =
                table.definition.counter().filter(|&own| Some(own) > held.counter())
            {
                DdlStep::SetCounter { table: &table.target, held, counter }
                    .run(conn, &databases.target, &notes)
                    .await?;
                receipt.counters.push(format!("{} to {counter}", table.name));
            }
        }
        for trigger in wanted_triggers(survey, &databases.map) {
            if !DdlStep::CreateObject(trigger).run(conn, &databases.target, &notes).await? {
                return Err(Error::fatal(format_args!(
                    "not cut over, as a trigger could not be created: {}",
                    notes.lines().join("; ")
                )));
            }
            receipt.triggers.push(trigger.full_name());
        }
        Ok(DdlStep::end_objects(conn).await?)
    });
    finishing.await?;
    survey.advance_sequences().await?;
    let enabled =
        events::list(&mut replay.server.conn, &databases.source, "STATUS <> 'DISABLED'").await?;
    let followed = Vec::from_iter(
        survey
            .source
            .objects
            .iter()
            .filter(|found| found.object.kind == ObjectKind::Event)
            .map(|found| found.object.full_name()),
    );
    let is_followed = |name: &TableName| {
        events::in_target(name, &databases.map)
            .is_some_and(|name| followed.contains(&databases.map.key(&name)))
    };
    receipt.source_events = enabled.into_iter().filter(is_followed).collect();
    receipt.restored_events = replay
        .record
        .state
        .held_events
        .iter()
        .filter(|name| followed.contains(name))
        .cloned()
        .collect();
    for database in survey.source.first_databases() {
        let (collation, held) = (
            survey.translator(&Notes::default()).collation(&database.collation, ""),
            &survey.target.database(&database.target).collation,
        );
        if let Some(held) = held.as_ref().filter(|held| **held != collation) {
            notes.add(
                databases.map.database_label(&database.target),
                format!(
                    "has the default collation {held} in the target, and {collation} in the source"
                ),
            );
        }
        receipt.collations.insert(database.target.clone(), held.clone());
    }
    if replay.server.is_replica().await? == Some(true) || replay.server.is_galera_node() {
        notes.add("the source", "takes changes from other servers, and what it has not yet applied is not in the target");
    }

    receipt.notes.extend(notes.lines());
    Ok(())
}

/// The source's triggers. Those that `--reverse` has held back return as they were, with their
/// definers, unless the source has changed or dropped them.
fn wanted_triggers<'a>(survey: &'a Survey, map: &TableMap) -> Vec<&'a Object> {
    let recorded = |table: &'a SourceTable| {
        survey
            .target
            .dropped_triggers(&table.target)
            .into_iter()
            .flatten()
            .map(move |held| (table, held))
    };
    let held = Vec::from_iter(survey.source.first_tables().flat_map(recorded));
    let as_held = |own: &'a Object| {
        held.iter()
            .map(|(_, held)| *held)
            .find(|held| held.database == own.database && held.is_like(own))
            .unwrap_or(own)
    };
    let excluded = held
        .iter()
        .filter(|(table, held)| map.excludes(&TableName::new(&table.source.database, &held.name)));
    triggers_of(survey).map(as_held).chain(excluded.map(|(_, held)| *held)).collect()
}

/// Records the cutover, and gives its receipt. Events start only now, as they write.
pub async fn conclude(replay: &mut Replay<'_>, mut receipt: Receipt) -> Result<String> {
    for name in std::mem::take(&mut receipt.restored_events) {
        match unless_refused(
            events::switch(
                &mut replay.owner.conn,
                &replay.databases.map.in_target(&name),
                "ENABLE",
            )
            .await,
        )? {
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
        replay.databases.forget(conn, dropped_triggers::TABLE, state.followed.keys()).await?;
    }
    Ok(text)
}
