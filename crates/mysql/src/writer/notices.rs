//! Things that a job's log should say once, however many tasks meet them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use datax_mysql_client::{Connection, DbResult};
use tracing::warn;

use super::mapping::{Mapping, Screened, Substitution};
use crate::target::LoadObstacle;

/// Each look costs a round trip, and a job that warns tends to warn on every statement.
const MAX_LOOKS: usize = 64;
/// Duplicates skipped by `insert ignore`; deprecated syntax.
const HARMLESS: [u16; 3] = [1062, 1287, 1681];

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

    /// Keeps the obstacle's remedy, if it has one.
    pub fn note_obstacle(&self, obstacle: LoadObstacle) {
        obstacle.remedy.inspect(|remedy| _ = self.advice.set(remedy));
    }

    pub fn advice(&self) -> Option<&'static str> {
        self.advice.get().copied()
    }

    /// Logs the values that were changed in the rows that the target took. Its rejections are sorted.
    pub fn report_changes(&self, screened: &Screened, mapping: &Mapping) {
        let is_taken = |row: &usize| {
            screened.rejections.binary_search_by_key(row, |rejection| rejection.row).is_err()
        };
        let taken = screened.changes.iter().filter(|(row, ..)| is_taken(row));
        for (cell, change) in taken.map(|&(_, cell, change)| (cell, change)).collect::<HashSet<_>>()
        {
            let Some(binding) = mapping.bindings.iter().find(|binding| binding.index == cell)
            else {
                continue;
            };
            let (read, written) = (&binding.source.name, &binding.target.name);
            let message = match change {
                Substitution::ZeroDateToNull => {
                    format!(
                        "Zero dates in {read} are written as NULL, as the sql_mode that the job sets refuses them; to keep them, take NO_ZERO_DATE out of it."
                    )
                }
                Substitution::ZeroToGeneratedId => {
                    format!(
                        "An id 0 in {written} is renumbered, as the column is AUTO_INCREMENT; to keep it, add NO_AUTO_VALUE_ON_ZERO to sql_mode in the writer's session."
                    )
                }
                Substitution::NullToCurrentTime => {
                    format!(
                        "NULL in {written} is stored as the current time, as the column is TIMESTAMP NOT NULL; to keep it, make the column nullable."
                    )
                }
            };
            if self.is_new(&message) {
                warn!(target: "MysqlWriter", "{message}");
            }
        }
    }

    /// Logs what the server changed in rows that it accepted, as a lenient sql_mode lets it.
    pub async fn report_server_warnings(&self, conn: &mut Connection) -> DbResult<()> {
        if self.looks.fetch_add(1, Ordering::Relaxed) >= MAX_LOOKS {
            return Ok(());
        }
        for (code, message) in conn.warning_list().await? {
            let column =
                message.split_once("column ").and_then(|(_, rest)| rest.split(" at row").next());
            if !HARMLESS.contains(&code) && self.is_new(&format!("{code} {column:?}")) {
                warn!(target: "MysqlWriter", "The target took rows with a warning, so values may differ: {message} (MySQL code {code}). Further ones like it are not shown.");
            }
        }
        Ok(())
    }
}
