//! Takes the log's events in order, and commits whole transactions together with their position.

mod rows;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use datax_binlog::{Checkpoint, Event, KnownColumns, LogReader, Statement};
use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::LogPosition;
use datax_mysql_client::json_literal;
use datax_mysql_client::sql::excerpt;
use tokio::time::Instant;
use tracing::{info, warn};

use super::batch::Batch;
use super::table::ReplayedTable;
use super::window::Window;
use super::xa::XaRows;
use crate::impact::{Impact, Scope};
use crate::lag::Progress;
use crate::owner::Owner;
use crate::source::SourceServer;
use crate::state::{Record, State};

/// How often it commits while events keep coming.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);
/// How often a position is stored that has only passed other databases' changes.
const IDLE_CHECKPOINT: Duration = Duration::from_secs(10);

pub enum Until {
    Position(LogPosition),
    Time(Instant),
}

pub struct Replay<'a> {
    pub databases: Databases,
    pub options: &'a RunOptions,
    pub server: SourceServer,
    pub owner: Owner,
    /// The record as it will be at the next commit.
    pub record: Record,
    /// How many events so far have changed the followed database.
    pub changes: u64,
    /// How many of the `changes` may have changed a definition.
    pub schema_changes: u64,
    /// What the source has defined during this run, and the target has refused.
    pub lost: BTreeSet<String>,
    /// Present while a snapshot is being aligned.
    pub window: Option<Window>,
    progress: &'a RefCell<Progress>,
    saved: (State, Option<Checkpoint>, Instant),
    log: Option<LogReader>,
    tables: HashMap<String, Rc<ReplayedTable>>,
    known_columns: KnownColumns,
    batches: BTreeMap<String, (Rc<ReplayedTable>, Batch)>,
    batched_bytes: usize,
    /// Changes of rows since the last commit, and whether any has been sent.
    uncommitted_rows: u64,
    has_written: bool,
    /// The tables of the source's open transaction.
    touched: BTreeSet<String>,
    xa: XaRows,
    has_warned_of_statements: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        databases: &Databases,
        options: &'a RunOptions,
        server: SourceServer,
        (owner, record): (Owner, Record),
        progress: &'a RefCell<Progress>,
    ) -> Self {
        let replay = Self {
            databases: record.followed(databases),
            options,
            server,
            owner,
            changes: 0,
            schema_changes: 0,
            lost: BTreeSet::new(),
            window: None,
            progress,
            saved: (record.state.clone(), record.checkpoint.clone(), Instant::now()),
            record,
            log: None,
            tables: HashMap::new(),
            known_columns: KnownColumns::default(),
            batches: BTreeMap::new(),
            batched_bytes: 0,
            uncommitted_rows: 0,
            has_written: false,
            touched: BTreeSet::new(),
            xa: XaRows::default(),
            has_warned_of_statements: false,
        };
        replay.publish(0);
        replay
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { source: &self.server.source, map: &self.databases.map, state: &self.record.state }
    }

    /// Applies all that the source has logged by now.
    pub async fn catch_up(&mut self) -> Result<()> {
        let end = self.server.log_end().await?;
        self.run(Until::Position(end)).await
    }

    /// Stops between two transactions, with all before committed. Without a checkpoint it does nothing.
    pub async fn run(&mut self, until: Until) -> Result<()> {
        let Some(start) = self.record.checkpoint.clone() else { return Ok(()) };
        let mut log = match self.log.take() {
            Some(log) => log,
            None => LogReader::open(&self.server.source, start, self.known_columns.clone()).await?,
        };
        let mut is_between = true;
        while !(is_between && self.has_reached(&until)) {
            let mut event = log.try_next();
            if is_between
                && (event.is_none()
                    || self.has_written && self.saved.2.elapsed() >= COMMIT_INTERVAL)
            {
                self.commit_if_changed().await?;
            }
            if event.is_none() {
                event = match until {
                    Until::Time(end) if is_between => {
                        tokio::time::timeout_at(end, log.next()).await.ok().transpose()?
                    }
                    _ => Some(log.next().await?),
                };
            }
            let Some(event) = event else { break };
            is_between = matches!(event, Event::Boundary(_));
            self.take(event).await?;
        }
        self.log = Some(log);
        self.commit_if_changed().await
    }

    fn has_reached(&self, until: &Until) -> bool {
        match until {
            Until::Position(end) => self
                .record
                .checkpoint
                .as_ref()
                .is_some_and(|at| at.position >= *end && at.is_confirmed()),
            Until::Time(end) => Instant::now() >= *end,
        }
    }

    async fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Boundary(at) => {
                self.window.iter_mut().for_each(|window| window.pass_boundary(&at));
                self.record.checkpoint = Some(at);
                self.touched.clear();
            }
            Event::Rows(rows) => {
                let Some(table) = self.scope().name_for(rows.table()) else { return Ok(()) };
                self.changes += 1;
                self.touched.insert(table);
                if let Some(rows) = self.xa.park(rows) {
                    self.apply(rows).await?;
                }
            }
            Event::Statement(statement) => self.statement(&statement)?,
            Event::Undone if self.xa.discard_open() => {}
            Event::Undone => self.mark_each_stale(
                self.touched.clone(),
                "the source has logged rows of it and then rolled them back",
            ),
            Event::XaBegun => self.xa.begin(),
            Event::XaPrepared { xid } => {
                self.record.state.prepared.insert(xid.clone(), self.touched.clone());
                self.xa.prepare(xid);
            }
            Event::XaEnded { xid, is_committed, .. } => self.end_xa(&xid, is_committed).await?,
        }
        Ok(())
    }

    async fn end_xa(&mut self, xid: &str, is_committed: bool) -> Result<()> {
        let tables = self.record.state.prepared.remove(xid).unwrap_or_else(|| self.followed());
        self.changes += u64::from(!tables.is_empty());
        match self.xa.take(xid) {
            _ if !is_committed => {}
            Some(events) => {
                for rows in events {
                    self.apply(rows).await?;
                }
            }
            None => self.mark_each_stale(
                tables,
                "an XA transaction has committed whose rows this run does not hold",
            ),
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let (impact, text) =
            (self.scope().impact(statement), String::from_utf8_lossy(&statement.text));
        self.changes += u64::from(!matches!(impact, Impact::None | Impact::DistantRows));
        match impact {
            Impact::None => {}
            Impact::Schema(tables) => {
                self.note_new_schema();
                self.window.iter_mut().for_each(|window| window.altered.extend(tables.clone()));
                self.record.state.trace_masks(&tables, &statement.text);
                tables
                    .iter()
                    .for_each(|table| self.mark_stale(table, "the source has run DDL on it"));
            }
            Impact::NearbyRows => self.mark_each_stale(
                self.followed(),
                "a session has logged a statement and not its rows",
            ),
            Impact::DistantRows => {
                if !std::mem::replace(&mut self.has_warned_of_statements, true) {
                    warn!(target: "Follow", "A session in another database logs statements and not rows. If its triggers or routines write to followed tables, only verify and cutover will see it.");
                }
            }
            Impact::DropsDatabase => {
                return Err(Error::fatal(
                    "the source's database has been dropped, and the target is left as it was; if it exists again, add --restart to make the target equal to it",
                ));
            }
            Impact::FollowedRows => {
                return Err(Error::fatal(format_args!(
                    "the source has logged a statement and not its rows, which cannot be applied exactly: [{}]. Set binlog_format to ROW in that client, and run copy --follow with --restart, which repairs the target in place",
                    if self.databases.map.rules.has_masks() {
                        "not shown, as it may hold masked values".to_owned()
                    } else {
                        excerpt(&text)
                    }
                )));
            }
        }
        Ok(())
    }

    /// Marks the table stale. Its cascades are no longer run, so their tables become stale too.
    pub fn mark_stale(&mut self, table: &str, cause: &str) {
        if !self.record.state.stale.contains(table) {
            info!(target: "Follow", "{table} will be compared and repaired, as {cause}.");
        }
        let tables = self.record.state.with_descendants(table);
        self.window.iter_mut().for_each(|window| window.add_untraced(tables.clone()));
        for table in tables {
            self.batches.remove(&table);
            self.record.state.stale.insert(table);
        }
    }

    fn note_new_schema(&mut self) {
        self.record.state.has_new_schema = true;
        self.schema_changes += 1;
    }

    fn mark_each_stale(&mut self, tables: BTreeSet<String>, cause: &str) {
        tables.iter().for_each(|table| self.mark_stale(table, cause));
    }

    fn followed(&self) -> BTreeSet<String> {
        self.record.state.followed.keys().cloned().collect()
    }

    async fn commit_if_changed(&mut self) -> Result<()> {
        let (state, checkpoint, at) = &self.saved;
        let has_moved = *checkpoint != self.record.checkpoint && at.elapsed() >= IDLE_CHECKPOINT;
        if self.uncommitted_rows > 0 || has_moved || *state != self.record.state {
            return self.commit("").await;
        }
        self.publish(0);
        Ok(())
    }

    /// Call only between two of the source's transactions. `more` are further assignments to the record.
    pub async fn commit(&mut self, more: &str) -> Result<()> {
        if !self.batches.is_empty() {
            self.flush().await?;
        }
        let Record { phase, checkpoint, state, .. } = &self.record;
        let mut assignments = format!(
            ", phase = '{}', checkpoint = {}{more}",
            phase.name(),
            json_literal(checkpoint)
        );
        if *state != self.saved.0 {
            assignments += &format!(", state = {}", json_literal(state));
            self.saved.0 = state.clone();
        }
        self.owner
            .commit(&assignments)
            .await
            .map_err(|error| error.at(self.databases.target.endpoint.place()))?;
        (self.saved.1, self.saved.2, self.has_written) =
            (checkpoint.clone(), Instant::now(), false);
        let rows = std::mem::take(&mut self.uncommitted_rows);
        self.publish(rows);
        Ok(())
    }

    fn publish(&self, rows: u64) {
        let (Record { phase, checkpoint, state, .. }, mut progress) =
            (&self.record, self.progress.borrow_mut());
        progress.phase = phase.name();
        progress.position = checkpoint.as_ref().map(|at| at.position.clone());
        progress.stale_tables = state.stale.iter().cloned().collect();
        progress.rows += rows;
    }
}
