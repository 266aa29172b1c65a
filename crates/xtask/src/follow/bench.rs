//! `cargo xtask bench --follow`: a follower beside MySQL's own replication. Both apply the same
//! backlog in turn, to one target with stock settings.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use datax_testdb::{Address, Database, Flavour, Server, Wanted};

use super::commands::{Pair, succeed};
use crate::bench::{checksum, measure};
use crate::workspace;

const CLIENTS: u64 = 4;
const ACCOUNTS: u64 = 10_000;
const LAG_SECONDS: u64 = 10;
const SMALL_TABLES: &str = "CREATE TABLE account (id INT PRIMARY KEY, balance BIGINT NOT NULL); \
    CREATE TABLE entry (id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT NOT NULL, amount INT NOT NULL, note VARCHAR(60) NOT NULL); \
    CREATE TABLE probe (id INT PRIMARY KEY); SET cte_max_recursion_depth = 100000; \
    INSERT INTO account WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 9999) SELECT i, 0 FROM n";

struct Bench<'a> {
    servers: [&'a Server; 2],
    source: &'a Database,
    target: &'a Database,
    pair: Pair<'a>,
}

/// `rows` orders are cut over. The backlogs have half as many rows, or a hundredth as many transactions.
pub fn run(binary: &Path, rows: u64) -> Result<()> {
    let wanted = Wanted::Throwaway(Flavour::Mysql84);
    // The source only has to make the backlogs quickly.
    let source =
        Server::obtain(&wanted, &["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"])?;
    let target = Server::obtain(&wanted, &["--server-id=2"])?;
    let Address { port, user, password, .. } = &source.address;
    let start = source.connect()?.rows("SHOW BINARY LOG STATUS")?.concat();
    target.connect()?.run(&format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = '{user}', \
         SOURCE_PASSWORD = '{password}', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_LOG_FILE = '{}', SOURCE_LOG_POS = {}",
        start[0], start[1]
    ))?;
    let (from, to) = (source.database()?, target.database()?);
    let bench = Bench {
        servers: [&source, &target],
        source: &from,
        target: &to,
        pair: Pair { binary, urls: [from.url(), to.url()] },
    };
    let (transactions, has_sysbench) = (rows / 100, which::which("sysbench").is_ok());
    let seed = |count: u64| {
        Ok::<_, anyhow::Error>(format!(
            "SET @rows = {count}; {}",
            workspace::read("seed/orders.sql")?
        ))
    };
    from.run(&format!("{SMALL_TABLES}; {}", seed(5)?))?;
    if has_sysbench {
        succeed(bench.sysbench("prepare", transactions))?;
    }
    succeed(bench.pair.catch_up())?;
    bench.replicate()?;

    println!(
        "| Backlog | Replica s | datax-rs s | Times as fast | Peak MB | Stolen CPU |\n|---|---|---|---|---|---|"
    );
    bench.small_transactions(transactions, &AtomicBool::new(false))?;
    bench.race(&format!("{transactions} small transactions"), &["account", "entry"])?;
    if has_sysbench {
        succeed(bench.sysbench("run", transactions))?;
        bench.race(&format!("{transactions} of oltp_write_only"), &["sbtest1"])?;
    }
    // The spare rows are seeded outside the log, so that only the one transaction is in it.
    let spare = source.database()?;
    spare.run(&format!("SET sql_log_bin = 0; {}", seed(rows)?))?;
    let half =
        format!("INSERT INTO orders SELECT * FROM {}.orders WHERE id > 5 AND id", spare.name);
    from.run(&format!("{half} <= {}", rows / 2 + 5))?;
    bench.race(&format!("One transaction of {} rows", rows / 2), &["orders"])?;
    from.run(&format!("{half} > {}", rows / 2 + 5))?;
    succeed(bench.pair.catch_up())?;

    let _follower = bench.pair.follow(&tempfile::tempfile()?)?;
    bench.pair.await_no_lag()?;
    bench.lag()?;
    succeed(bench.pair.command("verify", &[]))?;
    bench.small_transactions(1000, &AtomicBool::new(false))?;
    let began = Instant::now();
    let receipt = succeed(bench.pair.command("cutover", &[]))?;
    println!(
        "Cutover of {rows} orders, 1000 transactions after a verify: {:.2} s.",
        began.elapsed().as_secs_f64()
    );
    ensure!(receipt.contains("verify found all tables equal"), "{receipt}");
    bench.compare(&["account", "entry", "orders"])
}

impl Bench<'_> {
    fn race(&self, backlog: &str, tables: &[&str]) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let replica = measure::measure(&self.servers, || {
            self.replicate().map(|()| measure::Sample::default())
        })?;
        let ours = measure::measure(&self.servers, || {
            measure::run_client(self.pair.catch_up(), scratch.path())
        })?;
        let stolen =
            replica.stolen_share.unwrap_or(0.0).max(ours.stolen_share.unwrap_or(0.0)) * 100.0;
        let (theirs, own, memory) =
            (replica.wall_seconds, ours.wall_seconds, ours.peak_memory_mb.unwrap_or(f64::NAN));
        println!(
            "| {backlog} | {theirs:.2} | {own:.2} | {:.1} | {memory:.0} | {stolen:.0}% |",
            theirs / own
        );
        self.compare(tables)
    }

    fn compare(&self, tables: &[&str]) -> Result<()> {
        for table in tables {
            let sum = |database| checksum(database, &[(*table).to_owned()], "TRUE");
            ensure!(sum(self.source)? == sum(self.target)?, "{table} differs from its source");
        }
        Ok(())
    }

    /// Runs the replica until it has caught up. It writes to a database with the source's name.
    fn replicate(&self) -> Result<()> {
        let (end, mut target) = (
            self.servers[0].connect()?.rows("SHOW BINARY LOG STATUS")?.concat(),
            self.servers[1].connect()?,
        );
        target.run("START REPLICA")?;
        let waited =
            target.value(&format!("SELECT SOURCE_POS_WAIT('{}', {}, 3600)", end[0], end[1]))?;
        waited.parse::<u64>().context("the replica has stopped")?;
        target.run("STOP REPLICA")
    }

    /// Runs transactions of one update and two inserts each, and returns how many have run.
    fn small_transactions(&self, count: u64, is_stopped: &AtomicBool) -> Result<u64> {
        let next = AtomicU64::new(0);
        let write = || {
            let mut client = self.source.connect()?;
            while !is_stopped.load(Ordering::Relaxed)
                && let number = next.fetch_add(1, Ordering::Relaxed)
                && number < count
            {
                let account = number * 7919 % ACCOUNTS;
                let entry = |amount| {
                    format!(
                        "INSERT INTO entry (account, amount, note) VALUES ({account}, {amount}, 'transfer number {number}')"
                    )
                };
                client.run(&format!(
                    "BEGIN; UPDATE account SET balance = balance + 1 WHERE id = {account}; {}; {}; COMMIT",
                    entry(2),
                    entry(-1)
                ))?;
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

    fn sysbench(&self, verb: &str, transactions: u64) -> Command {
        let Address { port, user, password, .. } = &self.source.address;
        let mut command = Command::new("sysbench");
        command.args([
            "oltp_write_only",
            "--mysql-host=127.0.0.1",
            "--table-size=100000",
            "--time=0",
        ]);
        command.args([
            format!("--mysql-port={port}"),
            format!("--mysql-user={user}"),
            format!("--mysql-password={password}"),
        ]);
        command
            .args([
                format!("--mysql-db={}", self.source.name),
                format!("--events={transactions}"),
                format!("--threads={CLIENTS}"),
            ])
            .arg(verb);
        command
    }

    /// The time from a row's commit until the target shows it, while the clients write all they can.
    fn lag(&self) -> Result<()> {
        let (is_stopped, began, mut lags) = (AtomicBool::new(false), Instant::now(), Vec::new());
        let (mut source, mut target) = (self.source.connect()?, self.target.connect()?);
        let mut probe = || {
            while began.elapsed().as_secs() < LAG_SECONDS {
                source.run(&format!("INSERT INTO probe VALUES ({})", lags.len()))?;
                let committed = Instant::now();
                while target
                    .value(&format!("SELECT COUNT(*) FROM probe WHERE id = {}", lags.len()))?
                    == "0"
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                lags.push(committed.elapsed());
            }
            Ok::<_, anyhow::Error>(())
        };
        let transactions = std::thread::scope(|scope| {
            let writing = scope.spawn(|| self.small_transactions(u64::MAX, &is_stopped));
            let probed = probe();
            is_stopped.store(true, Ordering::Relaxed);
            probed.and(writing.join().ok().context("the clients have panicked")?)
        })?;
        lags.sort();
        let (rate, lag) = (transactions / LAG_SECONDS, lags[lags.len() * 99 / 100].as_millis());
        println!(
            "\nLag at {rate} small transactions a second, 99th percentile of {} probes: {lag} ms.",
            lags.len()
        );
        Ok(())
    }
}
