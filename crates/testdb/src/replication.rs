//! Replication between throwaway servers, by GTID.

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

    fn is_mariadb(&self) -> Result<bool> {
        Ok(self.connect()?.value("SELECT VERSION()")?.contains("MariaDB"))
    }

    /// Runs statements that are written in MySQL 8.4's words.
    fn administer(&self, sql: &str) -> Result<()> {
        let mut client = self.connect()?;
        if client.value("SELECT VERSION()")?.starts_with(['8', '9']) {
            return client.run(sql);
        }
        let old_words = [
            (", GET_SOURCE_PUBLIC_KEY = 1", ""),
            ("BINARY LOGS AND GTIDS", "MASTER"),
            ("REPLICATION SOURCE", "MASTER"),
            ("SOURCE_", "MASTER_"),
            (" REPLICA", " SLAVE"),
        ];
        client.run(&old_words.iter().fold(sql.to_owned(), |sql, (new, old)| sql.replace(new, old)))
    }

    /// Starts a replica of this server. Its log has other files and offsets.
    pub fn replica(&self, flavour: Flavour, options: &[&str]) -> Result<Self> {
        let replica = self.sibling(flavour, options)?;
        replica.administer("RESET BINARY LOGS AND GTIDS; FLUSH LOCAL BINARY LOGS")?;
        replica.replicate(self).map(|()| replica)
    }

    /// Replicates all that the `primary` has and this server lacks.
    pub fn replicate(&self, primary: &Server) -> Result<()> {
        let Address { port, user, password, .. } = &primary.address;
        let (start, by_gtid) = match self.is_mariadb()? {
            true => {
                ("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos", "MASTER_USE_GTID = slave_pos")
            }
            false => (
                "DO 0",
                "SOURCE_AUTO_POSITION = 1, SOURCE_RETRY_COUNT = 1000, GET_SOURCE_PUBLIC_KEY = 1",
            ),
        };
        self.administer(&format!(
            "{start}; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = '{user}', \
             SOURCE_PASSWORD = '{password}', SOURCE_CONNECT_RETRY = 1, {by_gtid}; START REPLICA"
        ))
    }

    /// Waits until it has applied all that the `primary` has by now.
    pub fn await_primary(&self, primary: &Server) -> Result<()> {
        let (position, wait) = match self.is_mariadb()? {
            true => ("@@gtid_binlog_pos", "MASTER_GTID_WAIT"),
            false => ("@@global.gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET"),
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
        self.administer("STOP REPLICA; RESET REPLICA ALL")
    }
}
