//! What a far server changes: more channels, and compressed writes.

use std::time::Duration;

use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult, Endpoint};
use tracing::info;

use crate::databases::Databases;

/// A channel mostly waits for a far server, so each such delay gets as many channels again.
const DELAY_STEP: Duration = Duration::from_millis(20);
const MAX_CHANNELS: usize = 16;
/// A channel can take two connections on a side, and at least as many are left to others.
const CONNECTIONS_PER_CHANNEL: usize = 4;

impl Databases {
    /// Compresses for a far target, unless its URL says otherwise. If it `may_add_channels`, does so for
    /// any far server, as far as both have connections to spare.
    pub async fn adapt_to_distance(&mut self, may_add_channels: bool) -> Result<()> {
        let ((source_delay, source_room), (target_delay, target_room)) = futures_util::try_join!(
            measure(&self.source.endpoint),
            measure(&self.target.endpoint)
        )?;
        self.target.endpoint.options().compresses.get_or_init(|| target_delay >= DELAY_STEP);
        let (delay, room) = (source_delay.max(target_delay), source_room.min(target_room));
        let wanted = self.channels * (1 + delay.div_duration_f64(DELAY_STEP) as usize);
        let channels = wanted.min(MAX_CHANNELS).min(room / CONNECTIONS_PER_CHANNEL);
        if may_add_channels && channels > self.channels {
            info!(target: "Engine", "A round trip takes {} ms, so {channels} channels are used.", delay.as_millis());
            self.channels = channels;
        }
        Ok(())
    }
}

/// The round trip, and how many more connections the server would give this login.
async fn measure(endpoint: &Endpoint) -> Result<(Duration, usize)> {
    let mut conn = Connection::connect(&endpoint.without_database()).await?;
    let room = spare_connections(&mut conn)
        .await
        .map_err(|error| Error::from(error).at(endpoint.place()))?;
    let round_trip = conn.round_trip;
    conn.close().await;
    Ok((round_trip, room))
}

async fn spare_connections(conn: &mut Connection) -> DbResult<usize> {
    let queries = "SHOW GLOBAL STATUS LIKE 'Threads_connected'; \
        SHOW SESSION VARIABLES WHERE Variable_name IN ('max_connections', 'max_user_connections')";
    let answers: Vec<(String, String)> =
        unless_refused(conn.rows_among(queries).await)?.unwrap_or_default();
    let number = |wanted: &str| {
        answers
            .iter()
            .find(|(name, _)| name == wanted)
            .and_then(|(_, value)| value.parse().ok())
            .unwrap_or(0usize)
    };
    let free = number("max_connections").saturating_sub(number("Threads_connected"));
    Ok(match number("max_user_connections") {
        0 => free,
        own => free.min(own),
    })
}
