//! The guard for job files, which may read or write what a copy has made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datax_engine::api::{JobServices, Plugin, Reader, RunOptions, SourceGuard, Writer};
use datax_engine::{Error, Result, retrying};
use datax_mysql::reader::SourceQueries;
use datax_mysql::target::{Config, WriteMode};
use datax_mysql::{mysql_sides, tables_read};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{Sql, TableName, identifier};
use datax_mysql_client::{Connection, Endpoint};

use super::direction::{self, Write};
use crate::bulk;
use crate::origins::Provenance;

pub const PLUGIN: Plugin = Plugin { readers: &[], writers: &[], add_services: Some(add_guard) };

struct JobGuard {
    /// Runs first.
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
    let targets = writer.config();
    // Inserts alone can spoil no row, and a job that says "Verified" must tell of the redo log.
    if targets.pre_sql.is_empty() && targets.mode == WriteMode::Insert && !options.verify {
        return;
    }
    services.source_guard = Some(Box::new(JobGuard {
        other: services.source_guard.take(),
        sources: reader.queries(),
        targets,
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

/// Refuses a job that writes a copy's rows back into the table that they came from. A job may
/// transform them, so any other table may take them. A repair must also leave masked and followed
/// tables alone.
pub async fn check(sources: &SourceQueries, targets: &Config, is_repair: bool) -> Result<()> {
    let mut reads = Vec::new();
    for (endpoint, mut conn, tables) in tables_read(sources).await? {
        reads.extend(by_database(&mut conn, &endpoint, tables).await?);
        conn.close().await;
    }
    for (index, endpoint) in targets.endpoints.iter().enumerate() {
        let mut conn = Connection::connect(endpoint).await?;
        bulk::warn_of_redo_log(&mut conn).await?;
        let current = conn.database().await?;
        let names = targets.tables.iter().filter(|(at, _)| *at == index);
        let names = names.filter_map(|(_, name)| Sql::scan(name).reference_at(0));
        let names = names.map(|name| name.in_database(&current)).collect();
        for (target, tables) in by_database(&mut conn, endpoint, names).await? {
            for written in &tables {
                let removes_rows = is_repair || !targets.pre_sql.is_empty();
                let cause = goes_back(&reads, &target, written, removes_rows)
                    .or_else(|| is_repair.then(|| undoes_copy(&reads, &target, written))?);
                if let Some(cause) = cause {
                    return Err(Error::fatal(format_args!("{written}: {cause}")));
                }
            }
        }
        conn.close().await;
    }
    Ok(())
}

type Tables = (Provenance, Vec<String>);

fn goes_back(
    reads: &[Tables],
    target: &Provenance,
    written: &str,
    removes_rows: bool,
) -> Option<String> {
    let mut all = reads.iter().flat_map(|(source, tables)| tables.iter().map(move |t| (source, t)));
    all.find_map(|(source, read)| {
        let origin = source.rules.of(read).renamed_from.unwrap_or(read.clone());
        let is_origin =
            origin == written || source.origins(read).iter().any(|origin| origin.table == written);
        let upstream = source.followed.iter().flat_map(|followed| followed.upstream());
        let is_from_target = upstream
            .chain(source.origins(read).into_iter().map(|origin| origin.place))
            .any(|place| place.may_be(&target.place));
        let write = Write { read, written, meets_rows: true, removes_rows };
        (is_origin && is_from_target).then(|| direction::objection(source, target, &write))?
    })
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
            .follower()
            .filter(|followed| followed.has(written))
            .map(|_| "is kept up to date by copy --follow; run verify with the two URLs".to_owned())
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
    let mut found = Vec::new();
    for (database, tables) in databases {
        let reading = async {
            conn.run(&format!("USE {}", identifier(&database))).await?;
            Provenance::read(conn, endpoint).await
        };
        let Some(provenance) = unless_refused(reading.await)? else { continue };
        let tables = tables.iter().map(|name| provenance.recorded_name(name).to_owned()).collect();
        found.push((provenance, tables));
    }
    Ok(found)
}
