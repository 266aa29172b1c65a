//! `cargo xtask bench --follow`: a follower beside MySQL's own replication. Both apply the same
//! backlog in turn to one target: with stock settings, and with those that do not wait for the disk.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use datax_testdb::{Address, Database, Flavour, Server, Wanted};

use super::backlogs::{self, CLIENTS, KEYLESS_DELETES};
use super::commands::{Pair, succeed};
use crate::bench::{checksum, measure};
use crate::workspace;

const LAG_SECONDS: u64 = 10;
const TARGETS: [(&str, &str); 2] = [
    ("stock", "SET GLOBAL sync_binlog = 1, GLOBAL innodb_flush_log_at_trx_commit = 1"),
    ("relaxed", "SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 2"),
];

struct Bench<'a> {
    servers: [&'a Server; 2],
    source: &'a Database,
    target: &'a Database,
    pair: Pair<'a>,
}

/// `rows` orders are cut over. The backlogs have a quarter as many rows, or a hundredth as many transactions.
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
        pair: Pair { binary, urls: [from.url(), to.url()], is_reverse: false, rules: &[] },
    };
    let (transactions, has_sysbench) = (rows / 100, which::which("sysbench").is_ok());
    let seed = |count: u64| {
        Ok::<_, anyhow::Error>(format!(
            "SET @rows = {count}; {}",
            workspace::read("seed/orders.sql")?
        ))
    };
    from.run(&format!("{}; {}", backlogs::schema(transactions), seed(5)?))?;
    if has_sysbench {
        succeed(bench.sysbench("prepare", transactions))?;
    }
    succeed(bench.pair.catch_up())?;
    bench.replicate()?;

    println!(
        "| Backlog | Target | Replica s | datax-rs s | Times as fast | Peak MB | Stolen CPU |\n|---|---|---|---|---|---|---|"
    );
    let many = |count, sql: &(dyn Fn(u64) -> String + Sync)| {
        backlogs::write(&from, count, &AtomicBool::new(false), sql).map(drop)
    };
    bench.race(&format!("{transactions} single-row updates"), &["account"], |_| {
        many(transactions, &backlogs::update)
    })?;
    bench.race(&format!("{transactions} small transactions"), &["account", "entry"], |_| {
        many(transactions, &backlogs::transfer)
    })?;
    if has_sysbench {
        let name = format!("{transactions} of oltp_write_only");
        bench.race(&name, &["sbtest1"], |_| {
            succeed(bench.sysbench("run", transactions)).map(drop)
        })?;
    }
    let deletes = transactions / 2;
    bench.race(
        &format!("{deletes} cascading deletes between updates"),
        &["account", "parent", "child"],
        |turn| many(deletes, &|number| backlogs::update_and_cascade(turn * deletes + number)),
    )?;
    bench.race(
        &format!("{KEYLESS_DELETES} deletes of 300 rows from a keyless table of 100000"),
        &["keyless"],
        |_| {
            bench.prepare(backlogs::FILL_KEYLESS)?;
            (0..KEYLESS_DELETES).try_for_each(|number| from.run(&backlogs::keyless_delete(number)))
        },
    )?;
    // The spare rows are seeded outside the log, so that only the one transaction is in it.
    let (spare, quarter) = (source.database()?, rows / 4);
    spare.run(&format!("SET sql_log_bin = 0; {}", seed(rows)?))?;
    let insert = |after: u64, last: u64| {
        format!(
            "INSERT INTO orders SELECT * FROM {}.orders WHERE id > {after} AND id <= {last}",
            spare.name
        )
    };
    bench.race(&format!("One insert of {quarter} rows"), &["orders"], |turn| {
        from.run(&insert(5 + turn * quarter, 5 + (turn + 1) * quarter))
    })?;
    for (name, compression) in [("", "OFF"), (", compressed", "ON")] {
        bench.race(&format!("One update of {quarter} rows{name}"), &["orders"], |_| {
            from.run(&format!(
                "SET binlog_transaction_compression = {compression}; UPDATE orders SET amount = amount * 1.01 + 1, status = (status + 1) % 7 WHERE id <= {quarter}"
            ))
        })?;
    }
    bench.race(&format!("An instant ALTER on {} rows", 2 * quarter), &["orders"], |turn| {
        from.run(
            [
                "ALTER TABLE orders RENAME COLUMN note TO remark",
                "ALTER TABLE orders RENAME COLUMN remark TO note",
            ][turn as usize],
        )
    })?;
    from.run(&insert(5 + 2 * quarter, rows))?;
    succeed(bench.pair.catch_up())?;
    target.connect()?.run(TARGETS[0].1)?;

    let _follower = bench.pair.follow(&tempfile::tempfile()?)?;
    bench.pair.await_no_lag()?;
    bench.lag()?;
    succeed(bench.pair.command("verify", &[]))?;
    many(1000, &backlogs::transfer)?;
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
    /// `make` writes the backlog, and is told which turn it is.
    fn race(&self, backlog: &str, tables: &[&str], make: impl Fn(u64) -> Result<()>) -> Result<()> {
        for (turn, (target, settings)) in (0..).zip(TARGETS) {
            make(turn)?;
            self.target.run(settings)?;
            self.time(&format!("{backlog} | {target}"))?;
            self.compare(tables)?;
        }
        Ok(())
    }

    /// Brings a change to both copies that is not to be timed.
    fn prepare(&self, change: &str) -> Result<()> {
        self.source.run(change)?;
        succeed(self.pair.catch_up())?;
        self.replicate()
    }

    fn time(&self, backlog: &str) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let replica = measure::measure(self.servers, || {
            self.replicate().map(|()| measure::Sample::default())
        })?;
        let ours = measure::measure(self.servers, || {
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
        Ok(())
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
            let writing = scope
                .spawn(|| backlogs::write(self.source, u64::MAX, &is_stopped, backlogs::transfer));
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
