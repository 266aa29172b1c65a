//! Takes the log's events in order, and commits whole transactions together with their position.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::PoisonError;
use std::time::Duration;

use datax_binlog::{Checkpoint, Event, KnownColumns, LogReader, RowsEvent, Statement};
use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::json_literal;
use datax_mysql_client::sql::excerpt;
use datax_mysql_client::{Fault, LogPosition};
use tokio::time::Instant;
use tracing::{info, warn};

use super::batch::Batch;
use super::layout::Layout;
use super::window::{TableChanges, Window};
use super::writes::Failure;
use super::xa::XaRows;
use crate::impact::{Impact, Scope};
use crate::lag::Progress;
use crate::owner::Owner;
use crate::source::SourceServer;
use crate::state::{Record, State};

/// Of row images. They take several times as much as literals.
const BATCH_BYTES: usize = 2 << 20;
/// While events keep coming.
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
    /// As it will be at the next commit.
    pub record: Record,
    /// How many events so far have changed the followed database.
    pub changes: u64,
    /// How many of them may have changed a definition.
    pub schema_changes: u64,
    /// What the source has defined during this run, and the target has refused.
    pub lost: BTreeSet<String>,
    /// Present while a snapshot is being aligned.
    pub window: Option<Window>,
    progress: &'a RefCell<Progress>,
    saved: (State, Option<Checkpoint>, Instant),
    log: Option<LogReader>,
    layouts: HashMap<String, Rc<Layout>>,
    known_columns: KnownColumns,
    batches: BTreeMap<String, Batch>,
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
            layouts: HashMap::new(),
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

    async fn apply(&mut self, mut rows: RowsEvent) -> Result<()> {
        let Some(table) = &self.scope().name_for(rows.table()) else { return Ok(()) };
        if !self.record.state.followed.contains_key(table) {
            self.note_new_schema();
            return Ok(());
        }
        let is_watched = self.window.as_ref().is_some_and(|window| window.watches(table));
        let is_stale = self.record.state.stale.contains(table);
        if is_stale && !is_watched {
            return Ok(());
        }
        let Some(layout) = self.layout_in_target(table).await? else { return Ok(()) };
        let decoding = layout.unmasked_changes(&mut rows).and_then(|unmasked| {
            Ok((is_watched.then(|| unmasked.clone()), layout.mask(unmasked)?))
        });
        let (unmasked, changes) = match decoding {
            Ok(changes) => changes,
            Err(cause) => return self.judge(table, Err(Failure::Diverged(cause.to_owned()))),
        };
        let cascades =
            rows.checks_foreign_keys && changes.iter().any(|change| layout.cascades(change));
        if let Some((window, unmasked)) = self.window.as_mut().zip(unmasked) {
            let state = &self.record.state;
            let children = state.cascades.iter().filter(|own| cascades && own.parent == *table);
            window.add_untraced(children.flat_map(|own| state.with_descendants(&own.child)));
            let (layout, masked) = (Rc::clone(&layout), changes.clone());
            window.add(TableChanges { layout, unmasked, masked }, rows.size());
        }
        if is_stale {
            return Ok(());
        }
        self.uncommitted_rows += changes.len() as u64;
        if cascades {
            self.flush().await?;
            let outcome = self.owner.write_with_cascades(&layout, &changes).await;
            return self.judge(table, outcome);
        }
        let batch = match self.batches.get_mut(table) {
            Some(batch) => batch,
            None => self.batches.entry(table.to_owned()).or_insert(Batch::new(layout)),
        };
        if !changes.into_iter().all(|change| batch.add(change)) {
            return self
                .judge(table, Err(Failure::Diverged("the log lacks a change of it".to_owned())));
        }
        self.batched_bytes += rows.size();
        if self.batched_bytes >= BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// `None` for a table that is stale.
    pub async fn layout(&mut self, table: &str) -> Result<Option<Rc<Layout>>> {
        match self.record.state.stale.contains(table) {
            true => Ok(None),
            false => self.layout_in_target(table).await,
        }
    }

    /// `None` if the target cannot describe it, which makes it stale.
    async fn layout_in_target(&mut self, table: &str) -> Result<Option<Rc<Layout>>> {
        if let Some(layout) = self.layouts.get(table) {
            return Ok(Some(Rc::clone(layout)));
        }
        match Layout::fetch(&mut self.owner.conn, table, &self.record.state).await {
            Err(error) if error.fault() == Fault::Job => {
                self.record.state.followed.insert(table.to_owned(), None);
                self.judge(table, Err(Failure::Diverged(error.to_string()))).map(|()| None)
            }
            layout => {
                let layout = Rc::new(layout?);
                self.known_columns.lock().unwrap_or_else(PoisonError::into_inner).insert(
                    self.databases.map.rules.source_name(table).to_owned(),
                    layout.logged.clone(),
                );
                self.layouts.insert(table.to_owned(), Rc::clone(&layout));
                Ok(Some(layout))
            }
        }
    }

    pub fn forget_layouts(&mut self) {
        self.layouts.clear();
    }

    async fn flush(&mut self) -> Result<()> {
        self.options.pause_signal.released().await;
        (self.has_written, self.batched_bytes) = (true, 0);
        while let Some((table, batch)) = self.batches.pop_first() {
            let outcome = self.owner.write(&batch).await;
            self.judge(&table, outcome)?;
        }
        Ok(())
    }

    fn judge(&mut self, table: &str, outcome: Result<(), Failure>) -> Result<()> {
        match outcome {
            Ok(()) => {}
            Err(Failure::Diverged(cause)) => self.mark_stale(table, &cause),
            Err(Failure::Server(error)) => {
                return Err(Error::from(error).at(self.databases.target.endpoint.place()));
            }
        }
        Ok(())
    }

    /// Its cascades are no longer run, so their tables become stale too.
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
