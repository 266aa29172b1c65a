//! Connections to one side, for work on many tables at once.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::{Error, PauseSignal, Result};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbError, Endpoint};
use datax_mysql_schema::{ListedTable, prepare_to_define};
use futures_util::{StreamExt, TryStreamExt};

/// For fewer definitions, another login would cost more than it saves.
const MIN_TABLES_PER_CONNECTION: usize = 50;

pub struct Pool {
    endpoint: Endpoint,
    size: usize,
    pause_signal: PauseSignal,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(endpoint: &Endpoint, size: usize, pause_signal: &PauseSignal) -> Self {
        Self {
            endpoint: endpoint.clone(),
            size,
            pause_signal: pause_signal.clone(),
            idle: Mutex::default(),
        }
    }

    pub async fn with<R>(&self, work: impl AsyncFnOnce(&mut Connection) -> Result<R>) -> Result<R> {
        self.pause_signal.released().await;
        let idle = self.idle().pop();
        let mut conn = match idle {
            Some(conn) => conn,
            None => self.connect().await?,
        };
        let answer =
            work(&mut conn).await.map_err(|error: Error| error.at(self.endpoint.place()))?;
        self.idle().push(conn);
        Ok(answer)
    }

    pub async fn with_in<R>(
        &self,
        database: &str,
        work: impl AsyncFnOnce(&mut Connection) -> Result<R>,
    ) -> Result<R> {
        self.with(async |conn| {
            conn.enter(database).await?;
            work(conn).await
        })
        .await
    }

    /// The answers are in the order of the items.
    pub async fn each<T, R>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(&mut Connection, T) -> Result<R>,
    ) -> Result<Vec<R>> {
        let work = &work;
        let one = |(index, item)| async move {
            Ok::<_, Error>((index, self.with(async |conn| work(conn, item).await).await?))
        };
        let working = futures_util::stream::iter(items.into_iter().enumerate().map(one));
        let mut answers: Vec<(usize, R)> =
            working.buffer_unordered(self.size).try_collect().await?;
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    /// Shares the `items` among the connections, in groups of at most `max`.
    pub async fn each_group<T>(
        &self,
        items: &[T],
        max: usize,
        work: impl AsyncFn(&mut Connection, &[T]) -> Result<()>,
    ) -> Result<()> {
        let groups = items.chunks(items.len().div_ceil(self.size).clamp(1, max));
        self.each(groups, work).await.map(drop)
    }

    /// Loads the definitions of the `tables`. Gives those that the server refuses, each with the cause.
    pub async fn load_definitions(
        &self,
        mut tables: Vec<&mut ListedTable>,
    ) -> Result<Vec<(TableName, Error)>> {
        let share = tables.len().div_ceil(self.size).max(MIN_TABLES_PER_CONNECTION);
        let databases = tables.chunk_by_mut(|one, other| one.name.database == other.name.database);
        let loading = self.each(
            databases.flat_map(|tables| tables.chunks_mut(share)),
            async |conn, tables| {
                conn.enter(&tables[0].name.database).await?;
                Ok(ListedTable::load_definitions(conn, tables).await?)
            },
        );
        let refused = loading.await?.into_iter().flatten();
        Ok(refused.map(|(name, error)| (name, self.at_server(error))).collect())
    }

    pub(crate) fn at_server(&self, error: DbError) -> Error {
        Error::from(error).at(self.endpoint.place())
    }

    pub async fn close(&self) {
        let conns = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(conns.into_iter().map(Connection::close)).await;
    }

    async fn connect(&self) -> Result<Connection> {
        let mut conn = Connection::connect(&self.endpoint).await?;
        prepare_to_define(&mut conn).await?;
        Ok(conn)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
