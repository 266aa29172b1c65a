//! `datax-rs status`. It only reads, and needs no follower to be alive.

use datax_database::Databases;
use datax_engine::Result;
use datax_mysql_client::LogPosition;
use serde::Serialize;

use super::session::{look, not_followed};
use crate::impact::Scope;
use crate::scan::Scan;
use crate::source::SourceServer;
use crate::state::Phase;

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
}

pub async fn status(databases: &Databases) -> Result<Status> {
    let (record, follower_running) =
        look(databases).await?.ok_or_else(|| not_followed(databases))?;
    let mut lag_seconds = None;
    if let Some(from) = record.checkpoint.as_ref().filter(|_| record.phase != Phase::CutOver) {
        let mut server = SourceServer::connect(&databases.source.endpoint).await?;
        server.check(&record).await?;
        let end = server.log_end().await?;
        let now: f64 = server.conn.row("SELECT UNIX_TIMESTAMP(NOW(6))").await?;
        let scope = Scope {
            source: &server.source,
            map: &record.followed(databases).map,
            state: &record.state,
        };
        let first = Scan::start(scope, from, end).await?.first_change(scope).await?;
        lag_seconds =
            Some(first.map_or(0.0, |micros| {
                ((now - micros as f64 / 1e6) * 1000.0).ceil().max(1.0) / 1000.0
            }));
        server.conn.close().await;
    }
    Ok(Status {
        phase: record.phase.name(),
        follower_running,
        position: record.checkpoint.map(|at| at.position),
        lag_seconds,
        stale_tables: record.state.stale.into_iter().collect(),
        verified_at: record.verified.map(|at| at.position),
        receipt: record.receipt,
    })
}

impl Status {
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
        lines.into_iter().chain(self.receipt.clone()).collect::<Vec<_>>().join("\n")
    }
}
