//! What a server says of itself.

use std::collections::HashMap;

use crate::connection::Connection;
use crate::error::{DbResult, unless_refused};

/// A server's variables and status, by lower-case name. Every login may read them.
pub struct ServerFacts(HashMap<String, String>);

impl ServerFacts {
    pub(super) async fn fetch(conn: &mut Connection) -> DbResult<Self> {
        let query = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_id', 'server_uuid', 'port', 'log_bin', \
             'log_bin_basename', 'read_only', 'innodb_read_only', 'wsrep_on', 'group_replication_group_name'); \
             SHOW GLOBAL STATUS WHERE Variable_name IN ('wsrep_cluster_state_uuid', 'Slaves_running', 'Slaves_connected')";
        let rows: Vec<(String, Option<String>)> =
            unless_refused(conn.rows_among(query).await)?.unwrap_or_default();
        Ok(Self(
            rows.into_iter()
                .map(|(name, value)| (name.to_lowercase(), value.unwrap_or_default()))
                .collect(),
        ))
    }

    /// The fact's value; empty if the server has no such fact.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) == "ON"
    }
}
