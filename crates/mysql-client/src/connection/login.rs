//! How a connection begins and ends.

use std::time::{Duration, Instant};

use datax_engine::{Backoff, Error, Result};
use futures_util::future::BoxFuture;
use mysql_async::Conn;

use super::Connection;
use crate::endpoint::Endpoint;
use crate::error::{DbResult, Fault};
use crate::kill_on_drop::KillOnDrop;
use crate::link::FAR;
use crate::sql::identifier;

/// How long a server that cannot be reached at the start is waited for.
pub const CONNECT_WINDOW: Duration = Duration::from_secs(5);

impl Connection {
    /// Tries again while the server cannot be reached; a refused login fails at once.
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut backoff = Backoff::new(CONNECT_WINDOW);
        loop {
            match Self::connect_once(endpoint).await {
                Err(error) if error.fault() == Fault::Connection && backoff.pause().await => {}
                result => return result.map_err(|error| Error::from(error).at(endpoint.place())),
            }
        }
    }

    pub fn connect_once(endpoint: &Endpoint) -> BoxFuture<'_, DbResult<Self>> {
        Box::pin(async move {
            if let Some(spare) = endpoint.spares().take(endpoint.compresses()).await {
                let mut conn = Self::of(spare, endpoint);
                match conn.resume(endpoint).await {
                    Ok(true) => return Ok(conn),
                    // A login meets the same fault, and knows what to do about it.
                    _ => conn.disconnect().await,
                }
            }
            let mut conn = Self::of(endpoint.connect_mysql_async().await?, endpoint);
            conn.set_up(endpoint).await.map(|()| conn)
        })
    }

    /// Begins that many logins for the connections that are about to be wanted.
    pub fn log_in_ahead(endpoint: &Endpoint, count: usize) {
        endpoint.spares().fill(endpoint, count);
    }

    fn of(conn: Conn, endpoint: &Endpoint) -> Self {
        Self {
            conn,
            kill_on_drop: KillOnDrop::new(endpoint),
            round_trip: Duration::MAX,
            has_run_job_statements: false,
            entered: None,
        }
    }

    async fn set_up(&mut self, endpoint: &Endpoint) -> DbResult<()> {
        let statements = [endpoint.own_settings(), self.kill_on_drop.lock_statement()];
        let mut outcomes = self.run_each(&statements).await?.into_iter();
        outcomes.next().unwrap_or(Ok(()))?;
        self.kill_on_drop.note_lock(outcomes.next().unwrap_or(Ok(())))
    }

    /// Sets a spare up, and says whether its session now equals a new one. A reset does not run
    /// `init_connect`, and nothing leaves a database.
    async fn resume(&mut self, endpoint: &Endpoint) -> DbResult<bool> {
        let (entry, is_in_place) = match endpoint.database() {
            Some(database) => (format!("USE {}", identifier(database)), "TRUE"),
            None => ("DO 0".to_owned(), "DATABASE() IS NULL"),
        };
        let statements = format!(
            "{entry}; {}; {}; SELECT @@init_connect = '' AND {is_in_place}",
            endpoint.own_settings(),
            self.kill_on_drop.lock_statement()
        );
        let answer = self.rows_among::<bool>(&statements).await?;
        self.kill_on_drop.note_lock(Ok(()))?;
        Ok(answer == [true])
    }

    pub(super) fn note_answer(&mut self, asked: Instant) {
        self.round_trip = self.round_trip.min(asked.elapsed());
    }

    /// Whether the connection compresses its packets.
    pub fn is_compressed(&self) -> bool {
        self.conn.opts().compression().is_some()
    }

    /// Ends the session, which rolls back an open transaction.
    pub fn close(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            match self.round_trip >= FAR && !self.is_broken() && !self.has_run_job_statements {
                true => self.kill_on_drop.endpoint.spares().keep(self.conn),
                false => self.disconnect().await,
            }
        })
    }

    /// Ends the session, and does not keep the connection as a spare.
    pub async fn disconnect(self) {
        if !self.is_broken() {
            let _ = self.conn.disconnect().await;
        }
    }
}
