//! What mysqlwriter's job half and its sessions share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datax_engine::data::Formats;
use datax_engine::{Error, ErrorKind, Result, Safeguards};
use tokio::sync::RwLock;

use super::config::Config;
use super::connection::Connection;
use super::ledger::MysqlLedger;
use super::notices::Notices;
use super::table::Table;
use super::witness::Witness;
use crate::endpoint::Endpoint;
use crate::error::DbResult;
use crate::link::Link;

pub struct Shared {
    pub config: Arc<Config>,
    pub formats: Arc<Formats>,
    pub safeguards: Safeguards,
    pub notices: Notices,
    /// Kept under `--resume`.
    pub ledger: Option<Arc<MysqlLedger>>,
    pub turns: Arc<RwLock<()>>,
    /// By endpoint.
    witnesses: Vec<Witness>,
    /// By endpoint and name, the tables that no preSql can still change.
    settled_tables: Mutex<HashMap<(usize, String), Table>>,
}

impl Shared {
    pub fn new(
        config: Arc<Config>,
        formats: Arc<Formats>,
        safeguards: &Safeguards,
        channels: usize,
    ) -> Self {
        Self {
            ledger: safeguards
                .resume
                .then(|| Arc::new(MysqlLedger::new(&config, safeguards, channels))),
            witnesses: config.endpoints.iter().map(|_| Witness::default()).collect(),
            config,
            formats,
            safeguards: safeguards.clone(),
            notices: Notices::default(),
            turns: Arc::default(),
            settled_tables: Mutex::default(),
        }
    }

    pub fn endpoint(&self, index: usize) -> Result<&Endpoint> {
        self.config.endpoint(index)
    }

    pub fn witness(&self, endpoint: usize) -> Result<&Witness> {
        self.endpoint(endpoint).map(|_| &self.witnesses[endpoint])
    }

    /// With several tables Java runs preSql and postSql around each task. A ledger and a proof
    /// both need all preSql before the first row, and all postSql after the last.
    pub fn has_hooks_around_each_task(&self) -> bool {
        !(self.config.has_one_table() || self.safeguards.resume || self.safeguards.verify)
    }

    /// One attempt at a connection for writing, to a server that still has the run's rows.
    pub async fn connect(&self, endpoint: usize) -> Result<Link> {
        let (server, witness) = (self.endpoint(endpoint)?, self.witness(endpoint)?);
        let connecting = async {
            let link = Link::connect_once(server).await;
            let mut link = link.map_err(|error| Error::from(error).at(server.place()))?;
            if self.ledger.is_none() {
                witness.observe(&mut link, server).await?;
            }
            Ok(link)
        };
        connecting.await.inspect_err(|error: &Error| {
            if error.kind == ErrorKind::Passing {
                witness.note_lost_connection();
            }
        })
    }

    pub async fn describe(
        &self,
        connection: &mut Connection,
        endpoint: usize,
        name: &str,
    ) -> DbResult<Table> {
        let key = (endpoint, name.to_owned());
        let settled = self.settled_tables().get(&key).cloned();
        if let Some(table) = settled {
            return Ok(table);
        }
        let table = connection.catalog.describe(&mut connection.link, name).await?;
        if self.config.pre_sql.is_empty() || !self.has_hooks_around_each_task() {
            self.settled_tables().insert(key, table.clone());
        }
        Ok(table)
    }

    pub fn settled_tables(&self) -> MutexGuard<'_, HashMap<(usize, String), Table>> {
        self.settled_tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
