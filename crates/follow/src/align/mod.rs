//! Brings the replay and a snapshot of the source to one position, and stops no writer for it.
//!
//! The snapshot begins between two positions of the log. The log names each key that has changed in
//! between, so those rows are left out of a comparison, and all others are as at the later position.
//! A table without a key, or one that a cascade has reached, needs a window with no change of it.

mod bounds;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use datax_binlog::{Checkpoint, SERVER_ID};
use datax_database::{Databases, Source, Survey};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql::reader::ManualSnapshot;
use datax_verify::{Sides, TablePair};

use crate::apply::{Bounds, Replay, RowsInDoubt, Until, Window};

/// For this long, only a snapshot that serves all the tables is taken.
const PATIENCE_FOR_ALL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceWrites {
    /// Writes go on. As a last resort, one table is locked for the moment in which its snapshot begins.
    Continue,
    /// Nothing is locked or waited for. If writes come after all, fewer tables may be served.
    HaveStopped,
}

/// The source's side reads in the snapshot. The replay must stay where it is until the target is
/// written, or has a snapshot too.
pub struct Aligned {
    pub sides: Sides,
    /// The tables that the snapshot serves.
    pub tables: BTreeMap<String, Vec<RowsInDoubt>>,
    /// The rows in doubt have all changed after this.
    pub certain_until: Option<Checkpoint>,
}

impl Replay<'_> {
    /// Serves some of the `tables`, or none if DDL has reached them all.
    pub async fn align(
        &mut self,
        source: &Source,
        tables: &[String],
        writes: SourceWrites,
    ) -> Result<Aligned> {
        let sides = Sides::new(&self.databases, source, tables);
        let (start, state) = (self.record.checkpoint.clone(), &self.record.state);
        let Some(start) = start.clone().filter(|_| !tables.is_empty()) else {
            return Ok(Aligned { sides, tables: BTreeMap::new(), certain_until: start });
        };
        let parents = state.cascades.iter().map(|cascade| &cascade.parent);
        let watched = tables.iter().chain(parents).cloned().collect();
        let mut snapshot = sides.source.manual_snapshot(self.databases.channels).await?;
        if !snapshot.all_answer(SERVER_ID, &self.server.log.server).await? {
            return Err(self.server.log.is_another_server());
        }
        self.window = Some(Window::new(watched, start));
        let served = self.seek_window(&mut snapshot, tables, writes).await;
        let certain_until = self.window.take().map(|window| window.start);
        snapshot.install();
        Ok(Aligned { sides, tables: served?, certain_until })
    }

    async fn seek_window(
        &mut self,
        snapshot: &mut ManualSnapshot,
        tables: &[String],
        writes: SourceWrites,
    ) -> Result<BTreeMap<String, Vec<RowsInDoubt>>> {
        // A snapshot would only grow old while the replay catches up.
        let backlog = self.server.bounds_of_present().await?;
        self.run_through(backlog).await?;
        let began = Instant::now();
        loop {
            let bounds = self.server.start_snapshot(snapshot).await?;
            self.run_through(bounds).await?;
            let served = self.served(tables.iter());
            let is_waiting =
                |table: &&String| !served.contains_key(*table) && !self.waits_for_ddl(table);
            let waiting: Vec<_> = tables.iter().filter(is_waiting).collect();
            let is_late = began.elapsed() >= PATIENCE_FOR_ALL;
            if waiting.is_empty()
                || is_late && (!served.is_empty() || writes == SourceWrites::HaveStopped)
            {
                return Ok(served);
            } else if is_late
                && let Some(served) = self.seek_exact_position(snapshot, &waiting).await?
            {
                return Ok(served);
            } else if began.elapsed() >= PATIENCE {
                return Err(Error::given_up(format_args!(
                    "no snapshot of {} can be placed in the binary log, as commits do not end, or as it is never still and has no \
                     key or takes cascades. Give it a key, grant the source's login LOCK TABLES, or pause its writers for a moment",
                    waiting[0]
                )));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// For tables that are never still, a snapshot of one connection with no window at all.
    async fn seek_exact_position(
        &mut self,
        snapshot: &mut ManualSnapshot,
        waiting: &[&String],
    ) -> Result<Option<BTreeMap<String, Vec<RowsInDoubt>>>> {
        if self.server.conn.is_mariadb() {
            snapshot.keep_one_connection().await;
            return Ok(None);
        }
        let state = &self.record.state;
        let parents = |table: &String| {
            let own = state
                .cascades
                .iter()
                .filter(move |cascade| cascade.child == **table)
                .collect::<Vec<_>>();
            own.into_iter().map(|cascade| &cascade.parent)
        };
        // A stale parent would leave its child stale. Before MySQL 8, a cascade ignores a child's lock. The
        // locks of several shards could deadlock with a writer.
        let can_be_locked = |table: &&&String| {
            state.shards.get(**table).is_none_or(|shards| shards.len() == 1)
                && parents(table).all(|parent| {
                    self.server.conn.is_mysql_8_or_9()
                        && (parent == **table || !waiting.contains(&parent))
                })
        };
        let Some(&table) = waiting.iter().find(can_be_locked) else {
            return self.seek_pause_in_cascades(snapshot, waiting).await;
        };
        let origin = &self.any_source(table);
        let Some(bounds) = self.server.start_snapshot_under_lock(snapshot, origin).await? else {
            return Ok(None);
        };
        self.run_through(bounds).await?;
        Ok(Some(self.served(std::iter::once(table))))
    }

    /// Pauses the writers of one of the tables whose cascades reach those that are `waiting`.
    async fn seek_pause_in_cascades(
        &mut self,
        snapshot: &mut ManualSnapshot,
        waiting: &[&String],
    ) -> Result<Option<BTreeMap<String, Vec<RowsInDoubt>>>> {
        let state = &self.record.state;
        let parents: BTreeSet<_> = state.cascades.iter().map(|cascade| &cascade.parent).collect();
        let reaches = |parent: &&String| {
            state.with_descendants(parent).iter().any(|child| waiting.contains(&child))
        };
        let ancestors: Vec<_> = parents.into_iter().filter(reaches).collect();
        let Some(parent) = fastrand::choice(ancestors) else { return Ok(None) };
        let origin = &self.any_source(parent);
        let bounds = self.server.start_snapshot_in_pause(snapshot, origin).await?;
        self.run_through(bounds).await?;
        Ok(Some(self.served(waiting.iter().copied())).filter(|served| !served.is_empty()))
    }

    /// The quoted name of the source's table, or of one of its shards.
    fn any_source(&self, table: &str) -> String {
        let source = fastrand::choice(self.record.state.sources_of(table, &self.databases.map));
        source.map(|name| self.databases.source.quote(&name)).unwrap_or_default()
    }

    async fn run_through(&mut self, bounds: Bounds) -> Result<()> {
        let end = bounds.end.clone();
        self.window.iter_mut().for_each(|window| window.expect(bounds.clone()));
        self.run(Until::Position(end)).await
    }

    /// A table is of no use while a stale parent's cascades are not run.
    fn served<'t>(
        &self,
        tables: impl Iterator<Item = &'t String>,
    ) -> BTreeMap<String, Vec<RowsInDoubt>> {
        let (window, state) = (self.window.as_ref(), &self.record.state);
        let mut served: BTreeMap<_, _> = tables
            .filter_map(|table| Some((table.clone(), window?.rows_in_doubt(table)?)))
            .collect();
        let unserved = state.stale.iter().filter(|table| !served.contains_key(*table));
        let behind: BTreeSet<_> =
            unserved.flat_map(|table| state.with_descendants(table)).collect();
        served.retain(|table, _| !behind.contains(table));
        served
    }

    /// Whether DDL has reached the table or a parent of it, so that it needs a new definition first.
    fn waits_for_ddl(&self, table: &str) -> bool {
        let mut altered = self.window.iter().flat_map(|window| &window.altered);
        altered.any(|altered| self.record.state.with_descendants(altered).contains(table))
    }
}

impl Aligned {
    /// Each served table of the `survey`, without its rows in doubt.
    pub async fn pairs(
        &self,
        databases: &Databases,
        options: &RunOptions,
        survey: &Survey,
    ) -> Result<Vec<TablePair>> {
        let mut pairs = self
            .sides
            .pairs(databases, options, survey, &Vec::from_iter(self.tables.keys().cloned()))
            .await?;
        for pair in &mut pairs {
            for RowsInDoubt { table, others: [in_source, in_target], .. } in
                self.tables.get(&pair.name).into_iter().flatten()
            {
                // Another shard's row with such a key must show as missing. A follower has no `--where`.
                let own = pair
                    .sources
                    .iter_mut()
                    .filter(|side| side.from == databases.source.quote(&table.source));
                own.for_each(|side| side.filter = Some(in_source.clone()));
                pair.target.filter = Some(
                    pair.target
                        .filter
                        .take()
                        .map_or(in_target.clone(), |own| format!("{own} AND {in_target}")),
                );
            }
        }
        Ok(pairs)
    }
}
