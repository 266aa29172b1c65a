//! The guard for job files, which may read or write what a copy has made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datax_engine::api::{JobServices, Plugin, Reader, RunOptions, SourceGuard, Writer};
use datax_engine::{Error, Result, retrying};
use datax_mysql::reader::SourceQueries;
use datax_mysql::target::Config;
use datax_mysql::{mysql_sides, tables_read};
use datax_mysql_client::error::{NO_SUCH_TABLE, unless_refused};
use datax_mysql_client::sql::{Sql, TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Endpoint};

use super::direction::{self, Write};
use crate::bulk;
use crate::provenance::{Provenance, ServerRecords};
use crate::state::{origins, rules};

pub const PLUGIN: Plugin = Plugin { readers: &[], writers: &[], add_services: Some(add_guard) };

struct JobGuard {
    /// Another guard, which runs first.
    other: Option<Box<dyn SourceGuard>>,
    sources: SourceQueries,
    targets: Arc<Config>,
    retry_window: Duration,
}

fn add_guard(
    services: &mut JobServices,
    reader: &dyn Reader,
    writer: &dyn Writer,
    options: &RunOptions,
) {
    let (Some(reader), Some(writer)) = mysql_sides(reader, writer) else { return };
    services.source_guard = Some(Box::new(JobGuard {
        other: services.source_guard.take(),
        sources: reader.queries(),
        targets: writer.config(),
        retry_window: options.retry_window,
    }));
}

#[async_trait(?Send)]
impl SourceGuard for JobGuard {
    async fn check(&self) -> Result<()> {
        if let Some(other) = &self.other {
            other.check().await?;
        }
        retrying(self.retry_window, || check(&self.sources, &self.targets, false)).await
    }
}

/// Refuses a job that writes a copy's rows back into the table that they came from, or real values
/// into a masked table. A job may transform rows, so any other table may take them. A repair must
/// also leave filtered and followed tables alone.
pub async fn check(sources: &SourceQueries, targets: &Config, is_repair: bool) -> Result<()> {
    let source_has_state = sources.any_url(Provenance::exists).await?;
    let removes_rows = is_repair || !targets.pre_sql.is_empty();
    let mut all_reads = None;
    for (index, endpoint) in targets.endpoints.iter().enumerate() {
        let mut conn = Connection::connect(endpoint).await?;
        bulk::warn_of_redo_log(&mut conn).await?;
        let names = targets.tables.iter().filter(|(at, _)| *at == index);
        let names: Vec<_> = names.filter_map(|(_, name)| Sql::scan(name).reference_at(0)).collect();
        let databases = names.iter().filter_map(|name| name.database.clone()).collect();
        if source_has_state || Provenance::exists(&mut conn, &databases).await? {
            let reads = match &all_reads {
                Some(reads) => reads,
                None => &*all_reads.insert(read_tables(sources).await?),
            };
            let current = conn.database().await?;
            let names = names.iter().map(|name| name.in_database(&current)).collect();
            for written in by_database(&mut conn, endpoint, names).await? {
                if let Some(cause) =
                    objection(&mut conn, reads, &written, removes_rows, is_repair).await?
                {
                    return Err(Error::fatal(cause));
                }
            }
        }
        conn.close().await;
    }
    Ok(())
}

type Tables = (Provenance, Vec<String>);

async fn read_tables(sources: &SourceQueries) -> Result<Vec<Tables>> {
    let mut reads = Vec::new();
    for (endpoint, mut conn, tables) in tables_read(sources).await? {
        reads.extend(by_database(&mut conn, &endpoint, tables).await?);
        conn.close().await;
    }
    Ok(reads)
}

/// The first table that must not be written, with the cause and the remedy.
async fn objection(
    conn: &mut Connection,
    reads: &[Tables],
    (target, tables): &Tables,
    removes_rows: bool,
    is_repair: bool,
) -> DbResult<Option<String>> {
    let all =
        || reads.iter().flat_map(|(source, read)| read.iter().map(move |name| (source, name)));
    let copies: Vec<_> =
        all().map(|(source, read)| (source, read, origins_in(target, source, read))).collect();
    // What the masked table's own database holds is known there already.
    let real =
        all().find(|(source, read)| !source.is_masked(read) && !source.place.is(&target.place));
    for written in tables {
        let mut cause = None;
        for (source, read, _) in copies.iter().filter(|(_, _, origins)| origins.contains(written)) {
            let table = format!("{}.{}", identifier(&target.place.database), identifier(written));
            let asking = conn.row(&format!("SELECT EXISTS (SELECT 1 FROM {table})")).await;
            let meets_rows = match asking {
                Err(error) if error.code() == Some(NO_SUCH_TABLE) => false,
                answer => unless_refused(answer)?.unwrap_or(true),
            };
            let write = Write { read, written, meets_rows, removes_rows };
            cause = cause.or(direction::objection(source, target, &write));
        }
        let unmasks = || {
            let (_, read) = real.filter(|_| target.is_masked(written))?;
            Some(format!(
                "is masked, and would get real values from {read}; use copy with the same masks. If it is meant, delete the table's records in the target, from {} and {}",
                origins::TABLE,
                rules::TABLE
            ))
        };
        let cause = cause.or_else(|| is_repair.then(|| undoes_copy(reads, target, written))?);
        if let Some(cause) = cause.or_else(unmasks) {
            return Ok(Some(format!("{written}: {cause}")));
        }
    }
    Ok(None)
}

/// The tables of the `target` that the `read` one may have got its rows from.
fn origins_in(target: &Provenance, source: &Provenance, read: &str) -> Vec<String> {
    let origins = source.origins(read);
    let upstream = source.followers.iter().flat_map(|followed| followed.upstream());
    let mut places = upstream.chain(origins.iter().map(|origin| origin.place.clone()));
    if !places.any(|place| place.may_be(&target.place)) {
        return Vec::new();
    }
    let own = source.rules.of(read).renamed_from.unwrap_or(read.to_owned());
    origins.into_iter().map(|origin| origin.table).chain([own]).collect()
}

fn undoes_copy(reads: &[Tables], target: &Provenance, written: &str) -> Option<String> {
    let reads_masked =
        reads.iter().all(|(source, tables)| tables.iter().all(|read| source.is_masked(read)));
    let rules = target.rules.of(written);
    if !rules.kinds.is_empty() && !reads_masked {
        Some(format!(
            "was copied with {}, which the repair would undo; run verify with the two URLs and those flags",
            rules.describe(written)
        ))
    } else {
        target
            .is_kept(written)
            .then(|| "is kept up to date by copy --follow; run verify with the two URLs".to_owned())
    }
}

/// Leaves out the databases that the login may not enter.
async fn by_database(
    conn: &mut Connection,
    endpoint: &Endpoint,
    names: Vec<TableName>,
) -> Result<Vec<Tables>> {
    let mut databases = BTreeMap::<_, Vec<_>>::new();
    for TableName { database, table } in names {
        databases.entry(database).or_default().push(table);
    }
    let (records, mut found) = (ServerRecords::read(conn, endpoint).await?, Vec::new());
    for (database, tables) in databases {
        let reading = async {
            conn.run(&format!("USE {}", identifier(&database))).await?;
            records.of_current(conn).await
        };
        let Some(provenance) = unless_refused(reading.await)? else { continue };
        let tables = tables.iter().map(|name| provenance.recorded_name(name).to_owned()).collect();
        found.push((provenance, tables));
    }
    Ok(found)
}
