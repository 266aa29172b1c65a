//! Things that a job's log should say once, however many tasks meet them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use tracing::warn;

use crate::error::DbResult;
use crate::link::Link;

/// Each look costs a round trip, and a job that warns tends to warn on every statement.
const MOST_LOOKS: usize = 64;
/// Duplicates skipped by `insert ignore`; deprecated syntax.
const HARMLESS: [u16; 3] = [1062, 1287, 1681];

#[derive(Default)]
pub struct Notices {
    said: Mutex<HashSet<String>>,
    looks: AtomicUsize,
}

impl Notices {
    pub fn is_new(&self, topic: &str) -> bool {
        self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(topic.to_owned())
    }

    /// Logs what the server changed in rows that it accepted, as a lenient sql_mode lets it.
    pub async fn report_server_warnings(&self, link: &mut Link) -> DbResult<()> {
        if self.looks.fetch_add(1, Ordering::Relaxed) >= MOST_LOOKS {
            return Ok(());
        }
        for (_level, code, message) in link.rows::<(String, u16, Vec<u8>)>("SHOW WARNINGS").await? {
            let message = String::from_utf8_lossy(&message);
            let column =
                message.split_once("column ").and_then(|(_, rest)| rest.split(" at row").next());
            if !HARMLESS.contains(&code) && self.is_new(&format!("{code} {column:?}")) {
                warn!(target: "MysqlWriter", "The target took rows with a warning, so values may differ: {message} (MySQL code {code}). Further ones like it are not shown.");
            }
        }
        Ok(())
    }
}
