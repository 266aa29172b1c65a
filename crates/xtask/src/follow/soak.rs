//! `cargo xtask soak --follow`: follows random writes and DDL through kills, cuts, crashes and a
//! failover, cuts over, follows back and cuts over again. A receipt must mean that both sides are equal.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use datax_testdb::{Application, Database, Direction, Fault, Flavour, Proxy, Server};
use fastrand::Rng;

use super::commands::{Follower, PATIENCE, Pair, succeed};
use super::workload;

mod server;

const SESSIONS: u64 = 3;
const FAULTS_PER_ROUND: usize = 40;
/// A fault that has met no traffic within this time does not count.
const FAULT_WINDOW: Duration = Duration::from_millis(300);
/// A repair would hide a fault of the replay, so only these reasons for one are accepted.
const EXPECTED_CAUSES: [&str; 5] =
    ["cut short", "awaits repair", "makes up values", "run DDL on it.", "the source has crashed"];
/// Writes to the target that a cutover must find. The first table has logged changes, and the second none.
const STRAYS: [&str; 3] = [
    "INSERT INTO checking VALUES (9, 9)",
    "UPDATE still SET n = n + 1 WHERE id = 1",
    "SET sql_log_bin = 0; DELETE FROM still WHERE id = 2",
];

struct Soak<'a> {
    binary: &'a Path,
    /// The primary, its replica, and the target of the first copy.
    servers: [Server; 3],
    rng: Rng,
    landed: BTreeMap<&'static str, usize>,
    tally: workload::Tally,
}

/// One direction of following.
struct Leg<'a> {
    pair: Pair<'a>,
    /// The proxies in front of the source and the target.
    proxies: [Proxy; 2],
    follower: Follower,
    log: &'a File,
}

pub fn run(binary: &Path, flavour: Flavour, seed: u64, faults: usize) -> Result<()> {
    // A source must keep what it has sent. The target may forget, as it forgets the position too.
    let options = |id| {
        [&Server::REPLICATING[..], &["--sync-binlog=1", "--log-bin-trust-function-creators", id]]
            .concat()
    };
    let primary = Server::local(flavour, &options("--server-id=1"))?;
    let replica = primary.replica(flavour, &options("--server-id=2"))?;
    let target = Server::local(
        flavour,
        &[options("--server-id=3"), vec!["--innodb-flush-log-at-trx-commit=0"]].concat(),
    )?;
    let (landed, tally) = Default::default();
    let mut soak = Soak {
        binary,
        servers: [primary, replica, target],
        rng: Rng::with_seed(seed),
        landed,
        tally,
    };
    for round in 1.. {
        let left = faults.saturating_sub(soak.landed.values().sum());
        if left == 0 {
            break;
        }
        let log = tempfile::NamedTempFile::new()?;
        let outcome = soak.round(left.min(FAULTS_PER_ROUND).div_ceil(4), log.as_file());
        let text = std::fs::read_to_string(&log)?;
        let has_orphans = std::mem::take(soak.tally.has_orphans.get_mut());
        let mut repairs =
            text.lines().filter(|line| line.contains("will be compared and repaired"));
        let outcome = outcome.and_then(|()| {
            match repairs.find(|line| !EXPECTED_CAUSES.iter().any(|cause| line.contains(cause))) {
                Some(line) if has_orphans => bail!("the source has left out a cascade: {line}"),
                Some(line) => bail!("the replay has needed a repair: {line}"),
                None => Ok(()),
            }
        });
        outcome.with_context(|| format!("round {round} of seed {seed}:\n{text}"))?;
        println!("round {round} is exact; {} faults so far", soak.landed.values().sum::<usize>());
    }
    let log = tempfile::NamedTempFile::new()?;
    let outcome = soak.server_round(faults.div_ceil(4), log.as_file());
    outcome.with_context(|| {
        format!(
            "the whole server, with seed {seed}:\n{}",
            std::fs::read_to_string(&log).unwrap_or_default()
        )
    })?;
    println!(
        "\n{} transactions arrived exactly through these faults:",
        soak.tally.transactions.into_inner()
    );
    soak.landed.iter().for_each(|(name, count)| println!("{count:>5}  {name}"));
    Ok(())
}

impl Soak<'_> {
    /// Has four spells of writes, each with that many `faults`.
    fn round(&mut self, faults: usize, log: &File) -> Result<()> {
        let (mut old, new) = (self.servers[0].database()?, self.servers[2].database()?);
        old.run(workload::SCHEMA)?;
        old.run(Application::BANK)?;
        let mut leg = Leg::start(self.binary, [&old, &new], false, log)?;
        self.disturb(&mut leg, &old, faults)?;
        leg.settle()?;
        self.disturb(&mut leg, &old, faults)?;
        self.fail_over(&mut leg, &mut old)?;
        self.disturb(&mut leg, &old, faults)?;
        self.cut_over(leg, [&old, &new])?;
        let mut leg = Leg::start(self.binary, [&new, &old], true, log)?;
        self.disturb(&mut leg, &new, faults)?;
        self.cut_over(leg, [&new, &old])
    }

    /// Writes to the `source` until that many `faults` have landed.
    fn disturb(&mut self, leg: &mut Leg<'_>, source: &Database, faults: usize) -> Result<()> {
        let (application, is_stopped) = (Application::banking(source), AtomicBool::new(false));
        let Self { servers: [primary, _, new], rng, landed, tally, .. } = self;
        std::thread::scope(|scope| {
            for seed in (0..SESSIONS).map(|_| rng.u64(..)) {
                let (is_stopped, tally) = (&is_stopped, &*tally);
                scope.spawn(move || {
                    workload::write(source, &workload::DATABASE, seed, is_stopped, tally)
                });
            }
            let mut inflict = || {
                let mut count = 0;
                while count < faults {
                    std::thread::sleep(Duration::from_millis(rng.u64(..600)));
                    let name = match (rng.u32(..50), leg.pair.is_reverse) {
                        (0, false) => {
                            primary.crash(Duration::ZERO).map(|()| Some("crash of the source"))?
                        }
                        (1, false) => {
                            new.crash(Duration::ZERO).map(|()| Some("crash of the target"))?
                        }
                        (1, true) => {
                            primary.crash(Duration::ZERO).map(|()| Some("crash of the target"))?
                        }
                        (2..14, _) => leg.kill().map(|()| Some("kill -9 of the follower"))?,
                        _ => cut(&leg.proxies, rng),
                    };
                    count +=
                        name.inspect(|name| *landed.entry(name).or_default() += 1).iter().count();
                    leg.pair.restart_if_ended(&mut leg.follower, leg.log)?;
                }
                if rng.u32(..4) == 0 {
                    verify_bank(&leg.pair, &mut leg.follower, leg.log)
                } else {
                    Ok(())
                }
            };
            let outcome = inflict();
            is_stopped.store(true, Ordering::Relaxed);
            outcome
        })?;
        application.stop().map(drop).context("the application has had an error")
    }

    /// The replica takes the primary's address, and half of the time the follower is not told.
    fn fail_over(&mut self, leg: &mut Leg<'_>, source: &mut Database) -> Result<()> {
        self.servers[1].await_primary(&self.servers[0])?;
        self.servers[1].promote()?;
        self.servers.swap(0, 1);
        self.servers[1].replicate(&self.servers[0])?;
        let on_primary = contents(source)?;
        source.address = self.servers[0].address.clone();
        ensure!(contents(source)? == on_primary, "the source's own replica differs from it");
        leg.proxies[0].redirect(&source.address);
        *self.landed.entry("failover").or_default() += 1;
        if self.rng.bool() { leg.kill() } else { Ok(()) }
    }

    fn cut_over(&mut self, mut leg: Leg<'_>, [source, target]: [&Database; 2]) -> Result<()> {
        leg.settle()?;
        succeed(leg.pair.command("verify", &[]))?;
        source.run("UPDATE checking SET balance = balance + 1 WHERE id = 0")?;
        // The replica of the old server would never get a write that is not logged.
        let strays = &STRAYS[..STRAYS.len() - usize::from(leg.pair.is_reverse)];
        let stray = self.rng.choice(strays).filter(|_| self.rng.bool());
        if let Some(stray) = stray {
            target.run(stray)?;
            *self.landed.entry("stray write").or_default() += 1;
            let output = leg.pair.command("cutover", &[]).output()?;
            let errors = String::from_utf8_lossy(&output.stderr);
            ensure!(
                errors.contains("the target differs"),
                "a cutover after {stray} gives {output:?}"
            );
            succeed(leg.pair.command("verify", &["--repair"]))?;
        }
        succeed(leg.pair.command("cutover", &[]))?;
        ensure!(contents(source)? == contents(target)?, "the target differs after the cutover");
        ensure!(leg.follower.0.wait()?.success(), "the follower has not ended well");
        Ok(())
    }
}

impl<'a> Leg<'a> {
    fn start(
        binary: &'a Path,
        sides: [&Database; 2],
        is_reverse: bool,
        log: &'a File,
    ) -> Result<Self> {
        let proxy = |side: &Database| Proxy::start(&side.address, Duration::ZERO);
        let proxies = [proxy(sides[0])?, proxy(sides[1])?];
        let urls = [0, 1].map(|at| sides[at].url_at(&proxies[at].address));
        let pair = Pair { binary, urls, is_reverse, rules: &[] };
        Ok(Self { follower: pair.follow(log)?, pair, proxies, log })
    }

    fn kill(&mut self) -> Result<()> {
        let _ = (self.follower.0.kill(), self.follower.0.wait());
        self.pair.restart_if_ended(&mut self.follower, self.log)
    }

    fn settle(&mut self) -> Result<()> {
        std::thread::sleep(FAULT_WINDOW);
        self.pair.restart_if_ended(&mut self.follower, self.log)?;
        self.pair.await_no_lag()
    }
}

/// `verify` may fail, as the writes include DDL, but it must find the application's tables equal.
/// A follower that has just been killed or is still copying gives it no position, so it is repeated.
fn verify_bank(pair: &Pair<'_>, follower: &mut Follower, log: &File) -> Result<()> {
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
