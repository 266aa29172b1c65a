//! `--restart`, and what it must not do to a target: its repair has no log that vouches for the changes.

use datax_copy::{CopyRequest, IfExists, abandon_copy};
use datax_database::{Databases, SourceDatabase, SourceTable, Survey, bulk};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, json_literal};
use datax_mysql_schema::Notes;
use datax_verify::is_mass_delete;
use tracing::warn;

use super::first_copy::{first_writes, new_state, unknown_collations, upstream, with_tables};
use crate::owner::{Owner, Role};
use crate::server::Server;
use crate::state::{Phase, State};
use crate::{cascades, survey};

/// Forgets the position, so that every table is compared and repaired in place.
pub async fn restart(request: &CopyRequest, options: &RunOptions, server: &Server) -> Result<()> {
    let databases = &request.databases;
    let (survey, _) = survey::for_writing(databases, options, first_writes(request)).await?;
    let source = &survey.source;
    cascades::check(source, &databases.map)?;
    let (mut owner, record) = Owner::take_over(databases, Role::Follower).await?;
    check(databases, &survey, &record.state, request.if_exists.mirrors()).await?;
    survey.close().await;
    bulk::restore_abandoned(&databases.target.endpoint, request.is_bulk).await?;
    if record.phase == Phase::CutOver {
        warn!(target: "Follow", "--restart: the target had been cut over. Its newer writes are now undone, and its triggers dropped.");
    }
    let tables: Vec<_> = record.state.followed.keys().map(String::as_str).collect();
    abandon_copy(&record.followed(databases), options, &tables).await?;
    let still_chosen = tables
        .iter()
        .filter(|table| {
            record
                .state
                .sources_of(table, &databases.map)
                .iter()
                .any(|source| databases.map.chooses(source))
        })
        .map(|table| (*table).to_owned());
    let tables = still_chosen.chain(source.tables.iter().map(|table| table.name.clone()));
    let state = State {
        masks: record.state.masks.clone(),
        shards: record.state.shards.clone(),
        databases: unknown_collations(&source.databases),
        exposed: record.state.exposed.clone(),
        copies_users: record.state.copies_users || request.copies_users,
        reverses: record.state.reverses.clone(),
        held_events: record.state.held_events.clone(),
        upstream: upstream(databases).await?,
        objects: record
            .state
            .objects
            .iter()
            .filter(|label| {
                let name = label.split_once(' ').map(|(_, key)| databases.map.in_target(key));
                name.is_some_and(|name| {
                    source.databases.iter().any(|own| {
                        own.target == name.database
                            && databases.map.chooses(&TableName::new(&own.name, &name.table))
                    })
                })
            })
            .cloned()
            .collect(),
        ..with_tables(new_state(request, server), tables)
    };
    let phase = if matches!(record.phase, Phase::CutOver | Phase::CuttingOver)
        || request.if_exists == IfExists::Repair
    {
        Phase::CuttingOver
    } else {
        Phase::Following
    };
    owner
        .commit(&format!(
            ", phase = '{}', checkpoint = 'null', verified = 'null', receipt = NULL, state = {}",
            phase.name(),
            json_literal(&state)
        ))
        .await?;
    owner.conn.close().await;
    Ok(())
}

/// `state` is the follower's from before.
async fn check(
    databases: &Databases,
    survey: &Survey,
    state: &State,
    discards_rows: bool,
) -> Result<()> {
    let (Survey { source, target, .. }, refusals) = (survey, Notes::default());
    let is_followed = |database: &SourceDatabase| {
        let (place, held) = (
            &survey.provenance.of(&database.name).place,
            &target.database(&database.target).provenance,
        );
        let mut earlier = held
            .followers
            .iter()
            .filter(|follower| follower.is_own(databases))
            .filter_map(|follower| follower.upstream().into_iter().next());
        earlier.any(|own| own.is(place))
    };
    let (map, is_same_source) = (&databases.map, source.databases.iter().any(is_followed));
    let held = state.followed.keys().filter(|name| {
        let table = map.in_target(name);
        // A database that the source lacks has not been read.
        let is_held = target.databases.get(&table.database).is_none_or(|held| {
            held.catalog
                .tables
                .iter()
                .any(|held| target.fold(&held.name.table) == target.fold(&table.table))
        });
        is_held && state.sources_of(name, map).iter().any(|source| map.chooses(source))
    });
    let (kept, gone): (Vec<_>, Vec<_>) =
        held.partition(|name| source.tables.iter().any(|table| table.name == **name));
    for name in gone.iter().filter(|_| kept.is_empty() || !is_same_source) {
        refusals.add(*name, "would be dropped, as the source lacks it; check the source's URL. If it is meant, drop the target's table, or keep it with --exclude");
    }
    for table in source.first_tables() {
        let held = target.tables.get(&table.target);
        if table.rules.origin_column.is_some() && held.is_some_and(|held| held.own_rows.is_none()) {
            refusals.add(&table.name, "lacks the origin column in the target; drop the table there, and the follower fills it anew");
        } else if !held.is_some_and(|held| held.has_rows) {
        } else if !state.followed.contains_key(&table.name) {
            if !discards_rows {
                refusals.add(&table.name, "is not followed yet, and already has rows in the target; add --if-exists truncate or repair to replace them, or leave it out with --exclude");
            }
        } else if !is_same_source {
            check_rows(survey, table, &refusals).await?;
        }
    }
    match refusals.lines().join("\n") {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Error::fatal(format_args!(
            "--restart: nothing was written to {}.\n{lines}",
            databases.target.endpoint
        ))),
    }
}

/// Refuses a `table` of which a repair would delete most rows, as the source may be the wrong one.
pub async fn check_rows(survey: &Survey, table: &SourceTable, refusals: &Notes) -> Result<()> {
    let Some(held) = survey.target.tables.get(&table.target).filter(|held| held.has_rows) else {
        return Ok(());
    };
    let shards = survey.source.tables.iter().filter(|shard| shard.target == table.target);
    let (own, held) = futures_util::try_join!(
        survey.source_pool.each(shards, async |conn, shard| count(conn, &shard.source, None).await),
        survey
            .target_pool
            .with(async |conn| count(conn, &table.target, held.own_rows.as_deref()).await)
    )?;
    let own: u64 = own.iter().sum();
    if own == 0 || is_mass_delete(held.saturating_sub(own), held) {
        refusals.add(&table.name, format!("has {held} rows in the target, and only {own} in this source, which it has not followed so far; check the source's URL. If it is meant, empty the target's table first"));
    }
    Ok(())
}

async fn count(conn: &mut Connection, table: &TableName, filter: Option<&str>) -> Result<u64> {
    Ok(conn
        .row(&format!("SELECT COUNT(*) FROM {} WHERE {}", table.quoted(), filter.unwrap_or("TRUE")))
        .await?)
}
