//! Splits each query of a connection into the parts that become tasks, and finds their order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::link::FAR;
use datax_mysql_client::{Connection, Endpoint, MANY_TABLES};
use futures_util::future::{join_all, try_join_all};

use super::config::{OwnSplit, Query};
use super::job::MysqlReader;
use super::order::{Found, OrderFinder, is_in_primary_key};
use super::position::KeyOrder;
use super::split;

/// One task's share of a query.
pub struct Part {
    /// The place of its query in the connection.
    pub index: usize,
    pub query: Query,
    pub order: Found,
    /// Whether its range is on a column outside the primary key.
    pub has_changing_range: bool,
}

/// Splits the queries of one connection of the job's, on any number of connections to its server.
struct Splitter<'a> {
    reader: &'a MysqlReader,
    connection: usize,
    endpoint: &'a Endpoint,
    collations: &'a Collations,
    orders: OrderFinder<'a>,
    key: Option<&'a str>,
    ranges: usize,
    /// The place of the next query to split.
    next: AtomicUsize,
}

impl Part {
    fn verbatim((index, query): (usize, &Query)) -> Self {
        let order = Err("it is a querySql".to_owned());
        Self { index, query: query.clone(), order, has_changing_range: false }
    }
}

impl MysqlReader {
    /// Each of the connection's queries, as one task or as `ranges` of them.
    pub(super) async fn split_connection(
        &mut self,
        connection: usize,
        key: Option<&str>,
        ranges: usize,
    ) -> Result<Vec<Part>> {
        let shared = Arc::clone(&self.shared);
        let queries = &shared.config.connections[connection].queries;
        if matches!(queries.first(), Some(Query::Verbatim(_)))
            && self.chosen.contains_key(&connection)
        {
            return Ok(queries.iter().enumerate().map(Part::verbatim).collect());
        }
        let (endpoint, mut conn) = self.connect(connection).await?;
        let collations = shared.collations(connection, &endpoint).await?;
        // Each table takes several round trips. A connection that is refused only costs time.
        let helpers = match conn.round_trip >= FAR && queries.len() >= MANY_TABLES {
            true => self.channels.min(queries.len()).saturating_sub(1),
            false => 0,
        };
        let connecting = (0..helpers).map(|_| shared.connect(connection, self.chosen[&connection]));
        let mut helpers = Vec::from_iter(join_all(connecting).await.into_iter().flatten());
        let splitter = Splitter {
            reader: self,
            connection,
            endpoint: &endpoint,
            collations,
            orders: OrderFinder::new(collations),
            key,
            ranges,
            next: AtomicUsize::new(0),
        };
        let splitting = helpers.iter_mut().chain([&mut conn]).map(|conn| splitter.work(conn));
        let splitting = Vec::from_iter(splitting);
        let mut parts = Vec::from_iter(try_join_all(splitting).await?.into_iter().flatten());
        parts.sort_by_key(|part| part.index);
        join_all(helpers.into_iter().map(Connection::close)).await;
        // A later split may follow DDL.
        self.definitions.retain(|(own, _), _| *own != connection);
        self.read_own_targets_at_once(&mut conn, &mut parts).await?;
        conn.close().await;
        Ok(parts)
    }
}

impl Splitter<'_> {
    /// Splits queries until none is left.
    async fn work(&self, conn: &mut Connection) -> Result<Vec<Part>> {
        let queries = &self.reader.shared.config.connections[self.connection].queries;
        let mut parts = Vec::new();
        loop {
            let index = self.next.fetch_add(1, Ordering::Relaxed);
            let Some(query) = queries.get(index) else { return Ok(parts) };
            parts.extend(self.split(conn, index, query).await?);
        }
    }

    async fn split(&self, conn: &mut Connection, index: usize, query: &Query) -> Result<Vec<Part>> {
        let &Self { reader, collations, key, .. } = self;
        let (config, place) = (&reader.shared.config, (self.connection, index));
        let Query::Table(table) = reader.rewritten.get(&place).unwrap_or(query) else {
            return Ok(vec![Part::verbatim((index, query))]);
        };
        let parts = match (config.own_splits.get(&index), key) {
            (Some(OwnSplit { key, ranges }), _) => {
                let parts =
                    split::by_key_without_nulls(conn, collations, table, key, *ranges).await;
                parts.map_err(|error| {
                    Error::from(error).at(format_args!("splitting {}", table.table))
                })?
            }
            (None, Some(key)) => {
                split::by_key(conn, collations, table, key, self.ranges).await.map_err(|error| {
                    Error::from(error)
                        .at(format_args!("{}.splitPk, table {}", config.path, table.table))
                })?
            }
            (None, None) => vec![table.clone()],
        };
        let has_changing_range = match key.filter(|_| parts.len() > 1) {
            Some(key) => !is_in_primary_key(conn, &table.table, key).await?,
            None => false,
        };
        // The key's order would keep the server from the indexes that find the chosen rows.
        let is_subset = config.chosen_rows.of(&table.table).map(|_| "its rows are a subset");
        let found = match config.order_obstacle(self.endpoint).or(is_subset) {
            Some(why) => vec![Err(why.to_owned()); parts.len()],
            None => {
                let definition = reader.definitions.get(&place).map(String::as_str);
                let locks_table = reader.facts.get(&place).is_some_and(|facts| facts.locks_table);
                self.orders.find_each(conn, &parts, definition, locks_table).await?
            }
        };
        // A position would put the key's real values into the ledger.
        let is_masked = |order: &KeyOrder| {
            config.masks_of(query).is_some_and(|masks| {
                order.parts.iter().any(|part| masks.get(&part.column).is_some())
            })
        };
        let part = |(part, found)| {
            let order = match found {
                Ok(order) if is_masked(&order) => Err("its key is masked".to_owned()),
                found => found,
            };
            Part { index, query: Query::Table(part), order, has_changing_range }
        };
        Ok(parts.into_iter().zip(found).map(part).collect())
    }
}
