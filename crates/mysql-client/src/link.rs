//! How far away a server is, and how many bytes its link carries.

use std::time::{Duration, Instant};

use crate::connection::Connection;
use crate::error::DbResult;

/// From this round trip on, a server counts as far.
pub const FAR: Duration = Duration::from_millis(20);
/// Small probes cost a quick link next to nothing. The last outlasts the delays of a busy machine.
const PROBE_BYTES: [usize; 5] = [32 << 10, 32 << 10, 32 << 10, 32 << 10, 256 << 10];
const PINGS: usize = 2;
const PROBING_TIME: Duration = Duration::from_millis(500);

/// The round trip. The answers so far took the server time too, which matters unless it is clearly far.
pub async fn round_trip(conn: &mut Connection) -> DbResult<Duration> {
    for _ in 0..PINGS {
        if conn.round_trip < 2 * FAR {
            conn.run("DO 0").await?;
        }
    }
    Ok(conn.round_trip)
}

/// Bytes a second, measured with an echo of at most `max_bytes`. A busy machine or a new TCP connection
/// can only make a probe slow, so the best counts, and one that shows `enough` ends the probing.
pub async fn throughput(conn: &mut Connection, enough: f64, max_bytes: usize) -> DbResult<f64> {
    let (began, round_trip, mut best) = (Instant::now(), conn.round_trip, 0.0);
    for bytes in PROBE_BYTES.map(|bytes| bytes.min(max_bytes)) {
        let text = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes));
        let (echo, sent) = (format!("SELECT '{text}' AS echo"), Instant::now());
        conn.run(&echo).await?;
        let seconds = sent.elapsed().saturating_sub(round_trip).as_secs_f64();
        best = f64::max(best, 2.0 * bytes as f64 / seconds);
        if best >= enough || began.elapsed() >= PROBING_TIME {
            break;
        }
    }
    Ok(best)
}
