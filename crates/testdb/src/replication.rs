//! Replication between throwaway servers, by GTID, for MySQL 8.4 and MariaDB.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::address::Address;
use crate::flavour::Flavour;
use crate::server::Server;

const PATIENCE: Duration = Duration::from_secs(120);

impl Server {
    /// The options of a server that logs what it applies. Each needs its own `--server-id` too.
    pub const REPLICATING: [&str; 5] = [
        "--log-bin=binlog",
        "--binlog-format=ROW",
        "--log-slave-updates",
        "--loose-gtid-mode=ON",
        "--loose-enforce-gtid-consistency=ON",
    ];

    pub fn is_mariadb(&self) -> Result<bool> {
        Ok(self.connect()?.value("SELECT VERSION()")?.contains("MariaDB"))
    }

    /// Starts a replica of this server. Its log has other files and offsets.
    pub fn replica(&self, flavour: Flavour, options: &[&str]) -> Result<Self> {
        let replica = self.sibling(flavour, options)?;
        let reset = if self.is_mariadb()? { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" };
        replica.connect()?.run(&format!("{reset}; FLUSH LOCAL BINARY LOGS"))?;
        replica.replicate(self).map(|()| replica)
    }

    /// Replicates all that the `primary` has and this server lacks.
    pub fn replicate(&self, primary: &Server) -> Result<()> {
        let Address { port, user, password, .. } = &primary.address;
        self.connect()?.run(&match self.is_mariadb()? {
            true => format!(
                "SET GLOBAL gtid_slave_pos = @@gtid_current_pos; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, \
                 MASTER_USER = '{user}', MASTER_PASSWORD = '{password}', MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1; START REPLICA"
            ),
            false => format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = '{user}', \
                 SOURCE_PASSWORD = '{password}', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, \
                 SOURCE_RETRY_COUNT = 1000; START REPLICA"
            ),
        })
    }

    /// Waits until it has applied all that the `primary` has by now.
    pub fn await_primary(&self, primary: &Server) -> Result<()> {
        let (position, wait) = match self.is_mariadb()? {
            true => ("@@gtid_binlog_pos", "MASTER_GTID_WAIT"),
            false => ("@@gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET"),
        };
        let (goal, began) =
            (primary.connect()?.value(&format!("SELECT {position}"))?, Instant::now());
        while self.connect()?.value(&format!("SELECT {wait}('{goal}', 1)"))? != "0" {
            ensure!(
                began.elapsed() < PATIENCE,
                "the replica is stuck: {:?}",
                self.connect()?.rows("SHOW REPLICA STATUS")?
            );
        }
        Ok(())
    }

    /// Makes a replica a primary.
    pub fn promote(&self) -> Result<()> {
        self.connect()?.run("STOP REPLICA; RESET REPLICA ALL")
    }
}
