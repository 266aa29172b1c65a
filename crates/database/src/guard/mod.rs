//! What every command asks before it writes: whether a write would reach the source, and whether the
//! state tables of either side speak against it.

mod direction;
mod echo;
pub mod jobs;
mod masks;
mod writes;

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::same_data::{ServerPair, stored_code};
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::Notes;

use crate::databases::Databases;
use crate::place::Place;
use crate::provenance::Provenance;
use crate::source::SourceDatabase;
use crate::target::TargetDatabase;
use direction::Write;
pub use writes::Writes;

/// Gives what the source's state tables say.
pub(crate) async fn check(
    [source_conn, target_conn]: [&mut Connection; 2],
    databases: &Databases,
    source: &SourceDatabase,
    target: &TargetDatabase,
    writes: Writes,
) -> Result<Provenance> {
    let (from, to) = (&databases.source.endpoint, &databases.target.endpoint);
    let Writes { undone, removes_rows, .. } = writes;
    let refuse = |cause: String| Error::fatal(format_args!("Nothing was {undone} {to}{cause}"));
    let conns = [&mut *source_conn, &mut *target_conn];
    if let Some(cause) = way_to_source(conns, databases, source, target, writes).await? {
        return Err(refuse(format!(": {cause}")));
    }
    let reading = Provenance::read(source_conn, from).await;
    let provenance = reading.map_err(|error| Error::from(error).at(from.place()))?;
    let missing;
    let held = match target.collation {
        Some(_) => &target.provenance,
        None => {
            let place = Place::named(target_conn, to, target.fold(&databases.target.database));
            missing = Provenance::empty(place.await?);
            &missing
        }
    };
    let earlier = match writes.redefines_tables && databases.map.rules.has_masks() {
        true => masks::Earlier::read(target_conn, (source, &provenance.place), target).await?,
        false => masks::Earlier::default(),
    };
    let refusals = Notes::default();
    for table in source.tables.iter().filter(|_| writes.touches_rows) {
        let existing = target.tables.get(&table.target);
        let write = Write {
            read: provenance.recorded_name(&table.source.table),
            written: held.recorded_name(&table.target.table),
            meets_rows: existing.is_some_and(|table| table.has_rows),
            removes_rows,
        };
        let cause = direction::objection(&provenance, held, &write)
            .or_else(|| masks::objection(databases, writes, table, existing?, [&provenance, held]))
            .or_else(|| earlier.objection(table, target));
        cause.into_iter().for_each(|cause| refusals.add(&table.target.table, cause));
    }
    match refusals.lines().join("\n") {
        lines if lines.is_empty() => Ok(provenance),
        lines => Err(refuse(format!(".\n{lines}"))),
    }
}

/// How a write would reach the source, with the remedy.
async fn way_to_source(
    [source_conn, target_conn]: [&mut Connection; 2],
    databases: &Databases,
    source: &SourceDatabase,
    target: &TargetDatabase,
    writes: Writes,
) -> Result<Option<String>> {
    let (from, to) = (&databases.source, &databases.target);
    let Some(mut servers) =
        ServerPair::connected(source_conn, from.endpoint.port(), target_conn).await?
    else {
        return Ok(None);
    };
    if servers.is_one_database(&from.database, &to.database).await? {
        return Err(Error::fatal(format_args!(
            "{} would copy a database onto itself, as both URLs lead to the same database; name another as the target",
            databases.title()
        )));
    }
    // The tables that are not chosen must come to no harm either.
    let read: Vec<_> =
        source.table_names.iter().map(|name| TableName::new(&from.database, name)).collect();
    let rows = servers.source_rows(&read).await?;
    let mut written: Vec<_> = source.tables.iter().map(|table| table.target.clone()).collect();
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
        let cause = echo::objection(&mut servers, writes.may_probe).await?;
        if cause.is_some() {
            return Ok(cause);
        }
    }
    servers.warn_of_doubt(&written, &rows);
    Ok(None)
}
