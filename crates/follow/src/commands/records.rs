//! Which record is a command's. Several followers can write to one server, or under labels to one table.

use datax_database::Databases;
use datax_database::state::followed::Followed;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use sha2::{Digest, Sha256};

use crate::server::Server;

/// A record's id is a TINYINT, and 1 is for a database's only follower.
const MAX_ID: u8 = 127;

/// What a command line says of its follower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given {
    Urls,
    /// The URLs, the patterns and the rules.
    Flags,
}

/// The `databases` with the id of their record, or with a free one.
pub async fn locate(databases: &Databases, given: Given) -> Result<Databases> {
    let (map, target) = (&databases.map, &databases.target.endpoint);
    let label = map.rules.label();
    if given == Given::Flags && label.is_none() && !map.is_server() {
        return Ok(databases.clone());
    }
    let mut conn = Connection::connect(&target.without_database()).await?;
    let all = Followed::read_all(&mut conn, databases.home()).await;
    conn.close().await;
    let all = all.map_err(|error| Error::from(error).at(target.place()))?;
    let mut alike = Vec::from_iter(all.iter().filter(|record| match given {
        Given::Urls => record.overlaps(map),
        Given::Flags => record.rules.label() == label && (label.is_some() || record.overlaps(map)),
    }));
    if alike.len() > 1 || given == Given::Flags && label.is_none() {
        let has_flags = |record: &Followed| {
            given == Given::Flags
                && record.chosen_databases == map.databases
                && record.rules == map.rules
        };
        let own = of_source(&alike, databases).await;
        // After a failover the source has another name, and whether it continues the log is checked later.
        alike = if own.is_empty() {
            alike.into_iter().filter(|record| has_flags(record)).collect()
        } else {
            own
        };
        let rank =
            |record: &Followed| (record.chosen_databases == map.databases, !record.is_cut_over);
        let best = alike.iter().map(|record| rank(record)).max();
        alike.retain(|record| Some(rank(record)) == best);
    }
    if given == Given::Urls
        && !all.is_empty()
        && (alike.is_empty() || alike.len() > 1 && !alike[0].is_cut_over)
    {
        let describe = |record: &Followed| {
            String::from_iter([record.source.clone()].into_iter().chain(
                record.chosen_databases.iter().map(|pattern| format!(" --databases '{pattern}'")),
            ))
        };
        return Err(Error::fatal(format_args!(
            "{target} has these followers; name one: {}",
            Vec::from_iter(all.iter().map(describe)).join(", ")
        )));
    }
    let found = alike.first();
    // Two followers that begin at once should not choose the same id.
    let first =
        Sha256::digest(format!("{} {label:?} {:?}", databases.source.endpoint, map.databases))[0]
            % (MAX_ID - 1)
            + 2;
    let free =
        (first..=MAX_ID).chain(2..first).find(|id| all.iter().all(|record| record.id != *id));
    let record_id = found.map(|record| record.id).or(free).ok_or_else(|| {
        Error::fatal(format_args!(
            "{target} has the records of {} followers, and takes no more; {} of one that has ended",
            all.len(),
            all[0].removal()
        ))
    })?;
    Ok(Databases { record_id, ..databases.clone() })
}

/// The source need not answer if its URL is spelt as before.
async fn of_source<'a>(records: &[&'a Followed], databases: &Databases) -> Vec<&'a Followed> {
    let source = &databases.source.endpoint;
    let spelt = Vec::from_iter(
        records.iter().copied().filter(|record| record.source == source.to_string()),
    );
    if !spelt.is_empty() || records.is_empty() {
        return spelt;
    }
    let Ok(Server { conn, log, .. }) = Server::connect(source).await else { return spelt };
    conn.close().await;
    // MariaDB's is a server_id, which many unrelated servers share.
    records
        .iter()
        .copied()
        .filter(|record| {
            record.server == log.server && log.is_database(&record.database) && !log.is_mariadb
        })
        .collect()
}
