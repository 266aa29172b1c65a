//! Fits a command to its servers: more channels for a far one, fewer for a busy one, and fewer bytes on a
//! slow link.

use std::collections::HashMap;
use std::time::Duration;

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::link::{self, FAR};
use datax_mysql_client::{Connection, DbResult, Endpoint, Fault};
use tracing::info;

use crate::databases::Databases;

const CHANNELS_PER_STEP: usize = 4;
const MAX_CHANNELS: usize = 16;
/// A channel can take two connections on a side, and at least as many are left to others.
const CONNECTIONS_PER_CHANNEL: usize = 4;
/// A command holds up to this many beside its channels, for its locks, the log and its questions.
const FIXED_CONNECTIONS: usize = 4;
/// Even a channel of small tables has about this much on its way, so a link that holds less gains nothing
/// from another.
const BYTES_IN_FLIGHT: f64 = 6000.0;
/// Under 120 Mbit/s, sending rows takes longer than compressing or hashing them.
const SLOW_BYTES_A_SECOND: f64 = 15e6;
/// Each such number of other clients' running statements takes a share of the channels.
const BUSY_THREADS: usize = 16;
/// For a server that does not say: room for the default channels, and no more.
const UNKNOWN_CONNECTIONS: usize = FIXED_CONNECTIONS + CHANNELS_PER_STEP * CONNECTIONS_PER_CHANNEL;
const MIN_CHANNELS: usize = 2;
/// A survey uses this many connections on a side.
const FIRST_CONNECTIONS: usize = 3;

struct Server {
    round_trip: Duration,
    /// Bytes a second, as far as that was worth measuring.
    throughput: f64,
    /// How many more connections it would give this login.
    spare_connections: usize,
    /// How many statements of other clients it is running.
    running: usize,
}

impl Databases {
    /// Changes only what the user has left open. A server that is out of reach changes nothing, as the
    /// command knows how long to wait for it.
    pub async fn adapt_to_servers(
        &mut self,
        chooses_channels: bool,
        compares_rows: bool,
        options: &mut RunOptions,
    ) -> Result<()> {
        let chooses_checksums = compares_rows && options.use_checksums.is_none();
        let (Some(source), Some(target)) = futures_util::try_join!(
            Server::measure(&self.source.endpoint, false, chooses_checksums),
            Server::measure(&self.target.endpoint, true, chooses_checksums)
        )?
        else {
            return Ok(());
        };
        if chooses_checksums && (source.has_slow_link() || target.has_slow_link()) {
            info!(target: "Engine", "A server is far, or its link is slow, so rows are compared by checksums first.");
            options.use_checksums = Some(true);
        }
        if target.round_trip >= FAR {
            self.logins_ahead = target.spare_connections / CONNECTIONS_PER_CHANNEL;
        }
        if chooses_channels {
            self.choose_channels([source, target]);
        }
        Ok(())
    }

    /// Begins the logins of a far target's channels, so that they do not wait for them.
    pub fn log_in_ahead(&self) {
        Connection::log_in_ahead(&self.target.endpoint, self.channels.min(self.logins_ahead));
    }

    fn choose_channels(&mut self, [source, target]: [Server; 2]) {
        let wanted = source.channels().max(target.channels());
        let spare = source.spare_connections.min(target.spare_connections);
        let room = spare.saturating_sub(FIXED_CONNECTIONS) / CONNECTIONS_PER_CHANNEL;
        let far = wanted.max(self.channels).min(room.max(1));
        let running = source.running.max(target.running);
        let channels = (far / (1 + running / BUSY_THREADS)).max(MIN_CHANNELS.min(far));
        if channels < far {
            let side = if source.running == running { "source" } else { "target" };
            info!(target: "Engine", "The {side} is running {running} statements of other clients, so {channels} channels are used.");
        } else if channels < self.channels {
            info!(target: "Engine", "A server has only {spare} connections left for this login, so {channels} channels are used.");
        } else if channels > self.channels {
            let delay = source.round_trip.max(target.round_trip).as_millis();
            info!(target: "Engine", "A round trip takes {delay} ms, so {channels} channels are used.");
        }
        self.channels = channels;
    }
}

impl Server {
    /// A near server's link is measured only for a choice: of checksums, or for a target, of compression.
    async fn measure(
        endpoint: &Endpoint,
        is_target: bool,
        chooses_checksums: bool,
    ) -> Result<Option<Self>> {
        let measuring = async {
            let mut conn = Connection::connect_once(&endpoint.without_database()).await?;
            let (mut server, max_packet) = Self::ask(&mut conn).await?;
            let compresses = is_target.then_some(&endpoint.options().compresses);
            let is_far = server.round_trip >= FAR;
            if is_far {
                compresses.map(|compresses| compresses.set(true));
                let count =
                    FIRST_CONNECTIONS.min(server.spare_connections / CONNECTIONS_PER_CHANNEL);
                Connection::log_in_ahead(endpoint, count);
            }
            if is_far || chooses_checksums || compresses.is_some_and(|it| it.get().is_none()) {
                server.measure_link(&mut conn, max_packet).await?;
            }
            compresses.map(|compresses| compresses.set(server.has_slow_link()));
            conn.disconnect().await;
            DbResult::Ok(server)
        };
        match measuring.await {
            Err(error) if error.fault() == Fault::Connection => Ok(None),
            outcome => outcome.map(Some).map_err(|error| Error::from(error).at(endpoint.place())),
        }
    }

    /// Also gives the server's `max_allowed_packet`, or 0.
    async fn ask(conn: &mut Connection) -> DbResult<(Self, usize)> {
        let queries = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Threads_connected', 'Threads_running'); \
            SHOW SESSION VARIABLES WHERE Variable_name IN ('max_connections', 'max_user_connections', 'max_allowed_packet')";
        let answers: HashMap<String, String> =
            unless_refused(conn.rows_among(queries).await)?.into_iter().flatten().collect();
        let number = |name: &str| answers.get(name).and_then(|value| value.parse().ok());
        let [limit, own_limit, connected, running] =
            ["max_connections", "max_user_connections", "Threads_connected", "Threads_running"]
                .map(|name| number(name).unwrap_or(0usize));
        let free = if limit == 0 { UNKNOWN_CONNECTIONS } else { limit.saturating_sub(connected) };
        let server = Self {
            round_trip: link::round_trip(conn).await?,
            throughput: f64::INFINITY,
            spare_connections: if own_limit == 0 { free } else { free.min(own_limit) },
            // This question runs, and MySQL counts its idle event scheduler.
            running: running.saturating_sub(2),
        };
        Ok((server, number("max_allowed_packet").unwrap_or(0)))
    }

    async fn measure_link(&mut self, conn: &mut Connection, max_packet: usize) -> DbResult<()> {
        let enough = match self.round_trip >= FAR {
            true => MAX_CHANNELS as f64 * BYTES_IN_FLIGHT / self.round_trip.as_secs_f64(),
            false => SLOW_BYTES_A_SECOND,
        };
        if max_packet > 0 {
            let measured = unless_refused(link::throughput(conn, enough, max_packet / 2).await)?;
            self.throughput = measured.unwrap_or(f64::INFINITY);
        }
        Ok(())
    }

    /// A new connection to a far server starts slowly whatever the link, so that counts as slow.
    fn has_slow_link(&self) -> bool {
        self.round_trip >= FAR || self.throughput < SLOW_BYTES_A_SECOND
    }

    /// A channel mostly waits for a far server, so each step of distance adds some.
    fn channels(&self) -> usize {
        if self.round_trip < FAR {
            return 0;
        }
        let by_distance = CHANNELS_PER_STEP * (1 + self.round_trip.div_duration_f64(FAR) as usize);
        let by_link = self.throughput * self.round_trip.as_secs_f64() / BYTES_IN_FLIGHT;
        by_distance.min(by_link.ceil() as usize).min(MAX_CHANNELS)
    }
}
