//! `copy --follow --reverse`: after a cutover, the old source follows the new one from that position.

use std::collections::BTreeMap;

use datax_copy::{CopyRequest, IfExists};
use datax_database::state::{dropped_triggers, followed};
use datax_database::{Databases, Place, Survey, TableMap, test_create_triggers};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_schema::{Notes, ObjectKind};
use tracing::info;

use super::cutover::OldSource;
use super::first_copy::{first_writes, new_state, unknown_collations, upstream, with_tables};
use super::records::{Given, locate};
use super::restart;
use super::session::look;
use crate::cascades::{self, Cascade};
use crate::server::Server;
use crate::state::{Phase, Record, State};
use crate::{events, survey};

const REPAIR: &str = "add --if-exists repair, which compares all rows and makes them the source's";

/// The record of the cutover, with the pair as it was followed until then.
async fn cutover(databases: &Databases) -> Result<(Record, Databases)> {
    let mut forward = databases.swapped();
    forward.map.databases.clone_from(&databases.map.databases);
    let forward = locate(&forward, Given::Urls).await?;
    match look(&forward).await? {
        Some((record, _)) if !record.state.shards.is_empty() || record.state.rules.merges() => {
            Err(Error::fatal(
                "--reverse: the source is a merge, and no rule says which shard a new row belongs to",
            ))
        }
        Some((record, _)) if record.state.rules.has_masks() => Err(Error::fatal(
            "--reverse: the source is a masked copy, and its values would replace the real ones",
        )),
        Some((record, _)) if record.phase == Phase::CutOver => {
            let forward = record.followed(&forward);
            Ok((record, forward))
        }
        _ => Err(Error::fatal(format_args!(
            "--reverse: {} has not been cut over to; name the new server first and the old one second, or run cutover first",
            databases.source.endpoint
        ))),
    }
}

/// Chooses the tables of the cutover, and gives them their old names.
pub async fn take_map(databases: &mut Databases) -> Result<()> {
    let (record, _) = cutover(databases).await?;
    databases.map = record.followed(databases).map;
    databases.map.reverse();
    let others = record.state.way_back.iter().flat_map(|back| &back.others);
    databases.map.exclude.extend(others.map(|name| format!("{name}.*")));
    databases.is_continued = true;
    Ok(())
}

async fn is_old_source(record: &Record, databases: &Databases) -> Result<bool> {
    let endpoint = &databases.target.endpoint;
    let mut conn = Connection::connect(&endpoint.without_database()).await?;
    let place =
        Place::named(&mut conn, endpoint, databases.target.database.as_deref().unwrap_or_default())
            .await?;
    conn.close().await;
    Ok(record.state.upstream.iter().any(|known| known.may_be(&place))
        || record.state.source == place.url)
}

/// The `source`'s record of following the target.
async fn of_old_source(databases: &Databases, source: &mut Server) -> Result<Option<Record>> {
    for record in
        Record::read_all(&mut source.conn, databases.swapped().home()).await.unwrap_or_default()
    {
        let mut map = databases.swapped().map;
        record.state.choose_in(&mut map);
        let mut written =
            record.state.databases.keys().filter_map(|name| map.target_database(name));
        let overlaps =
            !map.is_server() || written.any(|name| databases.map.target_database(name).is_some());
        if overlaps && is_old_source(&record, databases).await? {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// Fails if the `source` has been cut over from the target.
pub async fn refuse_unasked(databases: &Databases, source: &mut Server) -> Result<()> {
    match of_old_source(databases, source).await? {
        Some(record) if record.phase == Phase::CutOver => Err(Error::fatal(format_args!(
            "--follow: the source has been cut over from {}; add --reverse to feed that from the cutover on, with no reload",
            databases.target.endpoint
        ))),
        _ => Ok(()),
    }
}

/// Fails if the `source` still follows the target. No grant in the target would mend that.
pub async fn refuse_swapped(databases: &Databases, source: &mut Server) -> Result<()> {
    match of_old_source(databases, source).await? {
        Some(record) if record.phase != Phase::CutOver => Err(Error::fatal(format_args!(
            "--follow: nothing was written, as the source follows the target, so each change would come back to it; check the order of the URLs. If it is meant, run cutover first, or stop the follower and drop {} in the source",
            followed::TABLE.name
        ))),
        _ => Ok(()),
    }
}

/// Makes the target's record, unless an earlier run has. The caller holds the follower's lock.
pub async fn begin(request: &CopyRequest, options: &RunOptions, source: &mut Server) -> Result<()> {
    let (databases, repairs) = (&request.databases, request.if_exists == IfExists::Repair);
    let (cutover, forward) = cutover(databases).await?;
    let map = &forward.map;
    let refuse =
        |cause: String| Error::fatal(format_args!("--reverse: nothing was written, as {cause}"));
    let epoch = match look(databases).await? {
        Some((own, _)) if own.state.reverses == cutover.cutover_id() => return Ok(()),
        Some((own, _)) if own.phase != Phase::CutOver => {
            return Err(refuse(format!(
                "the target follows {}; leave out --reverse to go on with that",
                own.state.source
            )));
        }
        own => own.map_or(0, |(own, _)| own.epoch + 1),
    };
    let mut record = match (&cutover.state.way_back, repairs) {
        (Some(_), false) => match OldSource::ask(&forward, &cutover).await {
            OldSource::Unchanged => continuation(&cutover, map, new_state(request, source)),
            old => {
                return Err(refuse(format!(
                    "since the cutover, the old source {}; check the URLs, save any such change, and {REPAIR}",
                    old.predicate()
                )));
            }
        },
        (None, false) => {
            return Err(refuse(format!(
                "the cutover has no position in the new server's log; {REPAIR}"
            )));
        }
        (_, true) => {
            let names = cutover.state.followed.keys().map(|name| old_name(name, map));
            new_record(with_tables(new_state(request, source), names))
        }
    };
    source.resume(&mut record).await?;
    let (survey, _) = survey::for_writing(databases, options, first_writes(request)).await?;
    cascades::check(&survey.source, &databases.map)?;
    let refusals = Notes::default();
    for table in survey.source.tables.iter().filter(|_| repairs) {
        restart::check_rows(&survey, table, &refusals).await?;
    }
    let triggers = Vec::from_iter(survey.target.tables.values().flat_map(|table| &table.triggers));
    test_create_triggers(
        &databases.target.endpoint,
        &triggers,
        ["until the cutover back", ""],
        &refusals,
    )
    .await?;
    if let Some(refusal) = refusals.lines().first() {
        return Err(refuse(refusal.clone()));
    }
    let state = &mut record.state;
    (state.reverses, state.upstream) = (cutover.cutover_id(), upstream(databases).await?);
    let old_label = |label: &String| {
        let (kind, name) = label.split_once(' ').map(|(kind, key)| (kind, map.in_target(key)))?;
        Some(format!("{kind} {}", map.key_in(map.source_database(&name.database), &name.table)))
    };
    state.objects = cutover.state.objects.iter().filter_map(old_label).collect();
    state.databases = unknown_collations(&survey.source.databases)
        .into_iter()
        .chain(std::mem::take(&mut state.databases))
        .collect();
    hold_back(&survey, databases, Record { id: databases.record_id, epoch, ..record }).await
}

/// The phase has the next owner drop the triggers.
fn new_record(state: State) -> Record {
    Record::new(0, Phase::CuttingOver, state)
}

/// The key in the old source of a table that was followed under that `map`.
fn old_name(table: &str, map: &TableMap) -> String {
    map.key(&map.source_of(&map.in_target(table)))
}

/// The `cutover`'s tables under their old names, and its position in the new server's log.
fn continuation(cutover: &Record, map: &TableMap, state: State) -> Record {
    let (old, Some(way_back)) = (&cutover.state, cutover.state.way_back.clone()) else {
        return new_record(state);
    };
    let name = |table: &String| old_name(table, map);
    let cascade = |own: &Cascade| Cascade {
        parent: name(&own.parent),
        child: name(&own.child),
        ..own.clone()
    };
    let followed = BTreeMap::from_iter(
        way_back.followed.iter().map(|(table, hash)| (name(table), hash.clone())),
    );
    let state = State {
        server: way_back.server,
        databases: way_back.databases,
        unlogged: way_back.unlogged,
        followed,
        columns: old
            .columns
            .iter()
            .map(|(table, columns)| (name(table), columns.clone()))
            .collect(),
        cascades: old.cascades.iter().map(cascade).collect(),
        ..state
    };
    Record { checkpoint: Some(way_back.checkpoint), ..new_record(state) }
}

/// Puts the target's triggers and events on record, and then stores the `record`.
async fn hold_back(survey: &Survey, databases: &Databases, mut record: Record) -> Result<()> {
    let Databases { target, map, .. } = databases;
    let holding = survey.target_pool.with(async |conn| {
        let mut enabled = events::enabled(conn, target).await?;
        enabled
            .retain(|name| record.state.objects.contains(&ObjectKind::Event.label(&map.key(name))));
        record.state.held_events = enabled.iter().map(|name| map.key(name)).collect();
        for name in &enabled {
            // This changes nothing, and needs what disabling it needs.
            let trying = events::switch(conn, name, "ENABLE").await;
            trying.map_err(|error| {
                Error::fatal(events::refusal(name, target, &error))
                    .at("--reverse: nothing was written")
            })?;
        }
        for (name, table) in
            survey.target.tables.iter().filter(|(_, table)| !table.triggers.is_empty())
        {
            conn.enter(&name.database).await?;
            dropped_triggers::add(conn, &[(&name.table, &table.triggers)]).await?;
        }
        if let Some(step) = databases.home_step() {
            step.run(conn, target, &Notes::default()).await?;
        }
        conn.enter(databases.home()).await?;
        record.store(conn).await?;
        for name in &enabled {
            events::switch(conn, name, "DISABLE").await?;
        }
        Ok(())
    });
    holding.await?;
    survey.close().await;
    info!(target: "Follow", "The target's triggers and events are held back until the cutover to it.");
    Ok(())
}
