//! The target as a verification sees it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datax_engine::api::TaskConfig;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Purpose, TableColumn, indexes};
use datax_record::TargetType;
use tokio::sync::Semaphore;

use super::destination::Destination;
use super::job::MysqlWriter;
use super::shared::Shared;
use crate::reader::key_ranges;
use crate::target::{TargetConnection, WriteTask};

pub struct TargetInspector {
    shared: Arc<Shared>,
    /// Each with its endpoint.
    idle: Mutex<Vec<(usize, TargetConnection)>>,
    channels: Semaphore,
}

pub struct Target {
    endpoint: usize,
    pub table: String,
    /// The written columns, each with its place in a record.
    pub columns: Vec<(usize, TableColumn)>,
    /// How many columns a record has.
    pub width: usize,
    /// The places in `columns` of a key that identifies rows; empty if none is written.
    pub key: Vec<usize>,
    /// Conditions that share its rows among parallel queries.
    pub ranges: Vec<Option<String>>,
    pub began_empty: bool,
}

impl MysqlWriter {
    pub fn inspector(&self) -> TargetInspector {
        TargetInspector {
            shared: Arc::clone(&self.shared),
            idle: Mutex::default(),
            channels: Semaphore::new(0),
        }
    }
}

impl TargetInspector {
    /// Call once.
    pub fn allow(&self, channels: usize) {
        self.channels.add_permits(channels);
    }

    pub async fn describe(&self, task_config: &TaskConfig, wanted_ranges: usize) -> Result<Target> {
        let task: WriteTask = task_config.config()?;
        let _channel = self.channels.acquire().await.map_err(Error::fatal)?;
        let mut connection = self.borrow(task.endpoint).await?;
        let Destination { task, placement, .. } =
            Destination::open(&self.shared, &mut connection, task).await?;
        let width = placement.len();
        let columns: Vec<_> = placement
            .into_iter()
            .enumerate()
            .filter_map(|(at, column)| Some((at, column?)))
            .collect();
        let place = |name: &str| columns.iter().position(|(_, column)| column.name == name);
        let indexes = indexes::list(&mut connection.conn, &task.table).await?;
        let mut keys = indexes.iter().filter(|index| index.identifies_rows());
        let key: Vec<_> =
            keys.find_map(|index| index.columns().map(place).collect()).unwrap_or_default();
        let ranges = match key.first().map(|&first| &columns[first].1) {
            Some(first) if wanted_ranges > 1 && splits_well(first) => {
                key_ranges(
                    &mut connection.conn,
                    &task.table,
                    &identifier(&first.name),
                    wanted_ranges,
                )
                .await?
            }
            _ => vec![None],
        };
        self.give_back(task.endpoint, connection).await?;
        let began_empty = task.initial_state.is_some_and(|initial_state| initial_state.was_empty);
        Ok(Target {
            endpoint: task.endpoint,
            table: task.table,
            columns,
            width,
            key,
            ranges,
            began_empty,
        })
    }

    pub async fn each_row(
        &self,
        target: &Target,
        query: &str,
        take: impl FnMut(Vec<Option<String>>) + Send,
    ) -> Result<()> {
        let _channel = self.channels.acquire().await.map_err(Error::fatal)?;
        let mut connection = self.borrow(target.endpoint).await?;
        connection
            .conn
            .each_row(query, take)
            .await
            .map_err(|error| Error::from(error).at("the target"))?;
        self.give_back(target.endpoint, connection).await
    }

    pub async fn close(&self) {
        let connections = std::mem::take(&mut *self.idle());
        for (_, connection) in connections {
            connection.conn.close().await;
        }
    }

    async fn borrow(&self, endpoint: usize) -> Result<TargetConnection> {
        let idle = self.idle().pop();
        match idle {
            Some((at, connection)) if at == endpoint => return Ok(connection),
            Some((_, connection)) => connection.conn.close().await,
            None => {}
        }
        TargetConnection::open(
            &self.shared.config,
            self.shared.endpoint(endpoint)?,
            Purpose::Inspecting,
        )
        .await
    }

    async fn give_back(&self, endpoint: usize, mut connection: TargetConnection) -> Result<()> {
        // Each query must see the table as it is then, and leave no lock for postSql to meet.
        connection.conn.run("ROLLBACK").await?;
        self.idle().push((endpoint, connection));
        Ok(())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(usize, TargetConnection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn splits_well(column: &TableColumn) -> bool {
    matches!(
        column.kind,
        TargetType::Integer { .. }
            | TargetType::Text { size: Some(_), .. }
            | TargetType::Bytes { size: Some(_) }
    )
}
