//! Which database a connection has reached.

use datax_mysql_client::{Connection, DbResult, Endpoint, Identity};
use serde::{Deserialize, Serialize};

/// A database on a server.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The server's own name for itself. Empty if it is not known.
    pub server: String,
    pub database: String,
    /// `host:port/database`, as a URL has spelt it.
    pub url: String,
}

impl Place {
    /// The connection's current database.
    pub async fn fetch(conn: &mut Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let database = conn.database().await?;
        Self::named(conn, endpoint, &database).await
    }

    /// The `database` need not exist.
    pub async fn named(
        conn: &mut Connection,
        endpoint: &Endpoint,
        database: &str,
    ) -> DbResult<Self> {
        let server = Identity::fetch(conn).await?.map(|server| server.name.trim().to_owned());
        let address = endpoint.without_database().to_string();
        Ok(Self {
            server: server.unwrap_or_default(),
            database: database.to_owned(),
            url: format!("{}/{database}", address.trim_end_matches('/')),
        })
    }

    /// Another database of the same server.
    pub fn beside(&self, database: &str) -> Self {
        let address = self.url.strip_suffix(self.database.as_str()).unwrap_or(&self.url);
        Self {
            server: self.server.clone(),
            database: database.to_owned(),
            url: format!("{address}{database}"),
        }
    }

    /// However the URLs are spelt. They decide only if a server is not known.
    pub fn is(&self, other: &Self) -> bool {
        match self.server.is_empty() || other.server.is_empty() {
            true => self.url == other.url,
            false => (&self.server, &self.database) == (&other.server, &other.database),
        }
    }

    /// Whether both may be one place, even if another server answers at that URL now, as after a failover.
    pub fn may_be(&self, other: &Self) -> bool {
        self.is(other) || self.url == other.url
    }
}
