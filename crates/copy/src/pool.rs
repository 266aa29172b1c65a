//! Connections to one side, for work on many tables at once.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::{Error, ErrorKind, PauseSignal, Result};
use datax_mysql_client::{Connection, Endpoint};
use datax_mysql_schema::prepare_to_define;
use futures_util::{StreamExt, TryStreamExt};

/// Otherwise MySQL 8 may answer with sizes and counters that are a day old.
const FRESH_FIGURES: &str =
    "SET sql_quote_show_create = 1 /*!80003 , information_schema_stats_expiry = 0 */";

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

    /// The answers are in the order of the items.
    pub async fn each<T, R>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(&mut Connection, T) -> Result<R>,
    ) -> Result<Vec<R>> {
        self.gather(items, work, |answer| answer).await
    }

    /// Goes on past an item that fails, unless the server is out of reach.
    pub async fn try_each<T, R>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(&mut Connection, T) -> Result<R>,
    ) -> Result<Vec<Result<R>>> {
        self.gather(items, work, |answer| match answer {
            Err(error) if error.kind != ErrorKind::Fatal => Err(error),
            answer => Ok(answer),
        })
        .await
    }

    async fn gather<T, R, A>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(&mut Connection, T) -> Result<R>,
        take: fn(Result<R>) -> Result<A>,
    ) -> Result<Vec<A>> {
        let work = &work;
        let one = |(index, item)| async move {
            Ok::<_, Error>((index, take(self.with(async |conn| work(conn, item).await).await)?))
        };
        let working = futures_util::stream::iter(items.into_iter().enumerate().map(one));
        let mut answers: Vec<(usize, A)> =
            working.buffer_unordered(self.size).try_collect().await?;
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    pub async fn close(&self) {
        let conns = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(conns.into_iter().map(Connection::close)).await;
    }

    async fn connect(&self) -> Result<Connection> {
        let mut conn = Connection::connect(&self.endpoint).await?;
        prepare_to_define(&mut conn).await?;
        conn.run(FRESH_FIGURES).await?;
        Ok(conn)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
