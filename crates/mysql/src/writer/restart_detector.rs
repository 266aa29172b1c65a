//! Notices when a target comes back without rows that it has confirmed. With a ledger there is no
//! need: it shows what is there.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, Endpoint, Identity};
use tracing::warn;

const REMEDY: &str = "so rows that it had confirmed may be gone; check the target with `datax-rs verify`, \
     and use --resume to have such a run repaired";

/// Detects restarts of one endpoint's server.
#[derive(Default)]
pub struct RestartDetector(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// Several, behind a load balancer.
    servers: Vec<Identity>,
    has_lost_connection: bool,
    has_non_transactional_table: bool,
}

impl RestartDetector {
    pub fn note_lost_connection(&self) {
        self.seen().has_lost_connection = true;
    }

    /// A table that cannot roll back does not recover from a crash either.
    pub fn note_non_transactional_table(&self) {
        self.seen().has_non_transactional_table = true;
    }

    /// Whether a restart could have undone commits.
    pub fn is_needed(&self) -> bool {
        let seen = self.seen();
        seen.has_non_transactional_table || seen.servers.iter().any(|server| !server.is_durable)
    }

    /// Compares a new connection's server with those before it.
    pub async fn observe(&self, conn: &mut Connection, endpoint: &Endpoint) -> Result<()> {
        let now = Identity::fetch(conn).await?;
        let mut seen = self.seen();
        let (servers_before, doubt) = (seen.servers.len(), seen.compare(now));
        if (servers_before, seen.servers.len()) == (1, 2) {
            warn!(target: "MysqlWriter", "{endpoint} leads to more than one server, and the rows go to each. Unless they replicate each other, check the target with `datax-rs verify`.");
        }
        doubt.map_or(Ok(()), |cause| {
            Err(Error::in_doubt(format_args!("{endpoint} {cause}, {REMEDY}")))
        })
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    fn compare(&mut self, now: Option<Identity>) -> Option<&'static str> {
        let Some(now) = now else {
            return self
                .has_lost_connection
                .then_some("does not say whether it is the same server");
        };
        let is_first = self.servers.is_empty();
        match self.servers.iter_mut().find(|before| before.name == now.name) {
            None if self.has_lost_connection && !is_first => {
                return Some("came back as another server");
            }
            None => self.servers.push(now),
            Some(before) if before.started == now.started => before.is_durable &= now.is_durable,
            Some(_) if self.has_non_transactional_table => {
                return Some("was restarted, and a table is not transactional");
            }
            Some(before) if before.is_durable && now.is_durable => *before = now,
            Some(_) => {
                return Some(
                    "was restarted with innodb_flush_log_at_trx_commit or sync_binlog other than 1",
                );
            }
        }
        None
    }
}
