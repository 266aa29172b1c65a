//! `cargo xtask soak --follow`: follows random writes and DDL through kills, cuts and crashes, then
//! cuts over and compares the two sides as the servers send them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use datax_testdb::{Application, Database, Direction, Fault, Flavour, Proxy, Server};
use fastrand::Rng;

use super::commands::{Follower, LOGGING, PATIENCE, Pair, succeed};
use super::workload;

const SESSIONS: u64 = 3;
const FAULTS_PER_ROUND: usize = 25;
/// A fault that has met no traffic within this time does not count.
const FAULT_WINDOW: Duration = Duration::from_millis(300);
/// A repair would hide a fault of the replay, so only these reasons for one are accepted.
const EXPECTED_CAUSES: [&str; 3] =
    ["has run DDL on it", "its definition has changed", "many of its rows have changed"];

type Counts = BTreeMap<&'static str, usize>;

pub fn run(binary: &Path, flavour: Flavour, seed: u64, faults: usize) -> Result<()> {
    // The source must keep what it has sent. The target may forget, as it forgets the position too.
    let durable = [&LOGGING[..], &["--sync-binlog=1"]].concat();
    let mut servers = [
        Server::local(flavour, &durable)?,
        Server::local(flavour, &["--skip-log-bin", "--innodb-flush-log-at-trx-commit=0"])?,
    ];
    let (mut rng, mut landed, transactions) =
        (Rng::with_seed(seed), Counts::new(), AtomicU64::new(0));
    for round in 1.. {
        let left = faults.saturating_sub(landed.values().sum());
        if left == 0 {
            break;
        }
        let log = tempfile::NamedTempFile::new()?;
        let outcome = follow(
            binary,
            &mut servers,
            left.min(FAULTS_PER_ROUND),
            (&mut rng, &mut landed, &transactions),
            log.as_file(),
        );
        let text = std::fs::read_to_string(&log)?;
        let repairs = text.lines().filter(|line| line.contains("will be compared and repaired"));
        let unexpected = repairs
            .filter(|line| !EXPECTED_CAUSES.iter().any(|cause| line.contains(cause)))
            .count();
        let outcome = outcome.and_then(|()| {
            if unexpected > 0 { bail!("the replay has needed a repair") } else { Ok(()) }
        });
        outcome.with_context(|| format!("round {round} of seed {seed}:\n{text}"))?;
        println!("round {round} is exact; {} faults so far", landed.values().sum::<usize>());
    }
    println!("\n{} transactions arrived exactly through these faults:", transactions.into_inner());
    landed.iter().for_each(|(name, count)| println!("{count:>5}  {name}"));
    Ok(())
}

fn follow(
    binary: &Path,
    servers: &mut [Server; 2],
    faults: usize,
    (rng, landed, transactions): (&mut Rng, &mut Counts, &AtomicU64),
    log: &std::fs::File,
) -> Result<()> {
    let (source, target) = (servers[0].database()?, servers[1].database()?);
    source.run(workload::SCHEMA)?;
    source.run(Application::BANK)?;
    let application = Application::banking(&source);
    let proxies = [
        Proxy::start(&source.address, Duration::ZERO)?,
        Proxy::start(&target.address, Duration::ZERO)?,
    ];
    let pair = Pair {
        binary,
        urls: [source.url_at(&proxies[0].address), target.url_at(&proxies[1].address)],
    };
    let is_stopped = AtomicBool::new(false);
    let follower = std::thread::scope(|scope| {
        for seed in (0..SESSIONS).map(|_| rng.u64(..)) {
            let (source, is_stopped) = (&source, &is_stopped);
            scope.spawn(move || workload::write(source, seed, is_stopped, transactions));
        }
        let mut inflict = || {
            let (mut follower, mut count) = (pair.follow(log)?, 0);
            while count < faults {
                std::thread::sleep(Duration::from_millis(rng.u64(..600)));
                let name = match rng.u32(..50) {
                    side @ 0..2 => {
                        servers[side as usize].crash(Duration::ZERO)?;
                        Some(["crash of the source", "crash of the target"][side as usize])
                    }
                    2..14 => {
                        drop(follower);
                        follower = pair.follow(log)?;
                        Some("kill -9 of the follower")
                    }
                    _ => cut(&proxies, rng),
                };
                count += name.inspect(|name| *landed.entry(name).or_default() += 1).iter().count();
                pair.restart_if_ended(&mut follower, log)?;
            }
            verify_bank(&pair, &mut follower, log)?;
            Ok::<_, anyhow::Error>(follower)
        };
        let follower = inflict();
        is_stopped.store(true, Ordering::Relaxed);
        follower
    });
    let mut follower = follower?;
    application.stop().context("the application has had an error")?;
    std::thread::sleep(FAULT_WINDOW);
    pair.restart_if_ended(&mut follower, log)?;
    pair.await_no_lag()?;
    succeed(pair.command("cutover", &[]))?;
    ensure!(follower.0.wait()?.success(), "the follower has not ended well");
    ensure!(contents(&source)? == contents(&target)?, "the target differs after the cutover");
    Ok(())
}

/// `verify` may fail, as the writes include DDL, but it must find the application's tables equal.
/// A follower that has just been killed or is still copying gives it no position, so it is repeated.
fn verify_bank(pair: &Pair<'_>, follower: &mut Follower, log: &std::fs::File) -> Result<()> {
    let began = Instant::now();
    loop {
        let verified = pair.command("verify", &[]).output()?;
        let findings = String::from_utf8_lossy(&verified.stdout);
        if findings.contains("compared as of") {
            let differs = |table| findings.contains(&format!("{table} differs"));
            ensure!(!differs("checking") && !differs("savings"), "{findings}");
            return Ok(());
        }
        let errors = String::from_utf8_lossy(&verified.stderr);
        ensure!(began.elapsed() < PATIENCE, "verify finds no position:\n{findings}{errors}");
        pair.restart_if_ended(follower, log)?;
        std::thread::sleep(FAULT_WINDOW);
    }
}

/// Arms a random fault in a proxy, and returns its name if it has met any traffic.
fn cut(proxies: &[Proxy; 2], rng: &mut Rng) -> Option<&'static str> {
    let (name, side, fault, direction) = rng.choice([
        ("cut of the source", 0, Fault::Cut, Direction::ToClient),
        ("cut of the target", 1, Fault::Cut, Direction::ToServer),
        ("lost commit", 1, Fault::LoseCommit, Direction::ToServer),
        ("lost reply to a commit", 1, Fault::LoseCommitReply, Direction::ToServer),
    ])?;
    proxies[side].inject(fault, direction, rng.u64(..3000));
    let began = Instant::now();
    while proxies[side].is_armed() && began.elapsed() < FAULT_WINDOW {
        std::thread::sleep(Duration::from_millis(10));
    }
    (!proxies[side].disarm()).then_some(name)
}

fn contents(database: &Database) -> Result<BTreeMap<String, Vec<Vec<String>>>> {
    let mut client = database.connect()?;
    let tables = client
        .rows("SHOW TABLES")?
        .concat()
        .into_iter()
        .filter(|table| !table.starts_with("_datax_rs_"));
    let rows = |table: String| {
        let mut rows = client.rows(&format!("SELECT * FROM {table}"))?;
        rows.sort();
        Ok((table, rows))
    };
    tables.map(rows).collect()
}
