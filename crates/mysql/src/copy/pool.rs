//! Connections to one side, for work on many tables at once.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_engine::{Brake, Error, Result};
use futures_util::{StreamExt, TryStreamExt};

use crate::endpoint::Endpoint;
use crate::link::Link;
use crate::schema::prepare_to_define;

/// Otherwise MySQL 8 may answer with sizes and counters that are a day old.
const FRESH_FIGURES: &str =
    "SET sql_quote_show_create = 1 /*!80003 , information_schema_stats_expiry = 0 */";

pub struct Pool {
    endpoint: Endpoint,
    size: usize,
    brake: Brake,
    idle: Mutex<Vec<Link>>,
}

impl Pool {
    pub fn new(endpoint: &Endpoint, size: usize, brake: &Brake) -> Self {
        Self { endpoint: endpoint.clone(), size, brake: brake.clone(), idle: Mutex::default() }
    }

    pub async fn with<R>(&self, work: impl AsyncFnOnce(&mut Link) -> Result<R>) -> Result<R> {
        self.brake.released().await;
        let idle = self.idle().pop();
        let mut link = match idle {
            Some(link) => link,
            None => self.connect().await?,
        };
        let answer =
            work(&mut link).await.map_err(|error: Error| error.at(self.endpoint.place()))?;
        self.idle().push(link);
        Ok(answer)
    }

    /// The answers are in the order of the items.
    pub async fn each<T, R>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(&mut Link, T) -> Result<R>,
    ) -> Result<Vec<R>> {
        let work = &work;
        let one = |(index, item)| async move {
            Ok::<_, Error>((index, self.with(async |link| work(link, item).await).await?))
        };
        let working = futures_util::stream::iter(items.into_iter().enumerate().map(one));
        let mut answers: Vec<(usize, R)> =
            working.buffer_unordered(self.size).try_collect().await?;
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    pub async fn close(&self) {
        let links = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(links.into_iter().map(Link::close)).await;
    }

    async fn connect(&self) -> Result<Link> {
        let mut link = Link::connect(&self.endpoint).await?;
        prepare_to_define(&mut link).await?;
        link.run(FRESH_FIGURES).await?;
        Ok(link)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Link>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
