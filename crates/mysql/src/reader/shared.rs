//! What mysqlreader's job half and its sessions share.

use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::{Connection, Endpoint, Purpose};
use tokio::sync::OnceCell;

use super::config::{Config, result_settings};
use super::snapshot_pool::Snapshot;

pub struct Shared {
    pub config: Config,
    pub collations: Vec<OnceCell<Collations>>,
    pub snapshot: Snapshot,
    /// Set by `--no-snapshot`, which a continued run may have added.
    pub accepts_moved_rows: bool,
}

impl Shared {
    pub fn new(config: Config) -> Self {
        let collations = config.connections.iter().map(|_| OnceCell::new()).collect();
        Self { config, collations, snapshot: Snapshot::default(), accepts_moved_rows: false }
    }

    pub fn endpoint(&self, connection: usize, alternative: usize) -> Result<&Endpoint> {
        let found = self
            .config
            .connections
            .get(connection)
            .and_then(|entry| entry.alternatives.get(alternative));
        found.ok_or_else(|| Error::fatal("the task names a connection that the job lacks"))
    }

    /// A connection to a server that has been chosen, which sees what a task's session will.
    pub async fn connect(&self, connection: usize, alternative: usize) -> Result<Connection> {
        let conn = Connection::connect(self.endpoint(connection, alternative)?).await?;
        self.set_up(conn, connection, alternative).await
    }

    pub async fn set_up(
        &self,
        mut conn: Connection,
        connection: usize,
        alternative: usize,
    ) -> Result<Connection> {
        let (config, endpoint) = (&self.config, self.endpoint(connection, alternative)?);
        self.collations[connection].get_or_try_init(|| Collations::fetch(&mut conn)).await?;
        conn.run_session(&format!("{}.session", config.path), &config.session, Purpose::Inspecting)
            .await?;
        conn.run(&result_settings(endpoint, Purpose::Inspecting)).await?;
        Ok(conn)
    }

    pub async fn collations(&self, connection: usize, endpoint: &Endpoint) -> Result<&Collations> {
        let fetch =
            async || Ok(Collations::fetch(&mut Connection::connect(endpoint).await?).await?);
        self.collations[connection].get_or_try_init(fetch).await
    }
}
