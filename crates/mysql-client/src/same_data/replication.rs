//! Whether the source replicates the target, directly or through other replicas. A replica that
//! is stopped counts, as it applies the writes when it is started again.

use std::time::Duration;

use mysql_async::Row;

use super::filters::Filters;
use super::server_facts::ServerFacts;
use crate::connection::{Connection, field};
use crate::error::{DbResult, unless_refused};
use crate::sql::utf8_literal;

/// How long a replica may take to apply what its source has written.
const LAG: Duration = Duration::from_secs(1);

pub enum Replication {
    Follows(Vec<Filters>),
    Independent,
    Unknown,
}

struct Inspection<'a> {
    source: &'a mut Connection,
    from: &'a ServerFacts,
    target: &'a mut Connection,
    to: &'a ServerFacts,
    /// The replicas that are connected to the target, if its login may list them.
    replicas: Option<Vec<Row>>,
}

pub async fn inspect(
    source: &mut Connection,
    from: &ServerFacts,
    target: &mut Connection,
    to: &ServerFacts,
) -> DbResult<Replication> {
    // A replica skips the changes that bear its own id.
    if !to.is_on("log_bin") || from.get("server_id") == to.get("server_id") {
        return Ok(Replication::Independent);
    }
    let channels = first_answer(
        source,
        &["SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"],
    )
    .await?;
    if channels.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Replication::Independent);
    }
    let replicas = first_answer(target, &["SHOW REPLICAS", "SHOW SLAVE HOSTS"]).await?;
    let mut inspection = Inspection { source, from, target, to, replicas };
    let Some(channels) = channels else { return inspection.without_channels().await };
    let mut filters = Vec::new();
    for channel in &channels {
        if inspection.is_direct(channel).await? || inspection.is_chained(channel).await? {
            filters.push(Filters::of(channel));
        }
    }
    Ok(if filters.is_empty() { Replication::Independent } else { Replication::Follows(filters) })
}

impl Inspection<'_> {
    async fn is_direct(&mut self, channel: &Row) -> DbResult<bool> {
        if cell(channel, &["Replica_IO_Running", "Slave_IO_Running"]) == "Yes"
            && self.has_no_replicas()
        {
            return Ok(false);
        }
        let (uuid, id) = upstream(channel);
        if !uuid.is_empty() {
            return Ok(uuid == self.to.get("server_uuid"));
        }
        // MariaDB has no UUID, and forgets the id at a restart. Many unrelated servers have id 1,
        // so the replica's position must also be one in the target's log.
        let is_named = match id.as_str() {
            "0" => cell(channel, &["Source_Port", "Master_Port"]) == self.to.get("port"),
            id => id == self.to.get("server_id"),
        };
        Ok(is_named && self.has_position(channel).await?)
    }

    async fn has_position(&mut self, channel: &Row) -> DbResult<bool> {
        let file = cell(channel, &["Source_Log_File", "Master_Log_File"]);
        let Ok(position) =
            cell(channel, &["Read_Source_Log_Pos", "Read_Master_Log_Pos"]).parse::<u64>()
        else {
            return Ok(false);
        };
        let asking =
            format!("SELECT BINLOG_GTID_POS({}, {position}) IS NOT NULL", utf8_literal(&file));
        let base_name = file.rsplit_once('.').map_or("", |(base, _)| base);
        let has_name =
            self.to.get("log_bin_basename").rsplit(['/', '\\']).next() == Some(base_name);
        // A replica that goes by GTID has no file until it connects.
        Ok(file.is_empty()
            || has_name && unless_refused(self.target.row(&asking).await)?.unwrap_or(true))
    }

    /// Whether the channel's own source is a replica of the target, or further down from it.
    async fn is_chained(&mut self, channel: &Row) -> DbResult<bool> {
        let (uuid, id) = upstream(channel);
        if id == self.to.get("server_id") || self.has_no_replicas() {
            return Ok(false);
        } else if self.target.is_mariadb() {
            let written = self.targets_mariadb_gtids().await?;
            let applied = mariadb_gtids(self.source, "@@gtid_slave_pos").await?;
            // The position names only the server that wrote last.
            return Ok(applied
                .iter()
                .any(|gtid| written.iter().any(|own| gtid.is_at_or_before(own))));
        }
        let received = cell(channel, &["Retrieved_Gtid_Set"]);
        Ok(self.lists_replica(&uuid)
            || self.targets_uuids().iter().any(|own| received.contains(own))
            || self.has_applied_all_gtids().await?)
    }

    /// What can be told of a source whose login may not see its replication.
    async fn without_channels(&mut self) -> DbResult<Replication> {
        let follows = if self.source.is_mariadb() {
            if self.from.get("slaves_running") == "0" || self.has_no_replicas() {
                return Ok(Replication::Independent);
            }
            self.target.is_mariadb() && self.keeps_up_with_mariadb().await?
        } else {
            // A former replica has the GTIDs too, but is writable.
            self.lists_replica(self.from.get("server_uuid"))
                || self.from.is_on("read_only") && self.has_applied_all_gtids().await?
        };
        Ok(match follows {
            true => Replication::Follows(vec![Filters::default()]),
            false if self.has_no_replicas() => Replication::Independent,
            false => Replication::Unknown,
        })
    }

    fn has_no_replicas(&self) -> bool {
        self.replicas.as_ref().is_some_and(Vec::is_empty) || self.to.get("slaves_connected") == "0"
    }

    fn lists_replica(&self, uuid: &str) -> bool {
        let mut listed = self.replicas.iter().flatten();
        !uuid.is_empty()
            && listed.any(|replica| cell(replica, &["Replica_UUID", "Slave_UUID"]) == uuid)
    }

    /// The UUIDs under which the target numbers its own transactions.
    fn targets_uuids(&self) -> Vec<&str> {
        let uuids = ["server_uuid", "group_replication_group_name"].map(|name| self.to.get(name));
        uuids.into_iter().filter(|uuid| !uuid.is_empty()).collect()
    }

    /// Whether the source has, or soon gets, every transaction that began on a MySQL target.
    async fn has_applied_all_gtids(&mut self) -> DbResult<bool> {
        let executed: Option<String> =
            unless_refused(self.target.row("SELECT @@global.gtid_executed").await)?;
        let (executed, uuids) = (executed.unwrap_or_default(), self.targets_uuids());
        let own: Vec<_> = executed
            .split(',')
            .map(str::trim)
            .filter(|set| uuids.iter().any(|uuid| set.starts_with(uuid)))
            .collect();
        if own.is_empty() {
            return Ok(false);
        }
        let own = utf8_literal(&own.join(","));
        let shares_history = format!(
            "SELECT GTID_SUBTRACT({own}, @@global.gtid_executed) <> GTID_SUBTRACT({own}, '')"
        );
        let waiting = format!("SELECT WAIT_FOR_EXECUTED_GTID_SET({own}, {}) = 0", LAG.as_secs());
        Ok(unless_refused(self.source.row(&shares_history).await)? == Some(true)
            && unless_refused(self.source.row(&waiting).await)? == Some(true))
    }

    /// Whether the source's position passes the target's, which no unrelated server's would.
    async fn keeps_up_with_mariadb(&mut self) -> DbResult<bool> {
        let before = self.targets_mariadb_gtids().await?;
        for pause in [Duration::ZERO, LAG] {
            tokio::time::sleep(pause).await;
            let applied = mariadb_gtids(self.source, "@@gtid_slave_pos").await?;
            let after = self.targets_mariadb_gtids().await?;
            let is_between = |gtid: &MariadbGtid| {
                before.iter().any(|own| own.is_at_or_before(gtid))
                    && after.iter().any(|own| gtid.is_at_or_before(own))
            };
            if applied.iter().any(is_between) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The last transaction that began on the target, for each domain.
    async fn targets_mariadb_gtids(&mut self) -> DbResult<Vec<MariadbGtid>> {
        let mut gtids = mariadb_gtids(self.target, "@@gtid_binlog_state").await?;
        gtids.retain(|gtid| gtid.server == self.to.get("server_id"));
        Ok(gtids)
    }
}

struct MariadbGtid {
    domain: String,
    server: String,
    sequence: u64,
}

impl MariadbGtid {
    fn is_at_or_before(&self, other: &Self) -> bool {
        (&self.domain, &self.server) == (&other.domain, &other.server)
            && self.sequence <= other.sequence
    }
}

async fn mariadb_gtids(conn: &mut Connection, variable: &str) -> DbResult<Vec<MariadbGtid>> {
    let list: Option<Option<String>> =
        unless_refused(conn.row(&format!("SELECT {variable}")).await)?;
    let parse = |text: &str| {
        let mut parts = text.trim().split('-').map(str::to_owned);
        Some(MariadbGtid {
            domain: parts.next()?,
            server: parts.next()?,
            sequence: parts.next()?.parse().ok()?,
        })
    };
    Ok(list.flatten().unwrap_or_default().split(',').filter_map(parse).collect())
}

/// The UUID and the id of the server that a channel reads from.
fn upstream(channel: &Row) -> (String, String) {
    (
        cell(channel, &["Source_UUID", "Master_UUID"]),
        cell(channel, &["Source_Server_Id", "Master_Server_Id"]),
    )
}

/// Versions name the same column differently.
fn cell(row: &Row, names: &[&str]) -> String {
    names.iter().find_map(|name| field(row, name)).unwrap_or_default()
}

/// Versions spell the same statement differently.
async fn first_answer(conn: &mut Connection, spellings: &[&str]) -> DbResult<Option<Vec<Row>>> {
    for statement in spellings {
        if let Some(rows) = unless_refused(conn.rows(statement).await)? {
            return Ok(Some(rows));
        }
    }
    Ok(None)
}
