//! Whether an open transaction has written a table. The log shows it only at its commit.

use std::time::Duration;

use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, Fault};

use super::Server;

/// InnoDB lists its transactions anew only if nobody has asked for 0.1 s.
const LIST_AGE: Duration = Duration::from_millis(110);
const TABLES_AT_ONCE: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenWriters {
    None,
    Some,
    /// The login has neither PROCESS nor LOCK TABLES.
    Unknown,
}

impl Server {
    /// The quoted tables are locked only if the list of transactions does not settle it: one at a time, for an
    /// instant, and so that their writers pass while the lock is waited for.
    pub async fn open_writers(&mut self, tables: &[String]) -> Result<OpenWriters> {
        tokio::time::sleep(LIST_AGE).await;
        let query =
            "SELECT COUNT(*) > 0 FROM information_schema.INNODB_TRX WHERE trx_rows_modified > 0";
        let has_any: Option<bool> = unless_refused(self.conn.row(query).await)?;
        if has_any == Some(false) {
            return Ok(OpenWriters::None);
        }
        // MariaDB waits for a writer only through InnoDB's own table lock.
        let (settings, nowait) = match self.log.is_mariadb {
            true => ("autocommit = 0, innodb_table_locks = 1", " NOWAIT"),
            false => ("autocommit = 1, lock_wait_timeout = 1", ""),
        };
        let probe = |table: &String| format!("; LOCK TABLES {table} READ{nowait}; UNLOCK TABLES");
        let (mut conn, mut found) =
            (Connection::connect(&self.log.endpoint).await?, OpenWriters::None);
        for tables in tables.chunks(TABLES_AT_ONCE) {
            let probes = String::from_iter(tables.iter().map(probe));
            found = match conn.run(&format!("SET {settings}{probes}")).await {
                Ok(()) => continue,
                Err(error) if error.fault() == Fault::Contention => OpenWriters::Some,
                Err(error) if error.fault() != Fault::Job => return Err(error.into()),
                Err(_) => has_any.map_or(OpenWriters::Unknown, |_| OpenWriters::Some),
            };
            break;
        }
        conn.close().await;
        Ok(found)
    }
}
