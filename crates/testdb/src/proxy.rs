//! A loopback proxy in front of a server. It counts, delays, and injects faults.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::Address;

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
}

pub struct Proxy {
    pub address: Address,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    bytes: [u64; 2],
    connections: usize,
    armed: Option<(Direction, u64, Fault)>,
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
        let state = Arc::new(Mutex::new(State::default()));
        let (server, shared) = (server.clone(), Arc::clone(&state));
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !lock(&shared).stopped) {
                let (server, state) = (server.clone(), Arc::clone(&shared));
                thread::spawn(move || relay(&client, &server, delay, &state));
            }
        });
        Ok(Self { address, state })
    }

    /// Injects `fault` once `bytes` more have passed in `direction`, over all connections.
    pub fn inject(&self, fault: Fault, direction: Direction, bytes: u64) {
        let mut state = lock(&self.state);
        state.armed = Some((direction, state.bytes[direction as usize] + bytes, fault));
    }

    pub fn has_injected(&self) -> bool {
        lock(&self.state).armed.is_none()
    }

    pub fn bytes(&self, direction: Direction) -> u64 {
        lock(&self.state).bytes[direction as usize]
    }

    /// How many have been made.
    pub fn connections(&self) -> usize {
        lock(&self.state).connections
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        lock(&self.state).stopped = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.address.port));
    }
}

fn relay(
    client: &TcpStream,
    server: &Address,
    delay: Duration,
    state: &Mutex<State>,
) -> io::Result<()> {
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
    thread::scope(|scope| {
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
            let (length, fault) =
                if silent { (0, None) } else { lock(state).pass(direction, length) };
            let passed = if delay.is_zero() {
                to.write_all(&buffer[..length]).is_ok()
            } else {
                wire.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
            };
            silent |= fault == Some(Fault::Silence);
            if !passed || fault == Some(Fault::Cut) {
                break;
            }
        }
    });
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

impl State {
    /// How many of `length` bytes pass, and the fault that follows them.
    fn pass(&mut self, direction: Direction, length: usize) -> (usize, Option<Fault>) {
        let before = self.bytes[direction as usize];
        let due =
            self.armed.take_if(|(way, at, _)| *way == direction && *at < before + length as u64);
        let length = due.map_or(length, |(_, at, _)| at.saturating_sub(before) as usize);
        self.bytes[direction as usize] += length as u64;
        (length, due.map(|(.., fault)| fault))
    }
}
