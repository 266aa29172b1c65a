//! Random writes to a few small tables, so that they often meet in one row.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use datax_testdb::{Client, Database};
use fastrand::Rng;

pub const SCHEMA: &str = "\
    CREATE TABLE parent (id INT PRIMARY KEY, code INT UNIQUE, n INT); \
    CREATE TABLE child (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, n INT, \
      FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE); \
    CREATE TABLE word (k VARCHAR(9), i INT, at DATETIME(6), PRIMARY KEY (k, i)); \
    CREATE TABLE keyless (n INT, v VARCHAR(9)); CREATE TABLE audit (n INT); \
    CREATE TABLE parts (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id) \
      (PARTITION low VALUES LESS THAN (50), PARTITION high VALUES LESS THAN (100)); \
    CREATE TABLE still (id INT PRIMARY KEY, n INT); INSERT INTO still VALUES (1, 0), (2, 0); \
    CREATE TABLE loose (id INT PRIMARY KEY, n INT); \
    CREATE TRIGGER audited AFTER INSERT ON word FOR EACH ROW INSERT INTO audit VALUES (NEW.i)";

/// `#` stands for a random number.
const WRITES: [&str; 18] = [
    "INSERT INTO parent (id, code, n) VALUES (#, #, #)",
    "REPLACE INTO parent (id, code, n) VALUES (#, #, #)",
    "UPDATE parent SET code = # WHERE id = #",
    "UPDATE parent SET id = # WHERE id = #",
    "UPDATE parent SET n = n + 1 WHERE id < #",
    "DELETE FROM parent WHERE id = #",
    "INSERT INTO child (parent, n) SELECT id, # FROM parent WHERE id % 20 = # % 20",
    "UPDATE child SET n = # WHERE parent = #",
    "INSERT INTO word (k, i, at) VALUES (ELT(1 + # % 3, 'a', 'A', 'é'), #, NOW(6)) ON DUPLICATE KEY UPDATE k = UPPER(k), at = NOW(6)",
    "DELETE FROM word WHERE i = #",
    "INSERT INTO keyless (n, v) VALUES (#, 'a'), (#, 'A'), (#, NULL)",
    "UPDATE keyless SET v = 'a ' WHERE n = # LIMIT 1",
    "DELETE FROM keyless WHERE n = # LIMIT 4",
    "DELETE FROM audit WHERE n = #",
    "REPLACE INTO parts VALUES (#, #)",
    "REPLACE INTO loose VALUES (# % 50, #)",
    "SAVEPOINT s",
    "ROLLBACK TO s",
];
const DDL: [&str; 20] = [
    "ALTER TABLE word ADD extra INT DEFAULT # FIRST",
    "ALTER TABLE word DROP extra",
    "ALTER TABLE parent MODIFY n BIGINT",
    "ALTER TABLE parent MODIFY n INT UNSIGNED",
    "CREATE INDEX by_n ON child (n)",
    "DROP INDEX by_n ON child",
    "TRUNCATE keyless",
    "CREATE TABLE spare AS SELECT n, v FROM keyless WHERE n < #",
    "RENAME TABLE keyless TO swap, spare TO keyless, swap TO spare",
    "DROP TABLE spare",
    "ALTER TABLE word ADD seen DATETIME(6) DEFAULT NOW(6), COMMENT '#'",
    "ALTER TABLE word DROP seen",
    // The follower compares after this. A new AUTO_INCREMENT column would break the source's own replica.
    "ALTER TABLE keyless ADD third DECIMAL(9,4) DEFAULT (1 / 3)",
    "ALTER TABLE keyless DROP third",
    "ALTER TABLE child CHANGE n N INT",
    "ALTER TABLE parts EXCHANGE PARTITION low WITH TABLE loose",
    "ALTER TABLE parts TRUNCATE PARTITION low",
    "ALTER TABLE parts DROP PARTITION high",
    "ALTER TABLE parts ADD PARTITION (PARTITION high VALUES LESS THAN (100))",
    "RENAME TABLE parent TO away, away TO parent",
];

const HAS_ORPHANS: &str = "SELECT EXISTS (SELECT * FROM child LEFT JOIN parent \
    ON parent.id = child.parent WHERE parent.id IS NULL)";

/// The statements to draw from.
pub struct Workload {
    pub writes: &'static [&'static str],
    pub ddl: &'static [&'static str],
}

pub const DATABASE: Workload = Workload { writes: &WRITES, ddl: &DDL };

/// What the writers have seen.
#[derive(Default)]
pub struct Tally {
    pub transactions: AtomicU64,
    /// Whether the source has left out a cascade, which its log does not show.
    pub has_orphans: AtomicBool,
}

/// Writes until stopped. Errors are expected: duplicates, deadlocks, and a server that has crashed.
pub fn write(
    database: &Database,
    workload: &Workload,
    seed: u64,
    is_stopped: &AtomicBool,
    tally: &Tally,
) {
    let mut rng = Rng::with_seed(seed);
    while !is_stopped.load(Ordering::Relaxed) {
        if let Ok(mut client) = database.connect() {
            while !is_stopped.load(Ordering::Relaxed)
                && transaction(&mut client, workload, &mut rng)
            {
                tally.transactions.fetch_add(1, Ordering::Relaxed);
                let has_orphans = client.value(HAS_ORPHANS).is_ok_and(|answer| answer == "1");
                tally.has_orphans.fetch_or(has_orphans, Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Runs one random transaction; false if the connection is lost.
fn transaction(client: &mut Client, workload: &Workload, rng: &mut Rng) -> bool {
    let (kinds, count) =
        if rng.u32(..200) == 0 { (workload.ddl, 1) } else { (workload.writes, rng.usize(1..6)) };
    let _ = client.run("BEGIN");
    for _ in 0..count {
        let kind = kinds[rng.usize(..kinds.len())];
        let _ = client.run(
            &kind
                .chars()
                .map(|c| if c == '#' { rng.u32(..100).to_string() } else { c.to_string() })
                .collect::<String>(),
        );
    }
    client.run(if rng.u32(..10) == 0 { "ROLLBACK" } else { "COMMIT" }).is_ok()
}
