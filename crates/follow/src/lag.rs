//! How far a running follower is behind.
//!
//! The end of the source's log is sampled by our own clock. The lag is the age of the oldest sample
//! that has not been applied, so it needs no writes to the source and no matching clocks.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use datax_mysql_client::{Endpoint, LogPosition};
use serde::Serialize;

use crate::server::Server;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// A lag of more than an hour is kept less finely.
const MAX_SAMPLES: usize = 15_000;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub phase: &'static str,
    pub position: Option<LogPosition>,
    /// The server whose log has the position.
    #[serde(skip)]
    pub server: String,
    pub lag_seconds: f64,
    /// Changes of rows that this process has applied.
    pub rows: u64,
    pub stale_tables: Vec<String>,
}

impl Progress {
    pub fn line(&self) -> String {
        let position =
            self.position.as_ref().map_or("no position yet".to_owned(), ToString::to_string);
        let stale = if self.stale_tables.is_empty() {
            String::new()
        } else {
            format!(" Awaiting repair: {}.", self.stale_tables.join(", "))
        };
        format!(
            "Followed to {position}, lag {:.1} s, {} changes of rows applied.{stale}",
            self.lag_seconds, self.rows
        )
    }
}

/// Samples the lag without end, and calls `show` after each sample.
pub async fn watch(source: &Endpoint, progress: &RefCell<Progress>, show: &dyn Fn(&Progress)) -> ! {
    let (mut server, mut samples) = (None, VecDeque::<(Instant, LogPosition)>::new());
    let mut sampled = String::new();
    let (mut answered, mut stale_since) = (Instant::now(), None);
    loop {
        let sampling = async {
            let mut known = match server.take() {
                Some(known) => known,
                None => Server::connect(source).await.ok()?,
            };
            known.log_end().await.ok().map(|end| (known, end))
        };
        let (sample, ()) = tokio::join!(
            tokio::time::timeout(8 * SAMPLE_INTERVAL, sampling),
            tokio::time::sleep(SAMPLE_INTERVAL)
        );
        let mut progress = progress.borrow_mut();
        if let Ok(Some((known, end))) = sample {
            // After a failover, only the age of the oldest sample still means anything.
            if std::mem::replace(&mut sampled, known.log.server.clone()) != sampled {
                samples.truncate(1);
                samples.iter_mut().for_each(|(_, last)| last.clone_from(&end));
            }
            let is_followed = progress.position.is_none() || progress.server == sampled;
            (server, answered) = (is_followed.then_some(known), Instant::now() - SAMPLE_INTERVAL);
            if samples.len() < MAX_SAMPLES && samples.back().is_none_or(|(_, last)| *last != end) {
                samples.push_back((answered, end));
            }
        }
        while progress.server == sampled
            && samples.front().is_some_and(|(_, end)| Some(end) <= progress.position.as_ref())
        {
            samples.pop_front();
        }
        stale_since =
            (!progress.stale_tables.is_empty()).then(|| stale_since.unwrap_or_else(Instant::now));
        // A source that does not answer may have taken writes ever since.
        let since =
            [samples.front().map(|(at, _)| *at), server.is_none().then_some(answered), stale_since]
                .into_iter()
                .flatten()
                .min();
        progress.lag_seconds =
            since.map_or(0.0, |since| since.elapsed().as_millis() as f64 / 1000.0);
        show(&progress);
    }
}
