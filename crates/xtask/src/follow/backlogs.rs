//! The benchmark's backlogs. Each can be made twice, for two settings of the target.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::{Context, Result};
use datax_testdb::Database;

pub const CLIENTS: u64 = 4;
const ACCOUNTS: u64 = 10_000;
pub const KEYLESS_DELETES: u64 = 150;

/// Makes the small tables. `parents` of them can be deleted, each with three children.
pub fn schema(parents: u64) -> String {
    let numbers = |count: u64| {
        format!(
            "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {count} - 1)"
        )
    };
    format!(
        "CREATE TABLE account (id INT PRIMARY KEY, balance BIGINT NOT NULL); CREATE TABLE probe (id INT PRIMARY KEY); \
         CREATE TABLE entry (id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT NOT NULL, amount INT NOT NULL, note VARCHAR(60) NOT NULL); \
         CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE keyless (id INT, n INT, note VARCHAR(60)); \
         CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE); \
         SET cte_max_recursion_depth = 100000000; INSERT INTO account {} SELECT i, 0 FROM n; \
         INSERT INTO parent {} SELECT i FROM n; INSERT INTO child {} SELECT i, i DIV 3 FROM n",
        numbers(ACCOUNTS),
        numbers(parents),
        numbers(3 * parents),
    )
}

/// Gives the table without a key its 100,000 rows anew.
pub const FILL_KEYLESS: &str = "TRUNCATE keyless; SET cte_max_recursion_depth = 100000; INSERT INTO keyless \
    WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99999) SELECT i, i % 333, MD5(i) FROM n";

/// One update and two inserts.
pub fn transfer(number: u64) -> String {
    let account = account(number);
    let entry = |amount| {
        format!(
            "INSERT INTO entry (account, amount, note) VALUES ({account}, {amount}, 'transfer number {number}')"
        )
    };
    format!("BEGIN; {}; {}; {}; COMMIT", update(number), entry(2), entry(-1))
}

pub fn update(number: u64) -> String {
    format!("UPDATE account SET balance = balance + 1 WHERE id = {}", account(number))
}

/// Two transactions, of which the second cascades.
pub fn update_and_cascade(number: u64) -> String {
    format!("{}; DELETE FROM parent WHERE id = {number}", update(number))
}

pub fn keyless_delete(number: u64) -> String {
    format!("DELETE FROM keyless WHERE n = {number} LIMIT 300")
}

fn account(number: u64) -> u64 {
    number * 7919 % ACCOUNTS
}

/// Runs the SQL for each number below `count` from several clients, and says how many have run.
pub fn write(
    source: &Database,
    count: u64,
    is_stopped: &AtomicBool,
    sql: impl Fn(u64) -> String + Sync,
) -> Result<u64> {
    let next = AtomicU64::new(0);
    let write = || {
        let mut client = source.connect()?;
        while !is_stopped.load(Ordering::Relaxed)
            && let number = next.fetch_add(1, Ordering::Relaxed)
            && number < count
        {
            client.run(&sql(number))?;
        }
        Ok::<_, anyhow::Error>(())
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(write)).collect();
        clients
            .into_iter()
            .try_for_each(|client| client.join().ok().context("a client has panicked")?)
    })?;
    Ok(next.into_inner().min(count))
}
