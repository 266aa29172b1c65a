//! `--max-threads-running`: puts the pause signal on while other clients keep a server busy.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datax_engine::api::{LoadMonitor, LoadWatch};
use datax_engine::{Error, PauseSignal, Result};
use datax_mysql_client::kill_on_drop::process_lock_name;
use datax_mysql_client::{Connection, DbResult, Endpoint, Identity};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::reader::{MysqlReader, SourceQueries};
use crate::writer::MysqlWriter;

const INTERVAL: Duration = Duration::from_millis(250);
/// One of our own short statements can slip between two questions, so the lowest reading counts.
const READINGS: usize = 3;
const READING_GAP: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const REMINDER: Duration = Duration::from_secs(60);

/// The servers that a job works on.
pub struct Servers {
    sources: Option<SourceQueries>,
    known: Vec<Endpoint>,
}

/// One login's view of a server. It may see no threads but that login's.
struct ThreadCounter {
    endpoint: Endpoint,
    conn: Option<Connection>,
}

struct Watcher {
    /// The thread counters of each server.
    counters: Vec<Vec<ThreadCounter>>,
    max: u64,
    pause_signal: PauseSignal,
    /// When the pause began, and when it was last mentioned.
    pause: Option<(Instant, Instant)>,
}

impl Servers {
    pub fn of_job(reader: Option<&MysqlReader>, writer: Option<&MysqlWriter>) -> Self {
        let known = writer.map(|writer| writer.config().endpoints.clone()).unwrap_or_default();
        Self { sources: reader.map(MysqlReader::queries), known }
    }

    pub fn of(known: Vec<Endpoint>) -> Self {
        Self { sources: None, known }
    }
}

#[async_trait(?Send)]
impl LoadMonitor for Servers {
    async fn watch(&self, max: u64, pause_signal: &PauseSignal) -> Result<LoadWatch> {
        let mut endpoints = self.known.clone();
        if let Some(sources) = &self.sources {
            endpoints.extend(sources.servers().await?);
        }
        let mut by_server: HashMap<_, Vec<ThreadCounter>> = HashMap::new();
        for endpoint in endpoints.iter().map(Endpoint::without_database) {
            let mut conn = Connection::connect(&endpoint).await?;
            let failed =
                |error| Error::from(error).at(format_args!("--max-threads-running: {endpoint}"));
            own_threads(&mut conn).await.and(all_threads(&mut conn).await).map_err(failed)?;
            let server = Identity::fetch(&mut conn)
                .await?
                .map_or(endpoint.to_string(), |identity| identity.name);
            let counters = by_server.entry(server).or_default();
            if counters.iter().any(|counter| counter.endpoint.username() == endpoint.username()) {
                conn.close().await;
            } else {
                counters.push(ThreadCounter { endpoint, conn: Some(conn) });
            }
        }
        let mut watcher = Watcher {
            counters: by_server.into_values().collect(),
            max,
            pause_signal: pause_signal.clone(),
            pause: None,
        };
        // A thread of ours that is just ending its statement hides one of another client's.
        tokio::time::sleep(READING_GAP).await;
        watcher.look().await;
        let watching = tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                watcher.look().await;
            }
        });
        Ok(Box::new(AbortOnDropHandle::new(watching)))
    }
}

impl Watcher {
    async fn look(&mut self) {
        let (max, mut busy) = (self.max, None);
        for counters in &mut self.counters {
            match tokio::time::timeout(ANSWER_TIMEOUT, excess(counters, max)).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(count))) => busy = Some((counters[0].endpoint.clone(), count)),
                // The tasks meet the same fault, and know how long to wait for it.
                _ => counters.iter_mut().for_each(|counter| counter.conn = None),
            }
        }
        self.pause_signal.set(busy.is_some());
        match (busy, self.pause) {
            (Some(_), Some((_, mentioned))) if mentioned.elapsed() < REMINDER => {}
            (Some((server, count)), pause) => {
                warn!(target: "Throttle", "Paused: {} runs {count} threads besides ours, more than the {max} of --max-threads-running.", server.to_string().trim_end_matches('/'));
                self.pause =
                    Some((pause.map_or(Instant::now(), |(began, _)| began), Instant::now()));
            }
            (None, Some((began, _))) => {
                info!(target: "Throttle", "Going on after a pause of {:.1} s.", began.elapsed().as_secs_f64());
                self.pause = None;
            }
            (None, None) => {}
        }
    }
}

/// How many threads of other clients a server runs, if they are more than `max`.
async fn excess(counters: &mut [ThreadCounter], max: u64) -> DbResult<Option<u64>> {
    let mut min = u64::MAX;
    for _ in 0..READINGS {
        let (mut own, mut all) = (HashSet::new(), 0);
        for counter in &mut *counters {
            own.extend(own_threads(counter.connect().await?).await?);
        }
        if let Some(first) = counters.first_mut() {
            all = all_threads(first.connect().await?).await?;
        }
        for counter in &mut *counters {
            own.extend(own_threads(counter.connect().await?).await?);
        }
        min = min.min(all.saturating_sub(own.len() as u64));
        if min <= max {
            return Ok(None);
        }
    }
    Ok(Some(min))
}

impl ThreadCounter {
    async fn connect(&mut self) -> DbResult<&mut Connection> {
        let conn = match self.conn.take() {
            Some(conn) => conn,
            None => Connection::connect_once(&self.endpoint).await?,
        };
        Ok(self.conn.insert(conn))
    }
}

async fn own_threads(conn: &mut Connection) -> DbResult<Vec<u64>> {
    conn.rows(&format!(
        "SELECT ID FROM information_schema.PROCESSLIST \
         WHERE COMMAND <> 'Sleep' AND ID <> CONNECTION_ID() AND IS_USED_LOCK({}) = ID",
        process_lock_name("ID")
    ))
    .await
}

/// Counts running threads, except the one that asks, and MySQL's event scheduler, which counts even while it
/// waits.
async fn all_threads(conn: &mut Connection) -> DbResult<u64> {
    let (_, running): (String, u64) = conn.row("SHOW GLOBAL STATUS LIKE 'Threads_running'").await?;
    let scheduler: u64 = conn.row("SELECT 0 /*!80000 + (@@event_scheduler = 'ON') */").await?;
    Ok(running.saturating_sub(1 + scheduler))
}
