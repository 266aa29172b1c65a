//! What every command asks before it writes: whether a write would reach the source, and whether the
//! state tables of either side speak against it.

mod direction;
mod echo;
pub mod jobs;
mod masks;
mod shards;
mod writes;

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::same_data::{ServerPair, stored_code};
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::Notes;
use direction::Write;
pub use writes::Writes;

use crate::databases::Databases;
use crate::source::{Source, SourceDatabase};
use crate::survey::Survey;
use crate::target::Target;

/// The `survey` has the source's provenance.
pub(crate) async fn check(
    [source_conn, target_conn]: [&mut Connection; 2],
    databases: &Databases,
    survey: &Survey,
    writes: Writes,
) -> Result<()> {
    let Survey { source, target, provenance: sources, .. } = survey;
    let to = &databases.target.endpoint;
    let Writes { undone, removes_rows, .. } = writes;
    let refuse = |cause: String| Error::fatal(format_args!("Nothing was {undone} {to}{cause}"));
    let conns = [&mut *source_conn, &mut *target_conn];
    if let Some(cause) = way_to_source(conns, databases, source, target, writes).await? {
        return Err(refuse(format!(": {cause}")));
    }
    let earlier = match writes.redefines_tables && databases.map.rules.has_masks() {
        true => masks::Earlier::read(target_conn, (source, sources), target).await?,
        false => masks::Earlier::default(),
    };
    let refusals = Notes::default();
    for table in source.tables.iter().filter(|_| writes.touches_rows) {
        let (provenance, held) =
            (sources.of(&table.source.database), &target.around(&table.target).provenance);
        let existing = target.tables.get(&table.target);
        let write = Write {
            read: provenance.recorded_name(&table.source.table),
            written: held.recorded_name(&table.target.table),
            meets_rows: existing.is_some_and(|table| table.has_rows),
            removes_rows,
        };
        let cause = direction::objection(provenance, held, &write)
            .or_else(|| masks::objection(databases, writes, table, existing?, [provenance, held]))
            .or_else(|| earlier.objection(table, target))
            .or_else(|| {
                existing.filter(|held| held.has_rows || held.has_other_rows)?;
                shards::objection(databases, table, &sources.origin_of(table), held)
            });
        cause.into_iter().for_each(|cause| refusals.add(&table.name, cause));
    }
    for (name, held) in target.databases.iter().filter(|_| writes.touches_rows) {
        let cause = held.provenance.keeper_objection(databases, true);
        cause.into_iter().for_each(|cause| refusals.add(databases.map.database_label(name), cause));
    }
    match refusals.lines().join("\n") {
        lines if lines.is_empty() => Ok(()),
        lines => Err(refuse(format!(".\n{lines}"))),
    }
}

/// How a write would reach the source, with the remedy.
async fn way_to_source(
    [source_conn, target_conn]: [&mut Connection; 2],
    databases: &Databases,
    source: &Source,
    target: &Target,
    writes: Writes,
) -> Result<Option<String>> {
    let from = &databases.source;
    let Some(mut servers) =
        ServerPair::connected(source_conn, from.endpoint.port(), target_conn).await?
    else {
        return Ok(None);
    };
    for SourceDatabase { name, target, .. } in &source.databases {
        if servers.is_one_database(name, target).await? {
            let remedy = match databases.map.is_server() {
                true => format!(
                    "server; name another as the target, or give {name} a new name with --rename-database"
                ),
                false => "database; name another as the target".to_owned(),
            };
            return Err(Error::fatal(format_args!(
                "{} would copy a database onto itself, as both URLs lead to the same {remedy}",
                databases.title()
            )));
        }
    }
    // The tables that are not chosen must come to no harm either.
    let read = Vec::from_iter(source.databases.iter().flat_map(SourceDatabase::names));
    let rows = servers.source_rows(&read).await?;
    let mut written: Vec<_> = source.first_tables().map(|table| table.target.clone()).collect();
    let has_triggers =
        |name: &&TableName| target.tables.get(name).is_some_and(|table| !table.triggers.is_empty());
    let firing: Vec<_> =
        written.iter().filter(has_triggers).filter(|_| writes.fires_triggers).cloned().collect();
    written.extend(stored_code::tables_written_by_triggers(servers.target, &firing).await?);
    if let Some(overlap) = servers.overlap(&written, &rows).await? {
        return Ok(Some(format!("{overlap}; {}", overlap.remedy)));
    } else if !target.tables.values().any(|table| table.has_rows) {
        return Ok(None);
    }
    // A follower has asked before its first copy.
    if writes.removes_rows && !databases.is_continued && servers.is_in_doubt(&written, &rows) {
        let is_shared =
            |database: &&SourceDatabase| target.database(&database.name).collation.is_some();
        if let Some(database) =
            source.databases.iter().find(is_shared).filter(|_| databases.map.is_server())
        {
            servers.source.enter(&database.name).await?;
            servers.target.enter(&database.name).await?;
        }
        let cause = echo::objection(&mut servers, writes.may_probe).await?;
        if cause.is_some() {
            return Ok(cause);
        }
    }
    servers.warn_of_doubt(&written, &rows);
    Ok(None)
}
