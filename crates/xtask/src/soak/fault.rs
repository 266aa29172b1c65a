//! The faults of a soak.

use std::time::{Duration, Instant};

use anyhow::Result;
use datax_testdb::{Direction, Fault as Wire};

use super::copy::Copy;
use super::copy::Servers;

/// How long a proxy waits for the bytes that set a fault off.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Fault {
    kind: Kind,
    bytes: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    Reader(Wire),
    Writer(Wire),
    Kill,
    CrashSource,
    CrashTarget,
}

const KINDS: [(Kind, usize); 9] = [
    (Kind::Reader(Wire::Cut), 3),
    (Kind::Writer(Wire::Cut), 3),
    (Kind::Writer(Wire::Strand), 2),
    (Kind::Writer(Wire::Outage(Duration::from_millis(500))), 1),
    (Kind::Writer(Wire::LoseCommit), 2),
    (Kind::Writer(Wire::LoseCommitReply), 2),
    (Kind::Kill, 4),
    (Kind::CrashSource, 1),
    (Kind::CrashTarget, 2),
];

impl Fault {
    pub fn draw(rng: &mut fastrand::Rng) -> Self {
        let urn: Vec<_> =
            KINDS.iter().flat_map(|&(kind, weight)| std::iter::repeat_n(kind, weight)).collect();
        Self { kind: urn[rng.usize(..urn.len())], bytes: rng.u64(..600_000) }
    }

    pub fn name(&self) -> String {
        match self.kind {
            Kind::Reader(wire) => format!("reader's connection: {wire:?}"),
            Kind::Writer(wire) => format!("writer's connection: {wire:?}"),
            Kind::Kill => "kill -9 of the job".to_owned(),
            Kind::CrashSource => "kill -9 and restart of the source".to_owned(),
            Kind::CrashTarget => "kill -9 and restart of the target".to_owned(),
        }
    }

    /// Says whether the fault has hit the job.
    pub fn inflict(&self, copy: &mut Copy, servers: &mut Servers) -> Result<bool> {
        // Kills and crashes also wait for their bytes, by a fault that does nothing.
        let (reads, wire) = match self.kind {
            Kind::Reader(wire) => (true, wire),
            Kind::Writer(wire) => (false, wire),
            _ => (false, Wire::Stall(Duration::ZERO)),
        };
        let direction = if reads { Direction::ToClient } else { Direction::ToServer };
        copy.proxy(reads).inject(wire, direction, self.bytes);
        let armed = Instant::now();
        while !copy.proxy(reads).has_injected()
            && armed.elapsed() < TIMEOUT
            && copy.keep_running()?
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        if copy.proxy(reads).disarm() {
            return Ok(false);
        }
        match self.kind {
            Kind::Reader(_) | Kind::Writer(_) => Ok(true),
            Kind::Kill => copy.while_unfinished(Copy::kill),
            Kind::CrashSource => copy.while_unfinished(|_| servers.source.crash(Duration::ZERO)),
            Kind::CrashTarget => copy.while_unfinished(|_| servers.target.crash(Duration::ZERO)),
        }
    }
}
