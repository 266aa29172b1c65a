//! Lets the other tables be followed while some are repaired.
//!
//! A repair brings its tables to the position of its snapshot. They are *held* there: the replay
//! passes their rows over, and a second reader applies them afterwards. Until then they are on record
//! as stale, so a crash only costs another comparison.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use datax_binlog::{Checkpoint, Event, LogReader};
use datax_engine::Result;
use tokio_util::sync::CancellationToken;

use super::{Replay, Until};
use crate::apply::xa::XaRows;

/// How long the held tables catch up at least, before the others get their turn.
const TURN: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Held {
    /// A table that becomes stale meanwhile is taken out.
    pub tables: BTreeSet<String>,
    pub has_missed_rows: bool,
    /// Whether it is their turn, in which no other table's rows are applied.
    pub have_turn: bool,
    /// The replay's checkpoint and prepared transactions when it began to hold them.
    start: Option<(Checkpoint, XaRows)>,
}

impl Replay<'_> {
    /// Applies the log until the `work` is done.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = CancellationToken::new();
        let working = async { Ok((work.await, done.cancel()).0) };
        futures_util::try_join!(working, self.run(Until::Signal(done.clone())))?.0
    }

    /// Holds these stale `tables`. Cascades must run in their order, so their relatives are held too.
    pub fn hold<'t>(&mut self, tables: impl Iterator<Item = &'t String>) {
        let (state, mut tables) = (&mut self.record.state, BTreeSet::from_iter(tables.cloned()));
        let mut relatives =
            BTreeSet::from_iter(tables.iter().flat_map(|table| state.with_relatives(table)));
        relatives.retain(|table| {
            state.followed.contains_key(table) && state.stale.insert(table.clone())
        });
        tables.extend(relatives);
        let start = self.record.checkpoint.clone().map(|at| (at, self.xa.clone()));
        self.held = Held { tables, start, ..Held::default() };
    }

    /// Brings the held tables to the replay's position, where they are no longer stale.
    pub async fn release(&mut self) -> Result<()> {
        self.commit("").await?;
        if let Some((start, mut xa)) = self.held.start.take().filter(|_| self.held.has_missed_rows)
        {
            let mut log =
                LogReader::open(&self.server.log, start, self.known_columns.clone()).await?;
            let mut turn = TURN;
            while !self.held.tables.is_empty() && !self.take_turn(&mut log, &mut xa, turn).await? {
                // With less time than the others take, they might never reach them.
                let began = Instant::now();
                self.catch_up().await?;
                turn = TURN.max(2 * began.elapsed());
            }
        }
        let (held, state) = (std::mem::take(&mut self.held), &mut self.record.state);
        let left = state
            .stale
            .iter()
            .filter(|table| !held.tables.contains(*table) && state.followed.contains_key(*table));
        state.stale = left.flat_map(|table| state.with_descendants(table)).collect();
        Ok(())
    }

    /// Says whether they have reached the replay. That has dealt with all events but their rows.
    async fn take_turn(
        &mut self,
        log: &mut LogReader,
        xa: &mut XaRows,
        turn: Duration,
    ) -> Result<bool> {
        let (began, end) =
            (Instant::now(), self.record.checkpoint.as_ref().map(|at| at.position.clone()));
        self.held.have_turn = true;
        let has_reached = loop {
            let events = match log.next().await? {
                Event::Boundary(at) if Some(&at.position) >= end.as_ref() => break true,
                Event::Boundary(_) if began.elapsed() >= turn => break false,
                Event::Rows(rows) => Vec::from_iter(xa.park(rows)),
                Event::XaEnded { xid, is_committed, .. } => {
                    xa.take(&xid).filter(|_| is_committed).unwrap_or_default()
                }
                event => {
                    xa.pass(event);
                    continue;
                }
            };
            for rows in events {
                if self.scope().name_for(rows.table()).is_some_and(|table| !self.skips(&table)) {
                    self.apply(rows).await?;
                }
            }
        };
        self.commit("").await?;
        self.held.have_turn = false;
        Ok(has_reached)
    }

    /// Whether the `table`'s rows are passed over.
    pub(super) fn skips(&self, table: &str) -> bool {
        match self.held.have_turn {
            true => !self.held.tables.contains(table),
            false => self.record.state.stale.contains(table),
        }
    }
}
