//! `copy --follow --reverse`: after a cutover, the old source follows the new one from that position.

use std::collections::BTreeMap;

use datax_copy::{CopyRequest, IfExists};
use datax_database::state::{dropped_triggers, followed};
use datax_database::{Databases, Place, Survey, test_create_triggers};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_schema::{Notes, ObjectKind};
use tracing::info;

use super::cutover::OldSource;
use super::first_copy::{first_writes, new_state, upstream, with_tables};
use super::restart;
use super::session::look;
use crate::cascades::{self, Cascade};
use crate::server::Server;
use crate::state::{Phase, Record, State};
use crate::{events, survey};

const REPAIR: &str = "add --if-exists repair, which compares all rows and makes them the source's";

/// The pair as it was followed before the cutover.
fn forward(databases: &Databases) -> Databases {
    Databases {
        source: databases.target.clone(),
        target: databases.source.clone(),
        ..databases.clone()
    }
}

async fn cutover(databases: &Databases) -> Result<Record> {
    match look(&forward(databases)).await? {
        Some((record, _)) if record.state.rules.has_masks() => Err(Error::fatal(
            "--reverse: the source is a masked copy, and its values would replace the real ones",
        )),
        Some((record, _)) if record.phase == Phase::CutOver => Ok(record),
        _ => Err(Error::fatal(format_args!(
            "--reverse: {} has not been cut over to; name the new server first and the old one second, or run cutover first",
            databases.source.endpoint
        ))),
    }
}

/// Chooses the tables of the cutover, and gives them their old names.
pub async fn take_map(databases: &mut Databases) -> Result<()> {
    databases.map = cutover(databases).await?.followed(databases).map;
    databases.map.reverse();
    databases.is_continued = true;
    Ok(())
}

async fn is_old_source(record: &Record, databases: &Databases) -> Result<bool> {
    let endpoint = &databases.target.endpoint;
    let mut conn = Connection::connect(&endpoint.without_database()).await?;
    let place = Place::named(&mut conn, endpoint, &databases.target.database).await?;
    conn.close().await;
    Ok(record.state.upstream.iter().any(|known| known.may_be(&place))
        || record.state.source == place.url)
}

/// Fails if the `source` has been cut over from the target.
pub async fn refuse_unasked(databases: &Databases, source: &mut Server) -> Result<()> {
    match Record::read(&mut source.conn, &source.log.database).await? {
        Some(record)
            if record.phase == Phase::CutOver && is_old_source(&record, databases).await? =>
        {
            Err(Error::fatal(format_args!(
                "--follow: the source has been cut over from {}; add --reverse to feed that from the cutover on, with no reload",
                databases.target.endpoint
            )))
        }
        _ => Ok(()),
    }
}

/// Fails if the `source` still follows the target. No grant in the target would mend that.
pub async fn refuse_swapped(databases: &Databases, source: &mut Server) -> Result<()> {
    match Record::read(&mut source.conn, &source.log.database).await {
        Ok(Some(record))
            if record.phase != Phase::CutOver && is_old_source(&record, databases).await? =>
        {
            Err(Error::fatal(format_args!(
                "--follow: nothing was written, as the source follows the target, so each change would come back to it; check the order of the URLs. If it is meant, run cutover first, or stop the follower and drop {} in the source",
                followed::TABLE.name
            )))
        }
        _ => Ok(()),
    }
}

/// Makes the target's record, unless an earlier run has. The caller holds the follower's lock.
pub async fn begin(request: &CopyRequest, options: &RunOptions, source: &mut Server) -> Result<()> {
    let (databases, repairs) = (&request.databases, request.if_exists == IfExists::Repair);
    let cutover = cutover(databases).await?;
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
        (Some(_), false) => match OldSource::ask(&forward(databases), &cutover).await {
            OldSource::Unchanged => continuation(&cutover, new_state(request, source)),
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
            let names = cutover
                .state
                .followed
                .keys()
                .map(|name| cutover.state.rules.source_name(name).to_owned());
            new_record(with_tables(new_state(request, source), names))
        }
    };
    source.resume(&mut record).await?;
    let (survey, _) = survey::for_writing(databases, options, first_writes(request)).await?;
    cascades::check(&survey.source)?;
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
    state.objects = cutover.state.objects;
    hold_back(&survey, Record { epoch, ..record }).await
}

/// The phase has the next owner drop the triggers.
fn new_record(state: State) -> Record {
    Record::new(Phase::CuttingOver, state)
}

/// The `cutover`'s tables under their old names, and its position in the new server's log.
fn continuation(cutover: &Record, state: State) -> Record {
    let (old, Some(way_back)) = (&cutover.state, cutover.state.way_back.clone()) else {
        return new_record(state);
    };
    let name = |table: &String| old.rules.source_name(table).to_owned();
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
        collation: way_back.collation,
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
async fn hold_back(survey: &Survey, mut record: Record) -> Result<()> {
    let holding = survey.target_pool.with(async |conn| {
        let state = &mut record.state;
        let enabled = events::enabled(conn).await?.into_iter();
        state.held_events =
            enabled.filter(|name| state.objects.contains(&ObjectKind::Event.label(name))).collect();
        for name in &state.held_events {
            // This changes nothing, and needs what disabling it needs.
            let trying = events::switch(conn, name, "ENABLE").await;
            trying.map_err(|error| {
                Error::fatal(events::refusal(name, &error)).at("--reverse: nothing was written")
            })?;
        }
        for (name, table) in
            survey.target.tables.iter().filter(|(_, table)| !table.triggers.is_empty())
        {
            dropped_triggers::add(conn, &[(&name.table, &table.triggers)]).await?;
        }
        record.store(conn).await?;
        for name in &record.state.held_events {
            events::switch(conn, name, "DISABLE").await?;
        }
        Ok(())
    });
    holding.await?;
    survey.close().await;
    info!(target: "Follow", "The target's triggers and events are held back until the cutover to it.");
    Ok(())
}
