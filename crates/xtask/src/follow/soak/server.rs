//! The soak's round on a whole server: a cascade between databases, a table that moves between them, and
//! shards with the same keys that merge while a migration reaches them one by one.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use datax_testdb::Proxy;

use super::{Leg, SESSIONS, Soak, cut};
use crate::follow::commands::{Pair, succeed};
use crate::follow::workload::{self, Workload};

const SCHEMA: &str = "CREATE DATABASE s_crm; CREATE DATABASE s_billing; CREATE DATABASE s_shop_0; CREATE DATABASE s_shop_1; \
    CREATE TABLE s_crm.parent (id INT PRIMARY KEY, n INT); CREATE TABLE s_crm.note (id INT PRIMARY KEY, n INT); \
    CREATE TABLE s_billing.child (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, \
        FOREIGN KEY (parent) REFERENCES s_crm.parent (id) ON DELETE CASCADE); \
    CREATE TABLE s_shop_0.orders (id INT PRIMARY KEY, n INT); CREATE TABLE s_shop_1.orders LIKE s_shop_0.orders";
const RULES: [&str; 3] =
    ["--databases=s_*", "--rename-database=s_shop_*=s_merged", "--origin-column=shard"];
const SERVER: Workload = Workload {
    writes: &[
        "INSERT INTO s_crm.parent VALUES (#, #)",
        "DELETE FROM s_crm.parent WHERE id = #",
        "INSERT INTO s_billing.child (parent) SELECT id FROM s_crm.parent WHERE id = #",
        "REPLACE INTO s_crm.note VALUES (#, #)",
        "REPLACE INTO s_billing.note VALUES (#, #)",
        "REPLACE INTO s_shop_0.orders (id, n) VALUES (#, #)",
        "REPLACE INTO s_shop_1.orders (id, n) VALUES (#, #)",
        "UPDATE s_shop_0.orders SET extra = # WHERE id < #",
        "UPDATE s_shop_1.orders SET id = # WHERE id = #",
        "DELETE FROM s_shop_0.orders WHERE id = #",
    ],
    ddl: &[
        "RENAME TABLE s_crm.note TO s_billing.note",
        "RENAME TABLE s_billing.note TO s_crm.note",
        "TRUNCATE s_shop_1.orders",
        "ALTER TABLE s_shop_0.orders ADD extra INT DEFAULT 7",
        "ALTER TABLE s_shop_1.orders ADD extra INT DEFAULT 7",
        "ALTER TABLE s_shop_0.orders DROP extra",
        "ALTER TABLE s_shop_1.orders DROP extra",
    ],
};
/// Each query of the source's, with the target's that must give the same rows.
const ANSWERS: [[&str; 2]; 5] = [
    ["SELECT * FROM s_crm.parent"; 2],
    ["SELECT * FROM s_billing.child"; 2],
    ["SELECT * FROM s_crm.note"; 2],
    [
        "SELECT id, n, extra FROM s_shop_0.orders",
        "SELECT id, n, extra FROM s_merged.orders WHERE shard = 's_shop_0.orders'",
    ],
    [
        "SELECT id, n, extra FROM s_shop_1.orders",
        "SELECT id, n, extra FROM s_merged.orders WHERE shard <> 's_shop_0.orders'",
    ],
];

impl Soak<'_> {
    pub(super) fn server_round(&mut self, faults: usize, log: &File) -> Result<()> {
        let sides = [self.servers[0].database()?, self.servers[2].database()?];
        sides[0].run(SCHEMA)?;
        let proxies = [
            Proxy::start(&sides[0].address, Duration::ZERO)?,
            Proxy::start(&sides[1].address, Duration::ZERO)?,
        ];
        let urls = [0, 1].map(|at| sides[at].server_url_at(&proxies[at].address));
        let pair = Pair { binary: self.binary, urls, is_reverse: false, rules: &RULES };
        let mut leg = Leg { follower: pair.follow(log)?, pair, proxies, log };
        let (Self { rng, landed, tally, .. }, is_stopped) = (self, AtomicBool::new(false));
        std::thread::scope(|scope| {
            for seed in (0..SESSIONS).map(|_| rng.u64(..)) {
                let (source, is_stopped, tally) = (&sides[0], &is_stopped, &*tally);
                scope.spawn(move || workload::write(source, &SERVER, seed, is_stopped, tally));
            }
            let outcome = (0..faults).try_for_each(|_| {
                std::thread::sleep(Duration::from_millis(rng.u64(..2000)));
                let name = if rng.bool() {
                    leg.kill().map(|()| Some("kill -9 of the follower"))?
                } else {
                    cut(&leg.proxies, rng)
                };
                name.inspect(|name| *landed.entry(name).or_default() += 1);
                leg.pair.restart_if_ended(&mut leg.follower, log)
            });
            is_stopped.store(true, Ordering::Relaxed);
            outcome
        })?;
        // Each fails where the writers have run it last.
        [SERVER.ddl[1], SERVER.ddl[3], SERVER.ddl[4]]
            .iter()
            .for_each(|statement| drop(sides[0].run(statement)));
        leg.settle()?;
        for queries in ANSWERS {
            let rows = |at: usize| sides[at].value(&format!("{} ORDER BY id", queries[at]));
            ensure!(rows(0)? == rows(1)?, "the target differs in {}", queries[0]);
        }
        succeed(leg.pair.command("cutover", &[])).map(drop)
    }
}
