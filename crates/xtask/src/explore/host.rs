//! A running server, and what it offers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use datax_testdb::{Client, Database, Flavour, Server};

const FAST_OPTIONS: [&str; 10] = [
    "--sync-binlog=0",
    "--performance-schema=OFF",
    "--innodb-buffer-pool-size=256M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--max-connections=500",
    "--loose-innodb-log-writer-threads=OFF",
    "--loose-sync-frm=OFF",
    "--loose-debug-no-sync",
];

/// Undoes the global settings that would change what the explorer itself writes or reads.
const NEUTRAL_SESSION: &str = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', \
    time_zone = '+00:00', autocommit = 1, unique_checks = 1, sql_safe_updates = 0, \
    sql_select_limit = 18446744073709551615, explicit_defaults_for_timestamp = 1, \
    character_set_results = NULL";

pub struct Host {
    pub flavour: Flavour,
    pub version: String,
    pub server: Server,
    /// Whether the server keeps a binary log, through which the tables are followed.
    pub is_followed: bool,
    /// The collations of each charset.
    pub collations: BTreeMap<String, Vec<String>>,
    pub variables: BTreeSet<String>,
}

impl Host {
    pub fn start(flavour: Flavour, is_followed: bool) -> Result<Self> {
        let logging = if is_followed { &crate::follow::LOGGING[..] } else { &["--skip-log-bin"] };
        let server = Server::local(flavour, &[&FAST_OPTIONS, logging].concat())?;
        let mut client = server.connect()?;
        let name =
            if flavour == Flavour::MariaDb { "full_collation_name" } else { "collation_name" };
        let mut collations = BTreeMap::<_, Vec<_>>::new();
        for row in client.rows(&format!(
            "SELECT character_set_name, {name} \
             FROM information_schema.collation_character_set_applicability \
             WHERE character_set_name <> 'binary' ORDER BY 2"
        ))? {
            // Every server takes utf8, the older name of utf8mb3.
            let [charset, collation] = [0, 1].map(|at| row[at].replace("utf8mb3", "utf8"));
            collations.entry(charset).or_default().push(collation);
        }
        let variables =
            client.rows("SHOW GLOBAL VARIABLES")?.into_iter().map(|row| row[0].clone()).collect();
        let version = client.value("SELECT VERSION()")?;
        Ok(Self { flavour, version, server, is_followed, collations, variables })
    }

    pub fn is_mariadb(&self) -> bool {
        self.flavour == Flavour::MariaDb
    }
}

#[derive(Clone, Copy)]
pub struct Pairing<'a> {
    pub source: &'a Host,
    pub target: &'a Host,
}

impl Pairing<'_> {
    pub fn both(&self, test: impl Fn(&Host) -> bool) -> bool {
        test(self.source) && test(self.target)
    }
}

pub fn neutral_session(database: &Database) -> Result<Client> {
    let mut client = database.connect()?;
    client.run(NEUTRAL_SESSION)?;
    Ok(client)
}
