//! Things that a job's log should say once, however many tasks meet them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use tracing::warn;

use crate::error::DbResult;
use crate::link::Link;

/// Each look costs a round trip, and a job that warns tends to warn on every statement.
const MOST_LOOKS: usize = 64;
/// Duplicates skipped by `insert ignore`; deprecated syntax.
const HARMLESS: [u16; 3] = [1062, 1287, 1681];

const REMEDIES: [(&str, &str); 4] = [
    ("local_infile", "turn local_infile on in the target, which allows LOAD DATA"),
    ("allowLoadLocalInfile", "take allowLoadLocalInfile=false out of the target's URL"),
    ("TRIGGER privilege", "grant the target's login TRIGGER, which allows LOAD DATA"),
    (
        "innodb_autoinc_lock_mode",
        "start the target with innodb_autoinc_lock_mode=2, which allows LOAD DATA",
    ),
];

#[derive(Default)]
pub struct Notices {
    said: Mutex<HashSet<String>>,
    looks: AtomicUsize,
    advice: OnceLock<&'static str>,
}

impl Notices {
    pub fn is_new(&self, topic: &str) -> bool {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(topic.to_owned())
    }

    /// Keeps the remedy, if the reason for not using LOAD DATA has one.
    pub fn note_obstacle(&self, reason: &str) {
        if let Some((_, remedy)) = REMEDIES.iter().find(|(cause, _)| reason.contains(cause)) {
            self.advice.get_or_init(|| remedy);
        }
    }

    pub fn advice(&self) -> Option<&'static str> {
        self.advice.get().copied()
    }

    /// Logs what the server changed in rows that it accepted, as a lenient sql_mode lets it.
    pub async fn report_server_warnings(&self, link: &mut Link) -> DbResult<()> {
        if self.looks.fetch_add(1, Ordering::Relaxed) >= MOST_LOOKS {
            return Ok(());
        }
        for (code, message) in link.warning_list().await? {
            let column =
                message.split_once("column ").and_then(|(_, rest)| rest.split(" at row").next());
            if !HARMLESS.contains(&code) && self.is_new(&format!("{code} {column:?}")) {
                warn!(target: "MysqlWriter", "The target took rows with a warning, so values may differ: {message} (MySQL code {code}). Further ones like it are not shown.");
            }
        }
        Ok(())
    }
}
