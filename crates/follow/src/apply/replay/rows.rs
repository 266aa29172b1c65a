//! Decodes and masks a table's logged rows, and queues them for the target.

use std::rc::Rc;
use std::sync::PoisonError;

use datax_binlog::RowsEvent;
use datax_engine::{Error, Result};
use datax_mysql_client::Fault;
use datax_mysql_client::sql::TableName;

use super::Replay;
use super::flush::Step;
use crate::apply::table::ReplayedTable;
use crate::apply::window::TableChanges;
use crate::apply::writes::Failure;
use crate::cascades::Cascade;

/// The logged bytes of rows that are held before they are written. Decoded, they take several times as much.
const BATCH_BYTES: usize = 2 << 20;

impl Replay<'_> {
    pub(super) async fn apply(&mut self, mut rows: RowsEvent) -> Result<()> {
        let scope = self.scope();
        let Some((table, source)) =
            &scope.name_for(rows.table()).zip(scope.source_name(rows.table()))
        else {
            return Ok(());
        };
        if !self.record.state.followed.contains_key(table) {
            self.note_new_schema();
            return Ok(());
        }
        let is_watched = self.window.as_ref().is_some_and(|window| window.watches(table));
        let is_stale = self.skips(table);
        self.held.has_missed_rows |= is_stale && self.held.tables.contains(table);
        if is_stale && !is_watched {
            return Ok(());
        }
        let Some(replayed) = self.described_by_target(table, source).await? else { return Ok(()) };
        let decoding = rows.take_changes(&replayed.columns).and_then(|unmasked| {
            Ok((is_watched.then(|| unmasked.clone()), replayed.for_target(unmasked)?))
        });
        let (unmasked, changes) = match decoding {
            Ok(changes) => changes,
            Err(cause) => return self.judge(table, Err(Failure::Diverged(cause.to_owned()))),
        };
        let cascades =
            rows.hides_cascades && changes.iter().any(|change| replayed.cascades(change));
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
        // A change that the source has not checked may hide that a deleted parent has come back.
        let is_related = |own: &Cascade| own.child == *table || own.parent == *table;
        if self.has_deferred
            && !rows.hides_cascades
            && self.record.state.cascades.iter().any(is_related)
        {
            self.flush().await?;
        }
        let can_wait = !cascades
            || changes.iter().all(|change| change.after.is_none()) && self.can_defer(table).await?;
        if !can_wait {
            self.flush().await?;
            let outcome = self.owner.write_with_cascades(&replayed, &changes).await;
            return self.judge(table, outcome);
        }
        self.has_deferred |= cascades;
        self.steps.push(Step { table: replayed, changes, cascades });
        self.batched_bytes += rows.size();
        if self.batched_bytes >= BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Whether a cascading delete from the `table` may be run after later changes.
    async fn can_defer(&mut self, table: &str) -> Result<bool> {
        for table in self.record.state.with_descendants(table) {
            let replayed = match self
                .record
                .state
                .sources_of(&table, &self.databases.map)
                .first()
                .filter(|_| !self.skips(&table))
            {
                Some(source) => self.described_by_target(&table, source).await?,
                None => None,
            };
            if !replayed.is_some_and(|replayed| replayed.can_defer_deletes) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` for a table that is stale, or has shards.
    pub async fn table(&mut self, table: &str) -> Result<Option<Rc<ReplayedTable>>> {
        let (state, map) = (&self.record.state, &self.databases.map);
        match state.stale.contains(table) || state.shards.contains_key(table) {
            true => Ok(None),
            false => self.described_by_target(table, &map.source_of(&map.in_target(table))).await,
        }
    }

    /// The `table` as it takes the rows of that `source`. `None` if the target cannot describe it, which makes it stale.
    async fn described_by_target(
        &mut self,
        table: &str,
        source: &TableName,
    ) -> Result<Option<Rc<ReplayedTable>>> {
        if let Some(replayed) = self.tables.get(source) {
            return Ok(Some(Rc::clone(replayed)));
        }
        match ReplayedTable::fetch(
            &mut self.owner.conn,
            table,
            source,
            &self.databases,
            &self.record.state,
        )
        .await
        {
            Ok(None) => {
                self.note_new_schema();
                self.judge(
                    table,
                    Err(Failure::Diverged("the columns of a shard of it are not known".to_owned())),
                )
                .map(|()| None)
            }
            Err(error) if error.fault() == Fault::Job => {
                self.record.state.followed.insert(table.to_owned(), None);
                self.judge(table, Err(Failure::Diverged(error.to_string()))).map(|()| None)
            }
            Err(error) => Err(error.into()),
            Ok(Some(replayed)) => {
                let replayed = Rc::new(replayed);
                self.known_columns
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(source.clone(), replayed.columns.clone());
                self.tables.insert(source.clone(), Rc::clone(&replayed));
                Ok(Some(replayed))
            }
        }
    }

    pub fn forget_tables(&mut self) {
        self.tables.clear();
    }

    pub(super) fn judge(&mut self, table: &str, outcome: Result<(), Failure>) -> Result<()> {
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
