//! Takes a table's logged rows to the target: decoded, masked, batched and written.

use std::rc::Rc;
use std::sync::PoisonError;

use datax_binlog::RowsEvent;
use datax_engine::{Error, Result};
use datax_mysql_client::Fault;

use super::Replay;
use crate::apply::batch::Batch;
use crate::apply::table::ReplayedTable;
use crate::apply::window::TableChanges;
use crate::apply::writes::Failure;

/// The logged bytes of rows that are held before they are written. Decoded, they take several times as much.
const BATCH_BYTES: usize = 2 << 20;

impl Replay<'_> {
    pub(super) async fn apply(&mut self, mut rows: RowsEvent) -> Result<()> {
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
        let Some(replayed) = self.described_by_target(table).await? else { return Ok(()) };
        let decoding = rows.take_changes(&replayed.columns).and_then(|unmasked| {
            Ok((is_watched.then(|| unmasked.clone()), replayed.for_target(unmasked)?))
        });
        let (unmasked, changes) = match decoding {
            Ok(changes) => changes,
            Err(cause) => return self.judge(table, Err(Failure::Diverged(cause.to_owned()))),
        };
        let cascades =
            rows.checks_foreign_keys && changes.iter().any(|change| replayed.cascades(change));
        if let Some((window, unmasked)) = self.window.as_mut().zip(unmasked) {
            let state = &self.record.state;
            let children = state.cascades.iter().filter(|own| cascades && own.parent == *table);
            window.add_untraced(children.flat_map(|own| state.with_descendants(&own.child)));
            let (table, masked) = (Rc::clone(&replayed), changes.clone());
            window.add(TableChanges { table, unmasked, masked }, rows.size());
        }
        if is_stale {
            return Ok(());
        }
        self.uncommitted_rows += changes.len() as u64;
        if cascades {
            self.flush().await?;
            let outcome = self.owner.write_with_cascades(&replayed, &changes).await;
            return self.judge(table, outcome);
        }
        let (_, batch) = match self.batches.get_mut(table) {
            Some(batch) => batch,
            None => {
                let batch = Batch::new(&replayed.written.key);
                self.batches.entry(table.to_owned()).or_insert((replayed, batch))
            }
        };
        if !changes.into_iter().all(|change| batch.add(change)) {
            return self
                .judge(table, Err(Failure::Diverged("the log lacks a change of it".to_owned())));
        }
        self.batched_bytes += rows.size();
        if self.batched_bytes >= BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// `None` for a table that is stale.
    pub async fn table(&mut self, table: &str) -> Result<Option<Rc<ReplayedTable>>> {
        match self.record.state.stale.contains(table) {
            true => Ok(None),
            false => self.described_by_target(table).await,
        }
    }

    /// `None` if the target cannot describe it, which makes it stale.
    async fn described_by_target(&mut self, table: &str) -> Result<Option<Rc<ReplayedTable>>> {
        if let Some(replayed) = self.tables.get(table) {
            return Ok(Some(Rc::clone(replayed)));
        }
        match ReplayedTable::fetch(&mut self.owner.conn, table, &self.record.state).await {
            Err(error) if error.fault() == Fault::Job => {
                self.record.state.followed.insert(table.to_owned(), None);
                self.judge(table, Err(Failure::Diverged(error.to_string()))).map(|()| None)
            }
            replayed => {
                let replayed = Rc::new(replayed?);
                self.known_columns.lock().unwrap_or_else(PoisonError::into_inner).insert(
                    self.databases.map.rules.source_name(table).to_owned(),
                    replayed.columns.clone(),
                );
                self.tables.insert(table.to_owned(), Rc::clone(&replayed));
                Ok(Some(replayed))
            }
        }
    }

    pub fn forget_tables(&mut self) {
        self.tables.clear();
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        self.options.pause_signal.released().await;
        (self.has_written, self.batched_bytes) = (true, 0);
        while let Some((table, (replayed, batch))) = self.batches.pop_first() {
            let outcome = self.owner.write(&replayed, &batch).await;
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
}
