//! Finds a follower's place on the server that answers now, which after a failover is another one.

use std::time::{Duration, Instant};

use datax_binlog::{Checkpoint, Event, Gtids, LogReader};
use datax_database::{Place, TableMap};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::utf8_literal;

use super::Server;
use crate::requirements;
use crate::scan::Scan;
use crate::state::Record;

/// How long a promoted replica may take to apply what it has received.
const RELAY_PATIENCE: Duration = Duration::from_secs(5);
/// How long the commits under way are waited for. GTIDs are otherwise learnt at a later try.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);
const RESTART: &str = "run copy --follow with --restart to repair the target from this one";

impl Server {
    /// Fails unless its log continues the `record`. Says whether that was on another server, in which
    /// case the `record` is moved to this one.
    pub async fn resume(&mut self, record: &mut Record) -> Result<bool> {
        let is_database = self.log.is_database(&record.state.database);
        if is_database && self.log.server == record.state.server {
            return match (&record.checkpoint, self.log_end().await?) {
                (Some(at), end) if end < at.position => Err(self.log.history_is_gone(
                    at,
                    &format!("the source has lost history, as its log now ends at {end}"),
                )),
                _ => Ok(false),
            };
        }
        let gtids = record.checkpoint.as_ref().and_then(|at| at.gtids.clone());
        let gtids = match gtids.filter(|gtids| is_database && !gtids.is_empty()) {
            Some(gtids) if self.has_shared_gtids() && self.is_in_topology(&gtids).await? => gtids,
            gtids => {
                let lack = match is_database && (gtids.is_none() || !self.has_shared_gtids()) {
                    true => {
                        ", and a failover needs GTIDs on both (gtid_mode, or on Galera wsrep_gtid_mode)"
                    }
                    false => "",
                };
                return Err(Error::fatal(format_args!(
                    "the target follows {}, and {} is another server or database{lack}; name that source, or {RESTART}",
                    record.state.source, self.log.endpoint
                )));
            }
        };
        let mut map = TableMap::default();
        record.state.choose_in(&mut map);
        requirements::check_source(self, &map).await?;
        self.require_all(&gtids).await?;
        let start = Checkpoint::after(gtids, self.log_end().await?);
        let mut log = LogReader::open(&self.log, start, Default::default()).await?;
        record.checkpoint = loop {
            if let Event::Boundary(at) = log.next().await? {
                break Some(at);
            }
        };
        let state = &mut record.state;
        (state.server, state.source) = (self.log.server.clone(), self.log.endpoint.to_string());
        // The earlier server stays on the list, as rows must not flow back to it either.
        let place = Place::fetch(&mut self.conn, &self.log.endpoint).await?;
        state.upstream.retain(|known| !known.is(&place));
        state.upstream.insert(0, place);
        (state.unlogged, record.verified) = (self.unlogged().await?, None);
        Ok(true)
    }

    /// Galera's nodes each number the cluster's transactions in their own way, unless told otherwise.
    pub fn has_shared_gtids(&self) -> bool {
        match self.log.is_mariadb {
            true => !self.is_galera_node() || self.setting("wsrep_gtid_mode") == "ON",
            false => self.setting("gtid_mode") == "ON",
        }
    }

    async fn gtids(&mut self, expression: &str) -> Result<Gtids> {
        let text: String = self.conn.row(&format!("SELECT {expression}")).await?;
        text.parse().map_err(Error::fatal)
    }

    async fn applied(&mut self) -> Result<Gtids> {
        let mariadb = "CONCAT_WS(',', @@gtid_binlog_state, @@gtid_slave_pos)";
        self.gtids(if self.log.is_mariadb { mariadb } else { "@@global.gtid_executed" }).await
    }

    async fn is_in_topology(&mut self, gtids: &Gtids) -> Result<bool> {
        Ok(self.applied().await?.shares_origin(gtids) || self.is_replica().await? == Some(true))
    }

    /// Fails unless it has applied all the `gtids`, and its log holds whatever else it has applied.
    async fn require_all(&mut self, gtids: &Gtids) -> Result<()> {
        let (began, endpoint) = (Instant::now(), self.log.endpoint.clone());
        while let missing = gtids.without(&self.applied().await?)
            && !missing.is_empty()
        {
            if began.elapsed() >= RELAY_PATIENCE {
                return Err(Error::fatal(format_args!(
                    "{endpoint} lacks transactions that the target has: {missing}. Name a server that has them, or let this one catch up; or {RESTART}, which undoes them"
                )));
            }
            tokio::time::sleep(POLL).await;
        }
        let unlogged = match self.log.is_mariadb {
            true => {
                let replicated = self.gtids("@@gtid_slave_pos").await?;
                replicated.without(&self.gtids("@@gtid_binlog_state").await?).later_than(gtids)
            }
            false => self.gtids("@@global.gtid_purged").await?.without(gtids),
        };
        match unlogged.is_empty() {
            true => Ok(()),
            false => Err(Error::fatal(format_args!(
                "{endpoint} has transactions that the target lacks, and that are not in its binary log: {unlogged}. Name a server whose log has them, or {RESTART}"
            ))),
        }
    }

    /// All transactions up to a checkpoint that does not name them, if they can be told just now.
    pub async fn gtids_at(&mut self, at: &Checkpoint) -> Result<Option<Gtids>> {
        if !self.has_shared_gtids() {
            return Ok(None);
        } else if self.log.is_mariadb {
            let (file, offset) = (utf8_literal(at.position.file()), at.position.offset());
            let asking = self.conn.row(&format!("SELECT BINLOG_GTID_POS({file}, {offset})")).await;
            return Ok(unless_refused::<Option<String>>(asking)?
                .flatten()
                .and_then(|text| text.parse().ok()));
        }
        // A transaction is logged a moment before it counts as executed, and is owned until then.
        let (began, earlier) = (Instant::now(), self.owned().await?);
        while !earlier.is_empty() && self.owned().await?.iter().any(|own| earlier.contains(own)) {
            if began.elapsed() >= COMMIT_PATIENCE {
                return Ok(None);
            }
            tokio::time::sleep(POLL).await;
        }
        let (executed, mut from) = (self.applied().await?, at.clone());
        from.gtids = Some(Gtids::default());
        let end = self.log_end().await?;
        let mut scan = Scan::start(&self.log, &from, end).await?;
        while scan.next().await?.is_some() {}
        Ok(scan.reached.gtids.map(|later| executed.without(&later)))
    }

    async fn owned(&mut self) -> Result<Vec<String>> {
        let owned: String = self.conn.row("SELECT @@global.gtid_owned").await?;
        // Each is `number#thread`, after the UUID that it shares with others.
        Ok(owned.split([':', ',']).filter(|part| part.contains('#')).map(str::to_owned).collect())
    }
}
