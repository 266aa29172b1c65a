//! Takes the log's events in order, and commits whole transactions together with their position.

mod ddl;
mod flush;
mod held;
mod rows;
mod statements;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use datax_binlog::{Checkpoint, Event, KnownColumns, LogReader};
use datax_database::Databases;
use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{LogPosition, json_literal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::flush::Step;
use self::held::Held;
use super::table::ReplayedTable;
use super::window::Window;
use super::xa::XaRows;
use crate::ddl::Dialects;
use crate::impact::Scope;
use crate::lag::Progress;
use crate::owner::Owner;
use crate::resync::Unchanged;
use crate::server::Server;
use crate::state::{Record, State};

/// How often it commits while events keep coming.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);
/// How often a position is stored that has only passed other databases' changes.
const IDLE_CHECKPOINT: Duration = Duration::from_secs(10);

pub enum Until {
    Position(LogPosition),
    Time(Instant),
    Signal(CancellationToken),
}

pub struct Replay<'a> {
    pub databases: Databases,
    pub options: &'a RunOptions,
    pub server: Server,
    pub owner: Owner,
    /// The record as it will be at the next commit.
    pub record: Record,
    /// How many events so far have changed the followed database.
    pub changes: u64,
    /// How many of the `changes` may have changed a definition.
    pub schema_changes: u64,
    /// The tables that DDL has named since a resync began, followed or not.
    pub altered: BTreeSet<String>,
    /// What the source has defined during this run, and the target has refused.
    pub lost: BTreeSet<String>,
    /// Present while a snapshot is being aligned.
    pub window: Option<Window>,
    /// Present from the first copy until its resync.
    pub unchanged: Option<Unchanged>,
    progress: &'a RefCell<Progress>,
    saved: (State, Option<Checkpoint>, Instant),
    log: Option<LogReader>,
    /// By the source's names.
    tables: HashMap<TableName, Rc<ReplayedTable>>,
    known_columns: KnownColumns,
    dialects: Option<Rc<Dialects>>,
    held: Held,
    /// The changes that are not written yet, and whether a delete among them cascades.
    steps: Vec<Step>,
    has_deferred: bool,
    batched_bytes: usize,
    /// Changes of rows since the last commit, and whether any has been sent.
    uncommitted_rows: u64,
    has_written: bool,
    /// The tables of the source's open transaction.
    touched: BTreeSet<String>,
    /// When the source made the last change since the last commit, in microseconds since 1970.
    change_time: Option<u64>,
    xa: XaRows,
    has_warned_of_statements: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        databases: &Databases,
        options: &'a RunOptions,
        server: Server,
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
            unchanged: None,
            progress,
            saved: (record.state.clone(), record.checkpoint.clone(), Instant::now()),
            record,
            log: None,
            tables: HashMap::new(),
            known_columns: KnownColumns::default(),
            altered: BTreeSet::new(),
            dialects: None,
            held: Held::default(),
            steps: Vec::new(),
            has_deferred: false,
            change_time: None,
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
        Scope { source: &self.server.log, map: &self.databases.map, state: &self.record.state }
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
            None => LogReader::open(&self.server.log, start, self.known_columns.clone()).await?,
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
                event = match &until {
                    Until::Time(end) if is_between => {
                        tokio::time::timeout_at(*end, log.next()).await.ok().transpose()?
                    }
                    Until::Signal(done) if is_between => {
                        done.run_until_cancelled(log.next()).await.transpose()?
                    }
                    _ => Some(log.next().await?),
                };
            }
            let Some(event) = event else { break };
            is_between = matches!(event, Event::Boundary(_));
            self.take(event).await?;
            // The events may be ready for long, and other work shares this task.
            tokio::task::consume_budget().await;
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
            Until::Signal(done) => done.is_cancelled(),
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
                (self.changes, self.change_time) = (self.changes + 1, Some(rows.time));
                self.touched.insert(table);
                if let Some(rows) = self.xa.park(rows) {
                    self.apply(rows).await?;
                }
            }
            Event::Statement(statement) => {
                self.change_time = Some(statement.time);
                Box::pin(self.statement(&statement)).await?;
            }
            Event::XaEnded { xid, is_committed, .. } => self.end_xa(&xid, is_committed).await?,
            event => {
                match &event {
                    Event::Undone if !self.xa.is_open() => self.mark_each_stale(
                        &self.touched.clone(),
                        "the source has logged rows of it and then rolled them back",
                    ),
                    Event::XaPrepared { xid } => {
                        self.record.state.prepared.insert(xid.clone(), self.touched.clone());
                    }
                    Event::Crash { is_torn }
                        if *is_torn || self.server.setting("sync_binlog") != "1" =>
                    {
                        self.note_new_schema();
                        self.mark_all_stale("the source has crashed, and its log may lack commits");
                    }
                    _ => {}
                }
                self.xa.pass(event);
            }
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
                &tables,
                "an XA transaction has committed whose rows this run does not hold",
            ),
        }
        Ok(())
    }

    /// Marks the table stale. Its cascades are no longer run, so their tables become stale too.
    pub fn mark_stale(&mut self, table: &str, cause: &str) {
        if !self.record.state.stale.contains(table) {
            info!(target: "Follow", "{table} will be compared and repaired, as {cause}.");
        }
        self.note_waiting();
        let tables = self.record.state.with_descendants(table);
        self.window.iter_mut().for_each(|window| window.add_untraced(tables.clone()));
        for table in tables {
            self.held.tables.remove(&table);
            self.record.state.stale.insert(table);
        }
    }

    fn note_new_schema(&mut self) {
        self.record.state.has_new_schema = true;
        self.schema_changes += 1;
        self.note_waiting();
    }

    /// The lag counts from the first change that waits for a resync.
    fn note_waiting(&mut self) {
        let now = || jiff::Timestamp::now().as_microsecond().unsigned_abs();
        self.record.state.waiting_since.get_or_insert(self.change_time.unwrap_or_else(now));
    }

    /// Passes over the tables that are not followed.
    fn mark_each_stale(&mut self, tables: &BTreeSet<String>, cause: &str) {
        for table in tables {
            if self.record.state.followed.contains_key(table) {
                self.mark_stale(table, cause);
            }
        }
    }

    pub fn mark_all_stale(&mut self, cause: &str) {
        self.changes += 1;
        self.unchanged = None;
        self.mark_each_stale(&self.followed(), cause);
    }

    /// Gives the checkpoint its GTIDs, if it lacks them and the source has any.
    pub async fn learn_gtids(&mut self) -> Result<()> {
        if self.record.checkpoint.as_ref().is_none_or(|at| at.gtids.is_some())
            || !self.server.has_shared_gtids()
        {
            return Ok(());
        }
        self.catch_up().await?;
        let Some(at) = &mut self.record.checkpoint else { return Ok(()) };
        (at.gtids, self.log) = (self.server.gtids_at(at).await?, None);
        self.commit("").await
    }

    fn followed(&self) -> BTreeSet<String> {
        self.record.state.followed.keys().cloned().collect()
    }

    /// Commits all of the record but its receipt, whatever seems to have changed.
    pub async fn commit_record(&mut self) -> Result<()> {
        self.saved.0 = State::default();
        self.commit(&format!(", verified = {}", json_literal(&self.record.verified))).await
    }

    pub async fn commit_if_changed(&mut self) -> Result<()> {
        let (state, checkpoint, at) = &self.saved;
        let has_moved = *checkpoint != self.record.checkpoint && at.elapsed() >= IDLE_CHECKPOINT;
        if self.uncommitted_rows > 0 || has_moved || *state != self.record.state {
            return self.commit("").await;
        }
        self.publish(0);
        Ok(())
    }

    /// Call only between two of the source's transactions, or before the first row of one. `more` are further assignments to the record.
    pub async fn commit(&mut self, more: &str) -> Result<()> {
        if !self.steps.is_empty() {
            self.flush().await?;
        }
        match self.record.state.needs_resync() {
            true => self.note_waiting(),
            false => self.record.state.waiting_since = None,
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
        self.change_time = None;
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
        progress.server.clone_from(&state.server);
        progress.rows += rows;
    }
}
