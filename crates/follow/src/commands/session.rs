//! How a command finds a followed target, and takes it over.

use std::cell::RefCell;

use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, Fault};
use tracing::info;

use super::first_copy::HANDOVER;
use crate::apply::Replay;
use crate::events;
use crate::lag::Progress;
use crate::owner::{Owner, Role};
use crate::resync::{Unchanged, drop_triggers};
use crate::server::Server;
use crate::state::{Phase, Record};
use crate::survey::{self, FOLLOWING};

/// The target's record, and whether a follower is running.
pub async fn look(databases: &Databases) -> Result<Option<(Record, bool)>> {
    let target = &databases.target;
    let mut conn = Connection::connect(&target.endpoint.without_database()).await?;
    let looking = async {
        Ok(Record::read(&mut conn, databases)
            .await?
            .zip(Some(Role::Follower.is_present(&mut conn, databases).await?)))
    };
    let found = looking.await.map_err(|error: Error| error.at(target.endpoint.place()));
    conn.close().await;
    found
}

pub fn not_followed(databases: &Databases) -> Error {
    Error::fatal(format_args!(
        "{} is not followed; check the URLs, or start datax-rs copy with --follow",
        databases.target.endpoint
    ))
}

pub fn is_cut_over(databases: &Databases, flag: &str) -> Error {
    Error::fatal(format_args!(
        "{flag}: {} has been cut over, and this would undo its newer writes; add --restart to make it equal to the source all the same",
        databases.target.endpoint
    ))
}

/// The caller holds the lock of its `role`.
pub async fn take_over<'a>(
    databases: &Databases,
    options: &'a RunOptions,
    role: Role,
    progress: &'a RefCell<Progress>,
    unchanged: Option<Unchanged>,
) -> Result<Replay<'a>> {
    let mut owned = Owner::take_over(databases, role)
        .await
        .map_err(|error| error.at(databases.target.endpoint.place()))?;
    owned.1.state.rules.load_key()?;
    let mut server = Server::connect(&databases.source.endpoint).await?;
    let is_cut_over = owned.1.phase == Phase::CutOver;
    let has_failed_over = !is_cut_over && server.resume(&mut owned.1).await?;
    let mut replay = Replay::new(databases, options, server, owned, progress);
    // With a checkpoint, another command has worked on the tables since the copy.
    replay.unchanged = unchanged.filter(|_| replay.record.checkpoint.is_none());
    if has_failed_over {
        replay.commit_record().await?;
        info!(target: "Follow", "The source is another server of its topology now, and is followed on from the same transaction.");
    }
    if replay.record.phase == Phase::CuttingOver {
        undo_cutover(&mut replay).await?;
    }
    if !is_cut_over {
        inspect(&mut replay).await?;
    }
    Ok(replay)
}

/// Asks both servers about what would change rows unseen by the log.
pub async fn inspect(replay: &mut Replay<'_>) -> Result<()> {
    let (silence, unlogged) =
        (replay.server.silent_replication().await?, replay.server.unlogged().await?);
    let earlier = std::mem::replace(&mut replay.record.state.unlogged, unlogged.clone());
    let Databases { source, target, map, .. } = &replay.databases.clone();
    let query = format!(
        "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE {}",
        target.covers("EVENT_OBJECT_SCHEMA")
    );
    let with_triggers = replay.owner.conn.rows::<(String, String)>(&query).await?;
    let mut with_triggers =
        Vec::from_iter(with_triggers.iter().map(|(database, table)| map.key_in(database, table)));
    with_triggers
        .retain(|table| replay.record.state.listed_as(table, replay.owner.ignores_case).is_some());
    let mut running = events::enabled(&mut replay.owner.conn, target).await?;
    if !running.is_empty() {
        let own = events::list(&mut replay.server.conn, source, "TRUE").await?;
        let own = Vec::from_iter(
            own.iter()
                .filter(|name| map.chooses(name))
                .filter_map(|name| events::in_target(name, map)),
        );
        let is_same = |one: &str, other: &str| {
            one == other || replay.owner.ignores_case && one.to_lowercase() == other.to_lowercase()
        };
        running.retain(|name| {
            own.iter().any(|own| own.table == name.table && is_same(&own.database, &name.database))
        });
    }
    if !with_triggers.is_empty() || !running.is_empty() {
        replay.mark_all_stale("a trigger or an event may have run in the target");
    } else if silence.is_some() || earlier.is_some() && earlier != unlogged {
        replay.mark_all_stale("the source has applied changes that it does not log");
    }
    replay.commit_if_changed().await?;
    for name in &running {
        match events::switch(&mut replay.owner.conn, name, "DISABLE").await {
            Err(error) if error.fault() == Fault::Job => {
                return Err(Error::fatal(events::refusal(name, target, &error)));
            }
            outcome => outcome?,
        }
        info!(target: "Follow", "The event {} is disabled in the target until the cutover.", map.key(name));
    }
    match (with_triggers.first(), silence) {
        (Some(table), _) => Err(Error::fatal(format_args!("{table} {}", HANDOVER.target_triggers))),
        (_, Some(remedy)) => {
            Err(Error::fatal(format_args!("the source does not log all its changes; {remedy}")))
        }
        _ => Ok(()),
    }
}

pub async fn undo_cutover(replay: &mut Replay<'_>) -> Result<()> {
    let (survey, _) = survey::for_writing(&replay.databases, replay.options, FOLLOWING).await?;
    drop_triggers(&survey, &replay.databases.target).await?;
    survey.close().await;
    replay.record.phase = Phase::Following;
    replay.commit("").await
}
