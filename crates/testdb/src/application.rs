//! Sessions that keep writing to a source, and that no command may disturb.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::client::{Client, Database};

const SESSIONS: usize = 2;
const SERVER_SHUTDOWN: u16 = 1053;

/// Sessions that write in the background until they are stopped or this value is dropped.
pub struct Application {
    is_stopped: Arc<AtomicBool>,
    sessions: Vec<JoinHandle<Result<usize>>>,
}

impl Application {
    pub const BANK: &str = "CREATE TABLE checking (id INT PRIMARY KEY, balance INT); CREATE TABLE savings LIKE checking; \
        INSERT INTO checking VALUES (0, 100), (1, 100); INSERT INTO savings SELECT * FROM checking";

    /// Each of two sessions runs `transaction(session, turn)` again and again. They must keep to
    /// rows of their own, so that any error is another client's doing.
    pub fn start(
        database: &Database,
        pause: Duration,
        transaction: impl Fn(usize, usize) -> String + Clone + Send + 'static,
    ) -> Self {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let start = |session| {
            let (address, name) = (database.address.clone(), database.name.clone());
            let (is_stopped, transaction) = (Arc::clone(&is_stopped), transaction.clone());
            std::thread::spawn(move || {
                let (mut client, mut commits) = (None, 0);
                for turn in (0..).take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                    client = client.or_else(|| Client::connect(&address, Some(&name)).ok());
                    let sql = format!("BEGIN; {}; COMMIT", transaction(session, turn));
                    match client.as_mut().map(|client| client.run(&sql)) {
                        Some(Ok(())) => commits += 1,
                        Some(Err(error)) if is_refusal(&error) => return Err(error),
                        // The server has crashed.
                        _ => {
                            client = None;
                            std::thread::sleep(Duration::from_millis(50));
                        }
                    }
                    std::thread::sleep(pause);
                }
                Ok(commits)
            })
        };
        Self { sessions: (0..SESSIONS).map(start).collect(), is_stopped }
    }

    /// Moves money between the tables of [`Self::BANK`], which it takes in either order.
    pub fn banking(database: &Database) -> Self {
        Self::start(database, Duration::from_millis(5), |session, turn| {
            let [from, to] = [turn, turn + 1].map(|at| ["checking", "savings"][at % 2]);
            let amount = turn % 7;
            format!(
                "UPDATE {from} SET balance = balance - {amount} WHERE id = {session}; DO SLEEP(0.01); \
                 UPDATE {to} SET balance = balance + {amount} WHERE id = {session}"
            )
        })
    }

    /// Gives the number of commits, or the first error that a server has answered with.
    pub fn stop(mut self) -> Result<usize> {
        self.is_stopped.store(true, Ordering::Relaxed);
        let join = |session: JoinHandle<_>| {
            session.join().map_err(|_| anyhow!("a session has panicked"))?
        };
        std::mem::take(&mut self.sessions).into_iter().map(join).sum()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(mysql_async::Error::Server(error)) if error.code != SERVER_SHUTDOWN
    )
}
