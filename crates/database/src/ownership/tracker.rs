//! Whether another copy has had the tables while this one's locks were lost. A plain copy stores
//! nothing in the target that could say so, and so the tables themselves are asked.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql::ledger::MysqlLedger;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};
use datax_mysql_client::{Connection, DbResult, Endpoint};

use crate::state::watermarks::{self, StagedMarks};

pub struct TableTracker {
    database: Endpoint,
    /// Under `--resume` the ledger knows the rows better, as the target may have lost commits.
    ledger: Option<MysqlLedger>,
    tables: Mutex<Vec<TableState>>,
    marks: Mutex<Option<StagedMarks>>,
}

#[derive(Clone, Default)]
pub struct TableState {
    /// The table's quoted name.
    pub name: String,
    pub is_shared: bool,
    /// Whether it should hold exactly the rows that this copy has written.
    pub began_empty: bool,
    pub committed: u64,
    /// Rows whose commit has been allowed, and has not been confirmed.
    pub unconfirmed: u64,
}

impl TableTracker {
    pub fn new(database: &Endpoint, ledger: Option<MysqlLedger>, names: Vec<String>) -> Self {
        let tables = names.into_iter().map(|name| TableState { name, ..TableState::default() });
        Self {
            database: database.clone(),
            ledger,
            tables: Mutex::new(tables.collect()),
            marks: Mutex::default(),
        }
    }

    pub fn tables(&self) -> MutexGuard<'_, Vec<TableState>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn marks(&self) -> MutexGuard<'_, Option<StagedMarks>> {
        self.marks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call with the locks held again. `follows_truncation` says that the server has truncated some
    /// table meanwhile.
    pub async fn shows_no_other_copy(&self, follows_truncation: bool) -> DbResult<bool> {
        let before = self.tables().clone();
        let mut conn = match Connection::connect_once(&self.database).await {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => {
                return Ok(before.iter().all(|table| table.committed == 0));
            }
            conn => conn?,
        };
        conn.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
        let recorded = match &self.ledger {
            Some(ledger) => ledger.recorded_tables(&mut conn).await?.and_then(Result::ok),
            None => None,
        };
        for (at, table) in before.iter().enumerate() {
            let rows = match table.began_empty {
                true => Some(count(&mut conn, &table.name).await?),
                false => None,
            };
            let own = match recorded.as_ref().and_then(|tables| tables.get(&table.name)) {
                Some(recorded) => recorded.written..=recorded.written,
                None => {
                    let now = &self.tables()[at];
                    table.committed..=now.committed + now.unconfirmed
                }
            };
            let is_intact = match rows {
                Some(rows) if own.contains(&rows) => true,
                Some(_) if !table.is_shared => false,
                _ => !follows_truncation || *own.end() == 0,
            };
            if !is_intact {
                return Ok(false);
            }
        }
        let marks = self.marks().clone();
        let has_own_marks = match marks {
            Some(own) => watermarks::staged(&mut conn, &own.job_id, &own.databases).await? == own,
            None => true,
        };
        conn.close().await;
        Ok(has_own_marks)
    }
}

async fn count(conn: &mut Connection, table: &str) -> DbResult<u64> {
    match conn.row(&format!("SELECT COUNT(*) FROM {table}")).await {
        Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => Ok(0),
        rows => rows,
    }
}
