//! A loopback proxy in front of a server. It counts, delays, throttles, and injects faults.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::address::Address;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// What happens, once, to the connection that carries the chosen byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Both ends see the connection close.
    Cut,
    /// Nothing more passes, and neither end is told.
    Silence,
    /// Only the client is cut off, so the server keeps its locks. Goes with `ToServer`.
    Strand,
    /// The connection is cut, and new ones are refused for this long.
    Outage(Duration),
    /// Nothing passes for this long.
    Stall(Duration),
    /// The connection is cut before the first COMMIT after the chosen byte. Goes with `ToServer`.
    LoseCommit,
    /// The server gets the COMMIT that `LoseCommit` would cut, and only the reply is lost.
    LoseCommitReply,
    /// `Silence` from the first COMMIT after the chosen byte, so the server keeps all of the
    /// transaction's locks.
    HoldCommit,
}

/// The end of a COMMIT's COM_QUERY packet, with or without query attributes.
const COMMIT: &[u8] = b"COMMIT";

const MAX_BURST: Duration = Duration::from_millis(2);

/// Holds one statement back, so that a test can act at that very point.
#[derive(PartialEq, Eq)]
enum Gate {
    Open,
    Awaiting(&'static str),
    Holding,
}

pub struct Proxy {
    pub address: Address,
    state: Arc<Mutex<State>>,
}

struct State {
    server: Address,
    refuses_until: Instant,
    bytes: [u64; 2],
    /// Bytes a second in each direction, which all connections share.
    rate: Option<f64>,
    /// When each direction will have sent the bytes that it has taken.
    free_at: [Instant; 2],
    connections: usize,
    armed: Option<(Direction, u64, Fault)>,
    has_injected: bool,
    gate: Gate,
    /// The text of the next statement to refuse, and the error's code.
    refusal: Option<(&'static str, u16)>,
    stopped: bool,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    /// `delay` is added to each round trip.
    pub fn start(server: &Address, delay: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = Address {
            host: "127.0.0.1".to_owned(),
            port: listener.local_addr()?.port(),
            ..server.clone()
        };
        let state = Arc::new(Mutex::new(State {
            server: server.clone(),
            refuses_until: Instant::now(),
            bytes: [0; 2],
            rate: None,
            free_at: [Instant::now(); 2],
            connections: 0,
            armed: None,
            has_injected: false,
            gate: Gate::Open,
            refusal: None,
            stopped: false,
        }));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !lock(&shared).stopped) {
                let state = Arc::clone(&shared);
                if lock(&state).refuses_until <= Instant::now() {
                    thread::spawn(move || relay(&client, delay, &state));
                }
            }
        });
        Ok(Self { address, state })
    }

    pub fn limit_bandwidth(&self, megabits_a_second: u64) {
        lock(&self.state).rate = Some(megabits_a_second as f64 * 1e6 / 8.0);
    }

    /// Injects `fault` once `bytes` more have passed in `direction`, over all connections.
    pub fn inject(&self, fault: Fault, direction: Direction, bytes: u64) {
        let mut state = lock(&self.state);
        state.armed = Some((direction, state.bytes[direction as usize] + bytes, fault));
        state.has_injected = false;
    }

    /// Whether the fault that was armed last has happened.
    pub fn has_injected(&self) -> bool {
        lock(&self.state).has_injected
    }

    /// Whether a fault is still to come.
    pub fn is_armed(&self) -> bool {
        lock(&self.state).armed.is_some()
    }

    /// Cancels the armed fault, and says whether it was still to come.
    pub fn disarm(&self) -> bool {
        lock(&self.state).armed.take().is_some()
    }

    /// Holds the next statement that has this text until `release`. Works only without TLS.
    pub fn hold(&self, text: &'static str) {
        lock(&self.state).gate = Gate::Awaiting(text);
    }

    /// Answers the next statement that has this text with an error, as a cluster or a proxy would.
    /// The server never gets the statement. The connection must not use TLS.
    pub fn refuse(&self, text: &'static str, code: u16) {
        let mut state = lock(&self.state);
        (state.refusal, state.has_injected) = (Some((text, code)), false);
    }

    pub fn is_holding(&self) -> bool {
        lock(&self.state).gate == Gate::Holding
    }

    pub fn release(&self) {
        lock(&self.state).gate = Gate::Open;
    }

    /// Leads new connections to another server, as a failover would.
    pub fn redirect(&self, server: &Address) {
        lock(&self.state).server = server.clone();
    }

    pub fn bytes(&self, direction: Direction) -> u64 {
        lock(&self.state).bytes[direction as usize]
    }

    /// How many connections the proxy has made to the server.
    pub fn connections(&self) -> usize {
        lock(&self.state).connections
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        lock(&self.state).stopped = true;
        self.release();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.address.port));
    }
}

fn relay(client: &TcpStream, delay: Duration, state: &Mutex<State>) -> io::Result<()> {
    let server = lock(state).server.clone();
    let server = &TcpStream::connect((server.host.as_str(), server.port))?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    lock(state).connections += 1;
    thread::scope(|scope| {
        scope.spawn(|| pump(server, client, Direction::ToClient, delay, state));
        pump(client, server, Direction::ToServer, Duration::ZERO, state);
    });
    Ok(())
}

fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    direction: Direction,
    delay: Duration,
    state: &Mutex<State>,
) {
    let is_stranded = thread::scope(|scope| {
        // Bytes in flight wait side by side, as on a long wire, so delay does not cap throughput.
        let (wire, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
        scope.spawn(move || {
            for (due, bytes) in arrivals {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                if to.write_all(&bytes).is_err() {
                    break;
                }
            }
        });
        let (mut buffer, mut silent) = (vec![0; 64 << 10], false);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let chunk = &buffer[..length];
            pass_gate(state, chunk);
            if direction == Direction::ToServer
                && let Some(packet) = lock(state).refusal_of(chunk)
            {
                let _ = from.write_all(&packet);
                continue;
            }
            let (passing, fault) =
                if silent { (0, None) } else { lock(state).pass(direction, chunk) };
            match fault {
                Some(Fault::Stall(time)) => thread::sleep(time),
                Some(Fault::LoseCommitReply) => _ = from.shutdown(Shutdown::Both),
                _ => {}
            }
            let sending = lock(state).time_to_send(direction, passing);
            thread::sleep(sending);
            let passed = if delay.is_zero() {
                to.write_all(&chunk[..passing]).is_ok()
            } else {
                wire.send((Instant::now() + delay, chunk[..passing].to_vec())).is_ok()
            };
            match fault {
                Some(Fault::Silence | Fault::HoldCommit) => silent = true,
                Some(Fault::Strand | Fault::LoseCommitReply) => return true,
                Some(Fault::Cut | Fault::Outage(_) | Fault::LoseCommit) => break,
                _ if !passed => break,
                _ => {}
            }
        }
        false
    });
    let _ = from.shutdown(Shutdown::Both);
    if !is_stranded {
        let _ = to.shutdown(Shutdown::Both);
    }
}

fn pass_gate(state: &Mutex<State>, chunk: &[u8]) {
    let mut seen = lock(state);
    if let Gate::Awaiting(text) = seen.gate
        && holds(chunk, text)
    {
        seen.gate = Gate::Holding;
        drop(seen);
        while lock(state).gate == Gate::Holding {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn holds(chunk: &[u8], text: &str) -> bool {
    chunk.windows(text.len()).any(|part| part == text.as_bytes())
}

impl State {
    fn time_to_send(&mut self, direction: Direction, bytes: usize) -> Duration {
        let Some(rate) = self.rate else { return Duration::ZERO };
        let (free_at, now) = (&mut self.free_at[direction as usize], Instant::now());
        // A thread that wakes late must not cost the link its capacity.
        *free_at = (*free_at).max(now - MAX_BURST) + Duration::from_secs_f64(bytes as f64 / rate);
        free_at.saturating_duration_since(now)
    }

    /// The error packet, if the chunk is the statement to refuse.
    fn refusal_of(&mut self, chunk: &[u8]) -> Option<Vec<u8>> {
        let (_, code) = self.refusal.take_if(|(text, _)| holds(chunk, text))?;
        self.has_injected = true;
        let payload =
            [&[0xFF][..], &code.to_le_bytes(), b"#HY000refused by the test's proxy"].concat();
        Some([&[payload.len() as u8, 0, 0, 1][..], &payload].concat())
    }

    /// How many bytes of the chunk pass, and the fault that comes with them.
    fn pass(&mut self, direction: Direction, chunk: &[u8]) -> (usize, Option<Fault>) {
        let before = self.bytes[direction as usize];
        let due = self.armed.take_if(|(way, at, fault)| {
            let awaits_commit =
                matches!(fault, Fault::LoseCommit | Fault::LoseCommitReply | Fault::HoldCommit);
            *way == direction
                && *at < before + chunk.len() as u64
                && (!awaits_commit || chunk.ends_with(COMMIT))
        });
        self.has_injected |= due.is_some();
        let length = match due {
            None | Some((.., Fault::Stall(_) | Fault::LoseCommitReply)) => chunk.len(),
            Some((.., Fault::LoseCommit | Fault::HoldCommit)) => 0,
            Some((_, at, _)) => at.saturating_sub(before) as usize,
        };
        if let Some((.., Fault::Outage(time))) = due {
            self.refuses_until = Instant::now() + time;
        }
        self.bytes[direction as usize] += length as u64;
        (length, due.map(|(.., fault)| fault))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_counts_as_injected_only_once_it_has_happened() {
        let address = Address {
            host: "127.0.0.1".to_owned(),
            port: 0,
            user: String::new(),
            password: String::new(),
        };
        let proxy = Proxy::start(&address, Duration::ZERO).unwrap();
        assert!(!proxy.has_injected());
        proxy.inject(Fault::Cut, Direction::ToServer, 1);
        assert!(proxy.disarm() && !proxy.has_injected());
        proxy.inject(Fault::Cut, Direction::ToServer, 1);
        lock(&proxy.state).pass(Direction::ToServer, b"ab");
        assert!(proxy.has_injected() && !proxy.is_armed());
    }
}
