//! `datax-rs status`. It only reads, and needs no follower to be alive.

use std::time::Duration;

use datax_database::Databases;
use datax_engine::{Error, Result};
use datax_mysql_client::LogPosition;
use serde::Serialize;

use super::cutover::OldSource;
use super::records::{Given, locate};
use super::session::{look, not_followed};
use crate::impact::{Impact, Scope};
use crate::scan::Scan;
use crate::server::Server;
use crate::state::{Phase, Record};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub phase: &'static str,
    pub follower_running: bool,
    pub position: Option<LogPosition>,
    /// The age of the oldest change that is not applied. `None` before the first position, and after the cutover.
    pub lag_seconds: Option<f64>,
    pub stale_tables: Vec<String>,
    pub verified_at: Option<LogPosition>,
    pub receipt: Option<String>,
    /// Whether the old source has changed since the cutover. `None` before it, and if that is not known.
    pub source_changed: Option<bool>,
    #[serde(skip)]
    old_source: Option<OldSource>,
}

pub async fn status(databases: &Databases) -> Result<Status> {
    let databases = &locate(databases, Given::Urls).await?;
    let (mut record, follower_running) =
        look(databases).await?.ok_or_else(|| not_followed(databases))?;
    let (mut lag_seconds, mut old_source) = (None, None);
    if record.phase == Phase::CutOver {
        old_source = Some(OldSource::ask(databases, &record).await);
    } else if record.checkpoint.is_some() {
        lag_seconds = lag(databases, &mut record).await?;
    }
    Ok(Status {
        phase: record.phase.name(),
        follower_running,
        position: record.checkpoint.map(|at| at.position),
        lag_seconds,
        stale_tables: record.state.stale.into_iter().collect(),
        verified_at: record.verified.map(|verified| verified.at.position),
        source_changed: old_source.as_ref().and_then(OldSource::has_changed),
        old_source,
        receipt: record.receipt,
    })
}

async fn lag(databases: &Databases, record: &mut Record) -> Result<Option<f64>> {
    let mut server = Server::connect(&databases.source.endpoint).await?;
    server.resume(record).await?;
    let (end, now) = (server.log_end().await?, server.now().await?);
    let (Some(from), state) = (&record.checkpoint, &record.state) else { return Ok(None) };
    let scope = Scope { source: &server.log, map: &record.followed(databases).map, state };
    let unread =
        Scan::start(&server.log, from, end).await?.first_change(scope, Impact::is_change).await?;
    let first = state
        .needs_resync()
        .then(|| state.waiting_since.unwrap_or(now))
        .into_iter()
        .chain(unread)
        .min();
    server.conn.close().await;
    Ok(Some(
        first
            .map_or(0.0, |micros| now.saturating_sub(micros).div_ceil(1000).max(1) as f64 / 1000.0),
    ))
}

impl Status {
    /// Fails if the old source has changed since the cutover. Before it, and given a `max_lag`, fails
    /// unless a follower runs and is within that.
    pub fn check(&self, max_lag: Option<Duration>) -> Result<()> {
        let (Some(limit), None) = (max_lag, &self.old_source) else {
            return self.old_source.as_ref().map_or(Ok(()), OldSource::require_unchanged);
        };
        let cause = match self.lag_seconds {
            _ if !self.follower_running => "no follower is running; start copy --follow".to_owned(),
            None => "the first copy is not finished".to_owned(),
            Some(lag) if lag > limit.as_secs_f64() => {
                format!("the lag of {lag} s is more than {limit:?}")
            }
            Some(_) => return Ok(()),
        };
        Err(Error::fatal(cause).at("--max-lag"))
    }

    pub fn text(&self) -> String {
        let or =
            |value: Option<String>, otherwise: &str| value.unwrap_or_else(|| otherwise.to_owned());
        let stale = Some(self.stale_tables.join(", ").replace(char::is_control, " "))
            .filter(|names| !names.is_empty());
        let lines = [
            format!("Phase: {}", self.phase),
            format!("Follower: {}", if self.follower_running { "running" } else { "not running" }),
            format!(
                "Position: {}",
                or(self.position.as_ref().map(ToString::to_string), "none yet")
            ),
            format!(
                "Lag: {}",
                or(self.lag_seconds.map(|lag| format!("{lag} s")), "not measured in this phase")
            ),
            format!("Tables that await repair: {}", or(stale, "none")),
            format!(
                "Last clean verify: {}",
                or(self.verified_at.as_ref().map(|at| format!("at {at}")), "none")
            ),
        ];
        let since = self.old_source.as_ref().map(OldSource::line);
        lines.into_iter().chain(self.receipt.clone()).chain(since).collect::<Vec<_>>().join("\n")
    }
}
