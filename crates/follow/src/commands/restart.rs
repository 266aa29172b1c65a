//! What `--restart` must not do to a target: its repair has no log that vouches for the changes.

use datax_database::SourceDatabase;
use datax_database::{Databases, SourceTable, Survey};
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::Notes;
use datax_verify::is_mass_delete;

use crate::state::State;

/// `state` is the follower's from before.
pub async fn check(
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
