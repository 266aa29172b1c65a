//! Whether a write to a target table would reach a source table. The servers are asked how they
//! are connected, how they spell each name, and where each table keeps its rows.

mod filters;
mod replication;
mod route;
mod server_facts;
mod storage;
pub mod stored_code;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Once;

use crate::connection::Connection;
use crate::error::DbResult;
use crate::sql::TableName;
use route::Route;
use storage::{Storage, Stored};

/// One source server and one target server.
pub struct ServerPair<'a> {
    pub source: &'a mut Connection,
    pub target: &'a mut Connection,
    source_storage: Storage,
    target_storage: Storage,
    route: Route,
    /// The ports that the source listens on, and is reached by.
    source_ports: [u16; 2],
}

/// Where the rows of some source tables are stored, each with the table that reads them.
pub struct SourceRows(HashMap<TableName, TableName>);

/// A write that would reach the source.
pub struct Overlap {
    pub written: TableName,
    pub read: TableName,
    /// The cause, worded as the end of a sentence.
    pub cause: String,
    pub remedy: &'static str,
}

impl<'a> ServerPair<'a> {
    /// `None` if nothing that the target takes can reach the source, as far as can be seen.
    pub async fn connected(
        source: &'a mut Connection,
        source_port: u16,
        target: &'a mut Connection,
    ) -> DbResult<Option<Self>> {
        let route = Route::find(source, target).await?;
        if matches!(route, Route::None) && !storage::has_remote_tables(target).await? {
            return Ok(None);
        }
        Ok(Some(Self {
            source_storage: Storage::open(source).await?,
            target_storage: Storage::open(target).await?,
            source_ports: [source_port, source.row("SELECT @@port").await?],
            source,
            target,
            route,
        }))
    }

    pub async fn source_rows(&mut self, read: &[TableName]) -> DbResult<SourceRows> {
        let stored = self.source_storage.locate(self.source, read).await?;
        let local = stored.into_iter().filter(|stored| stored.remote_port.is_none());
        Ok(SourceRows(local.map(|stored| (stored.table, read[stored.origin].clone())).collect()))
    }

    /// The first of the `written` tables that leads to those `rows`.
    pub async fn overlap(
        &mut self,
        written: &[TableName],
        rows: &SourceRows,
    ) -> DbResult<Option<Overlap>> {
        let is_logged = self.route.is_followed_by(self.target).await?;
        let (mut arrivals, mut origins) = (Vec::new(), Vec::new());
        for stored in self.target_storage.locate(self.target, written).await? {
            let tables = match stored.remote_port {
                Some(port) => {
                    Vec::from_iter(self.source_ports.contains(&port).then(|| stored.table.clone()))
                }
                None if is_logged => self.route.carry(&stored.table),
                None => Vec::new(),
            };
            origins.extend(tables.iter().map(|_| stored.clone()));
            arrivals.extend(tables);
        }
        // A replica may keep the table's rows elsewhere in turn.
        let reached = self.source_storage.locate(self.source, &arrivals).await?;
        Ok(reached.iter().find_map(|arrival| {
            let Stored { origin, remote_port, .. } = &origins[arrival.origin];
            let (cause, remedy) = match remote_port {
                Some(_) => (
                    "the target's table is FEDERATED, and leads to the source".to_owned(),
                    route::OTHER_TARGET,
                ),
                None => self.route.explain(),
            };
            let read = rows.0.get(&arrival.table)?.clone();
            Some(Overlap { written: written[*origin].clone(), read, cause, remedy })
        }))
    }

    /// Whether both sides are one server, and it takes the two names for one database.
    pub async fn is_one_database(&mut self, source: &str, target: &str) -> DbResult<bool> {
        let case = &mut self.source_storage.case;
        case.learn(self.source, [source, target]).await?;
        Ok(matches!(self.route, Route::SameServer) && case.fold(source) == case.fold(target))
    }

    /// Whether the `written` tables would reach those `rows` should the source be a replica,
    /// which its login may not see.
    pub fn is_in_doubt(&self, written: &[TableName], rows: &SourceRows) -> bool {
        matches!(self.route, Route::Unknown)
            && written.iter().any(|table| rows.0.contains_key(table))
    }

    pub fn warn_of_doubt(&self, written: &[TableName], rows: &SourceRows) {
        static WARNED: Once = Once::new();
        if self.is_in_doubt(written, rows) {
            WARNED.call_once(|| {
            tracing::warn!(target: "Engine", "Whether the source replicates the target cannot be seen. If it does, emptying the target's tables empties the source's. To have that checked, grant the source's login REPLICATION CLIENT (on MariaDB, SLAVE MONITOR).");
            });
        }
    }
}

impl SourceRows {
    pub fn databases(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|table| table.database.as_str()).collect::<HashSet<_>>().into_iter()
    }
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, read, cause, .. } = self;
        write!(f, "a write to the target's {written} would reach the source's {read}, as {cause}")
    }
}
