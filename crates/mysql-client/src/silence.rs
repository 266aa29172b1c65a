//! Tells a dead connection from a slow statement, by asking the server on a new connection.
//!
//! The socket cannot tell: a proxy keeps it alive, and back-pressure stalls it as a lost route does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mysql_async::prelude::Queryable;
use tokio::time::{Instant, sleep, timeout};

use crate::endpoint::Endpoint;
use crate::error::{DbError, DbResult};

/// The silence before the first question. With the three below, a verdict takes under a minute.
pub const PATIENCE: Duration = Duration::from_secs(20);
const DOUBTS: u32 = 3;
const DOUBT_PAUSE: Duration = Duration::from_secs(4);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(8);
/// A balancer may lead each new connection to another server.
const SEARCHES: usize = 8;
const FIRST_NOTICE: Duration = Duration::from_secs(55);
const NOTICE_INTERVAL: Duration = Duration::from_secs(300);
/// The states in which MySQL's and MariaDB's threads wait for their client.
const AWAITING_CLIENT: [&str; 4] =
    ["Sending to client", "Receiving from client", "Writing to net", "Reading from net"];

enum Finding {
    /// The server's thread is working, in this state.
    Working(String),
    Unknown,
    Gone,
    AwaitsClient,
    Unreachable,
}

/// Goes on with a `wait` that has lasted for [`PATIENCE`]. The connection holds the lock `lock_name`.
pub async fn unless_dead<T>(
    mut wait: impl Future<Output = T> + Unpin,
    endpoint: &Endpoint,
    lock_name: Option<&str>,
) -> DbResult<T> {
    let has_moved = AtomicBool::new(false);
    // In this set it is polled only when its own socket wakes it.
    let mut waiting = FuturesUnordered::from_iter([std::future::poll_fn(|context| {
        has_moved.store(true, Ordering::Relaxed);
        std::pin::Pin::new(&mut wait).poll(context)
    })]);
    tokio::select! {
    biased;
    Some(answer) = waiting.next() => Ok(answer),
    cause = death(endpoint, lock_name, &has_moved) => Err(DbError::Connection(format!("it went silent, and {cause}"))),
    }
}

/// Ends with the reason to take the connection for dead.
async fn death(endpoint: &Endpoint, lock_name: Option<&str>, has_moved: &AtomicBool) -> String {
    let (mut doubts, mut since, mut notice_after) = (0, Instant::now() - PATIENCE, FIRST_NOTICE);
    has_moved.store(false, Ordering::Relaxed);
    loop {
        let finding = timeout(QUESTION_TIMEOUT, search(endpoint, lock_name))
            .await
            .unwrap_or(Finding::Unreachable);
        let (doubt, activity) = match &finding {
            Finding::Working(state) => (false, state.as_str()),
            Finding::Unknown => (false, "it cannot say what that connection is doing"),
            Finding::Gone => (true, "the server at that address no longer has it"),
            Finding::AwaitsClient => (true, "the server is waiting for this side as well"),
            Finding::Unreachable => (true, "no new connection reaches the server"),
        };
        doubts = if doubt { doubts + 1 } else { 0 };
        if has_moved.swap(false, Ordering::Relaxed) {
            (doubts, since, notice_after) = (0, Instant::now(), FIRST_NOTICE);
        } else if doubts == DOUBTS {
            return activity.to_owned();
        } else if since.elapsed() >= notice_after {
            notice_after += NOTICE_INTERVAL;
            tracing::warn!(target: "Connection", "Waiting for {} for {} s so far: {activity}.", endpoint.place(), since.elapsed().as_secs());
        }
        sleep(if doubts == 0 { PATIENCE } else { DOUBT_PAUSE }).await;
    }
}

async fn search(endpoint: &Endpoint, lock_name: Option<&str>) -> Finding {
    for _ in 0..SEARCHES {
        match ask(endpoint, lock_name).await {
            Ok(Finding::Gone) => {}
            Ok(finding) => return finding,
            Err(DbError::Connection(_)) => return Finding::Unreachable,
            Err(_) => return Finding::Unknown,
        }
    }
    Finding::Gone
}

async fn ask(endpoint: &Endpoint, lock_name: Option<&str>) -> DbResult<Finding> {
    let mut conn = endpoint.without_database().connect_mysql_async().await?;
    let query = format!(
        "SELECT CONNECTION_ID(), holder, COMMAND, STATE FROM (SELECT IS_USED_LOCK('{}') holder) locks \
LEFT JOIN information_schema.PROCESSLIST ON ID = holder",
        lock_name.unwrap_or("-")
    );
    type Answer = (u64, Option<u64>, Option<String>, Option<String>);
    let answer = conn.query_first(query).await?.map(mysql_async::from_row_opt::<Answer>);
    // A proxy that reads SQL has ids of its own, and may run a statement on any thread.
    let is_direct = |id: u64| id as u32 == conn.id();
    let finding = match answer {
        Some(Ok((id, holder, command, state))) if lock_name.is_some() && is_direct(id) => {
            match (holder, command, state.unwrap_or_default()) {
                (None, ..) => Finding::Gone,
                (_, None, _) => Finding::Unknown,
                (_, Some(command), state)
                    if command == "Sleep" || AWAITING_CLIENT.contains(&state.as_str()) =>
                {
                    Finding::AwaitsClient
                }
                (Some(holder), _, state) => {
                    Finding::Working(format!("its connection {holder} is in the state {state:?}"))
                }
            }
        }
        _ => Finding::Unknown,
    };
    let _ = conn.disconnect().await;
    Ok(finding)
}
