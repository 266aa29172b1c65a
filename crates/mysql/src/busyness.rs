//! `--max-threads-running`: puts the brake on while other clients keep a server busy.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use datax_engine::{Brake, Error, Result};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::endpoint::Endpoint;
use crate::error::DbResult;
use crate::identity::Identity;
use crate::link::Link;
use crate::reader::SourceQueries;
use crate::{MysqlReader, MysqlWriter};

const INTERVAL: Duration = Duration::from_millis(250);
/// One of our own short statements can slip between two questions, so the least of these counts.
const READINGS: usize = 3;
const SETTLING: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const REMINDER: Duration = Duration::from_secs(60);

/// The servers that a job works on.
pub struct Servers {
    sources: Option<SourceQueries>,
    known: Vec<Endpoint>,
}

/// Watches until it is dropped.
pub struct BusynessWatch {
    _watcher: AbortOnDropHandle<()>,
}

/// One login's view of a server. It may see no threads but that login's.
struct Gauge {
    endpoint: Endpoint,
    link: Option<Link>,
}

struct Watcher {
    /// By server.
    gauges: Vec<Vec<Gauge>>,
    most: u64,
    brake: Brake,
    /// When the pause began, and when it was last mentioned.
    pause: Option<(Instant, Instant)>,
}

impl Servers {
    pub fn of_job(reader: Option<&MysqlReader>, writer: Option<&MysqlWriter>) -> Self {
        let known = writer.map(|writer| writer.config().endpoints.clone()).unwrap_or_default();
        Self { sources: reader.map(MysqlReader::queries), known }
    }

    pub(crate) fn of(known: Vec<Endpoint>) -> Self {
        Self { sources: None, known }
    }

    /// Has set the brake by the time that it returns.
    pub async fn watch(&self, most: u64, brake: &Brake) -> Result<BusynessWatch> {
        let mut endpoints = self.known.clone();
        if let Some(sources) = &self.sources {
            endpoints.extend(sources.servers().await?);
        }
        let mut by_server: HashMap<_, Vec<Gauge>> = HashMap::new();
        for endpoint in endpoints.iter().map(Endpoint::without_database) {
            let mut link = Link::connect(&endpoint).await?;
            let failed =
                |error| Error::from(error).at(format_args!("--max-threads-running: {endpoint}"));
            own_threads(&mut link).await.and(all_threads(&mut link).await).map_err(failed)?;
            let server = Identity::fetch(&mut link)
                .await?
                .map_or(endpoint.to_string(), |identity| identity.name);
            let gauges = by_server.entry(server).or_default();
            if gauges.iter().any(|gauge| gauge.endpoint.username() == endpoint.username()) {
                link.close().await;
            } else {
                gauges.push(Gauge { endpoint, link: Some(link) });
            }
        }
        let mut watcher = Watcher {
            gauges: by_server.into_values().collect(),
            most,
            brake: brake.clone(),
            pause: None,
        };
        // A thread of ours that is just ending its statement hides one of another client's.
        tokio::time::sleep(SETTLING).await;
        watcher.look().await;
        let watching = tokio::spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                watcher.look().await;
            }
        });
        let watch = BusynessWatch { _watcher: AbortOnDropHandle::new(watching) };
        Ok(watch)
    }
}

impl Watcher {
    async fn look(&mut self) {
        let (most, mut busy) = (self.most, None);
        for gauges in &mut self.gauges {
            match tokio::time::timeout(ANSWER_TIMEOUT, excess(gauges, most)).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(count))) => busy = Some((gauges[0].endpoint.clone(), count)),
                // The tasks meet the same fault, and know how long to wait for it.
                _ => gauges.iter_mut().for_each(|gauge| gauge.link = None),
            }
        }
        self.brake.set(busy.is_some());
        match (busy, self.pause) {
            (Some(_), Some((_, mentioned))) if mentioned.elapsed() < REMINDER => {}
            (Some((server, count)), pause) => {
                warn!(target: "Throttle", "Paused: {} runs {count} threads besides ours, more than the {most} of --max-threads-running.", server.to_string().trim_end_matches('/'));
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

/// How many threads of other clients a server runs, if they are more than `most`.
async fn excess(gauges: &mut [Gauge], most: u64) -> DbResult<Option<u64>> {
    let mut least = u64::MAX;
    for _ in 0..READINGS {
        let (mut own, mut all) = (HashSet::new(), 0);
        for gauge in &mut *gauges {
            own.extend(own_threads(gauge.link().await?).await?);
        }
        if let Some(first) = gauges.first_mut() {
            all = all_threads(first.link().await?).await?;
        }
        for gauge in &mut *gauges {
            own.extend(own_threads(gauge.link().await?).await?);
        }
        least = least.min(all.saturating_sub(own.len() as u64));
        if least <= most {
            return Ok(None);
        }
    }
    Ok(Some(least))
}

impl Gauge {
    async fn link(&mut self) -> DbResult<&mut Link> {
        let link = match self.link.take() {
            Some(link) => link,
            None => Link::connect_once(&self.endpoint).await?,
        };
        Ok(self.link.insert(link))
    }
}

async fn own_threads(link: &mut Link) -> DbResult<Vec<u64>> {
    link.rows(&format!(
        "SELECT ID FROM information_schema.PROCESSLIST \
         WHERE COMMAND <> 'Sleep' AND ID <> CONNECTION_ID() AND IS_USED_LOCK({}) = ID",
        crate::leash::badge("ID")
    ))
    .await
}

/// But for the one that asks, and MySQL's event scheduler, which counts even while it waits.
async fn all_threads(link: &mut Link) -> DbResult<u64> {
    let (_, running): (String, u64) = link.row("SHOW GLOBAL STATUS LIKE 'Threads_running'").await?;
    let scheduler: u64 = link.row("SELECT 0 /*!80000 + (@@event_scheduler = 'ON') */").await?;
    Ok(running.saturating_sub(1 + scheduler))
}
