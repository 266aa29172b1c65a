//! What the target's own log shows of writes that were not the follower's.

use std::collections::BTreeSet;

use datax_binlog::{Checkpoint, Event};
use datax_database::state::followed::TABLE;
use datax_database::{Databases, TableMap};
use datax_engine::{Error, Result};
use datax_mysql_client::LogPosition;

use super::cause_of;
use super::receipt::Receipt;
use crate::apply::Replay;
use crate::impact::{Impact, Scope};
use crate::requirements::missing_in_source;
use crate::scan::Scan;
use crate::server::Server;
use crate::state::{Mark, State, WayBack};

pub struct TargetLog {
    pub server: Server,
    /// The target before the final checks.
    start: Option<Mark>,
    /// Chooses the followed databases, by the target's names.
    map: TableMap,
    home: String,
}

#[derive(Default)]
pub struct Strays {
    /// The tables whose rows were written, and those that DDL has named.
    pub written: BTreeSet<String>,
    pub defined: BTreeSet<String>,
    pub has_triggers: bool,
    /// Whether a statement may have written any table, or the log may lack one.
    pub has_unplaced: bool,
}

impl TargetLog {
    pub async fn open(replay: &Replay<'_>) -> Result<Self> {
        let mut server = Server::connect(&replay.databases.target.endpoint).await?;
        let Databases { target, map: own, .. } = &replay.databases;
        let mut map = TableMap::between(target.database.clone().map(|name| [name.clone(), name]));
        map.databases = replay
            .record
            .state
            .databases
            .keys()
            .filter_map(|name| own.target_database(name))
            .map(str::to_owned)
            .collect();
        Ok(Self {
            start: server.mark().await?,
            server,
            map,
            home: replay.databases.home().to_owned(),
        })
    }

    /// From the `mark` until now. The inner error says why the log cannot be read.
    pub async fn strays_since(
        &mut self,
        mark: &Mark,
        state: &State,
    ) -> Result<Result<(Strays, LogPosition), String>> {
        let Some(from) = &mark.log_end else {
            return Ok(Err("has no binary log that this login may read".to_owned()));
        };
        match self.scan(from, state).await {
            Err(error) if !error.is_retryable() => {
                let cause = cause_of(&error);
                Ok(Err(format!("does not send its binary log to this login ({cause})")))
            }
            strays => strays.map(Ok),
        }
    }

    /// A transaction is the follower's if it writes the follower's record.
    async fn scan(&mut self, from: &LogPosition, state: &State) -> Result<(Strays, LogPosition)> {
        let (end, source) = (self.server.log_end().await?, &self.server.log);
        let state = State {
            followed: state.followed.clone(),
            objects: state.objects.clone(),
            databases: self.map.databases.iter().map(|name| (name.clone(), None)).collect(),
            ..State::default()
        };
        let scope = Scope { source, map: &self.map, state: &state };
        let mut scan = Scan::start(source, &from.clone().into(), end.clone()).await?;
        let (mut all, mut open, mut is_ours) = (Strays::default(), Strays::default(), false);
        let own_commit = format!("UPDATE {TABLE} SET commits");
        while let Some(event) = scan.next().await? {
            match event {
                Event::Rows(rows) if rows.table().table == TABLE.name => is_ours = true,
                Event::Rows(rows) => {
                    open.written.extend(scope.name_for(&scope.stored_name(rows.table().clone())))
                }
                Event::Statement(statement)
                    if statement.text.starts_with(own_commit.as_bytes()) =>
                {
                    is_ours |= source.is_same_name(&statement.database, &self.home);
                }
                Event::Statement(statement) => match scope.impact(&statement) {
                    Impact::None | Impact::AltersDatabase => {}
                    Impact::Object { is_trigger } => all.has_triggers |= is_trigger,
                    Impact::Tables(tables) => all.defined.extend(tables),
                    _ => open.has_unplaced = true,
                },
                // Its rows may have been logged before the start.
                Event::XaEnded { is_committed: true, .. } | Event::Crash { .. } => {
                    all.has_unplaced = true
                }
                Event::Boundary(_) => {
                    let ended = std::mem::take(&mut open);
                    if !std::mem::take(&mut is_ours) {
                        all.written.extend(ended.written);
                        all.has_unplaced |= ended.has_unplaced;
                    }
                }
                _ => {}
            }
        }
        all.written.retain(|table| state.followed.contains_key(table));
        Ok((all, end))
    }

    /// Fails if a followed table was written during the final checks. Otherwise records the way back.
    pub async fn close(mut self, replay: &mut Replay<'_>, receipt: &mut Receipt) -> Result<()> {
        let mut end = self.server.mark().await?.and_then(|mark| mark.log_end);
        if let Some(start) = self.start.take()
            && let Ok((strays, scanned)) = self.strays_since(&start, &replay.record.state).await?
        {
            if let Some(table) = strays.written.first() {
                return Err(Error::fatal(format_args!(
                    "not cut over, as something else has just written to {table} in the target; stop that, and run verify --repair"
                )));
            }
            end = Some(scanned);
        }
        let missing = missing_in_source(&mut self.server, &self.map)
            .await?
            .join(" ")
            .replace("In the source: ", "");
        receipt.way_back = match end {
            _ if replay.record.state.rules.has_masks() => {
                "none, as the target is masked.".to_owned()
            }
            _ if !replay.record.state.shards.is_empty() => {
                "none, as the target is a merge.".to_owned()
            }
            Some(_) if missing.is_empty() => {
                "the target can be followed from here, by copy --follow --reverse.".to_owned()
            }
            Some(_) => {
                format!("the target cannot be followed yet. Before it takes writes: {missing}")
            }
            None => format!(
                "the target cannot be followed from here, so --reverse will need --if-exists repair, and first: {missing}"
            ),
        };
        let Some(end) = end else { return Ok(()) };
        let mut checkpoint = Checkpoint::from(end);
        // The way back works without them, but for a failover before it begins.
        checkpoint.gtids = self.server.gtids_at(&checkpoint).await.ok().flatten();
        let mut others = self.server.databases(&TableMap::default()).await?;
        others.retain(|name| {
            self.map.is_server()
                && !self.map.databases.iter().any(|own| self.server.log.is_same_name(own, name))
        });
        replay.record.state.way_back = Some(WayBack {
            others,
            checkpoint,
            unlogged: self.server.unlogged().await?,
            server: self.server.log.server,
            databases: std::mem::take(&mut receipt.collations),
            collation: None,
            followed: std::mem::take(&mut receipt.fingerprints),
        });
        Ok(())
    }
}
