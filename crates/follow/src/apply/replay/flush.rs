//! Writes the queued changes as each table's net effect.
//!
//! A delete that cascades depends on the changes before it, and those after it could depend on it. Few
//! do, so all such deletes are tried last and together. A change that does depend on one meets a row
//! that should be gone, which the target refuses. The changes are then written again in their order.

use std::collections::BTreeMap;
use std::rc::Rc;

use datax_binlog::RowChange;
use datax_engine::Result;
use datax_mysql_client::sql::TableName;
use datax_record::RowImage;

use super::Replay;
use crate::apply::batch::Batch;
use crate::apply::table::ReplayedTable;
use crate::apply::writes::{Failure, Written};

/// The changes of one event.
#[derive(Clone)]
pub struct Step {
    pub table: Rc<ReplayedTable>,
    pub changes: Vec<RowChange>,
    /// Whether they are deletes that cascade.
    pub cascades: bool,
}

/// By the source's table, as one shard's change must not cancel another's. `None` for a table whose changes
/// contradict each other.
type Batches = BTreeMap<TableName, (Rc<ReplayedTable>, Option<Batch>)>;

impl Replay<'_> {
    pub(super) async fn flush(&mut self) -> Result<()> {
        self.options.pause_signal.released().await;
        (self.has_written, self.batched_bytes) = (true, 0);
        let mut steps = std::mem::take(&mut self.steps);
        steps.retain(|step| !self.skips(&step.table.name));
        if std::mem::take(&mut self.has_deferred) {
            self.owner.conn.run("SAVEPOINT in_order").await?;
            match self.write_deletes_last(steps.clone()).await {
                Err(Failure::Diverged(_)) => self.owner.conn.run("ROLLBACK TO in_order").await?,
                outcome => return self.judge("", outcome),
            }
        }
        let mut batches = Batches::new();
        for step in steps {
            if !step.cascades {
                add(&mut batches, step);
                continue;
            }
            self.write_batches(std::mem::take(&mut batches)).await?;
            if !self.skips(&step.table.name) {
                let outcome = self.owner.write_with_cascades(&step.table, &step.changes).await;
                self.judge(&step.table.name, outcome)?;
            }
        }
        self.write_batches(batches).await
    }

    async fn write_batches(&mut self, batches: Batches) -> Result<()> {
        for (table, batch) in batches.into_values() {
            if !self.skips(&table.name) {
                let outcome = self.write_batch(&table, batch).await;
                self.judge(&table.name, outcome)?;
            }
        }
        Ok(())
    }

    async fn write_batch(&mut self, table: &ReplayedTable, batch: Option<Batch>) -> Written {
        let batch =
            batch.ok_or_else(|| Failure::Diverged("the log lacks a change of it".to_owned()))?;
        self.owner.write(table, &batch).await
    }

    async fn write_deletes_last(&mut self, steps: Vec<Step>) -> Written {
        let (mut batches, mut deletes) = (Batches::new(), BTreeMap::<_, (_, Vec<RowImage>)>::new());
        for step in steps {
            if step.cascades {
                let keys = step
                    .changes
                    .iter()
                    .flat_map(RowChange::rows)
                    .map(|row| step.table.written.key_of(row));
                deletes
                    .entry(step.table.name.clone())
                    .or_insert((Rc::clone(&step.table), Vec::new()))
                    .1
                    .extend(keys);
            } else {
                add(&mut batches, step);
            }
        }
        for (table, batch) in batches.into_values() {
            self.write_batch(&table, batch).await?;
        }
        // A child's own delete comes before the cascade that would take the same row.
        let mut deletes = Vec::from_iter(deletes.into_values());
        deletes
            .sort_by_cached_key(|(table, _)| self.record.state.with_descendants(&table.name).len());
        for (table, keys) in deletes {
            self.owner.delete_with_cascades(&table, &keys).await?;
        }
        Ok(())
    }
}

fn add(batches: &mut Batches, Step { table, changes, .. }: Step) {
    let (_, batch) = match batches.get_mut(&table.source) {
        Some(known) => known,
        None => {
            let batch = Batch::new(&table.written.key);
            batches.entry(table.source.clone()).or_insert((table, Some(batch)))
        }
    };
    batch.take_if(|batch| !changes.into_iter().all(|change| batch.add(change)));
}
