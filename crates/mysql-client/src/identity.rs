//! Which server a connection has reached, and in which of its lives.

use crate::connection::Connection;
use crate::error::{DbResult, Fault};

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    /// When the server started, in seconds since 1970.
    pub started: u64,
    /// Whether a commit survives any crash.
    pub is_durable: bool,
}

impl Identity {
    /// `None` for a server that only resembles MySQL, and does not say.
    pub async fn fetch(conn: &mut Connection) -> DbResult<Option<Self>> {
        // MariaDB has no server_uuid. UUID_SHORT holds the start time, which Uptime only brackets.
        let query = "SELECT CONCAT_WS(' ', '' /*!50700 , @@server_uuid */ \
             /*M! , @@hostname, @@port, @@server_id, @@datadir */), \
             (UUID_SHORT() >> 24) & 4294967295, \
             @@innodb_flush_log_at_trx_commit = 1 AND (@@sync_binlog = 1 OR NOT @@log_bin)";
        match conn.row(query).await {
            Ok((name, started, is_durable)) => Ok(Some(Self { name, started, is_durable })),
            Err(error) if error.fault() == Fault::Job => Ok(None),
            Err(error) => Err(error),
        }
    }
}
