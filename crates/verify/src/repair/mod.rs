//! Makes one table's rows equal the source's, by writing only those that differ.
//!
//! Every commit leaves a state from which the same comparison leads on, so nothing is recorded.

mod session;
mod updates;
mod writes;

use datax_engine::{Error, Result};
use datax_mysql_client::sql::is_name;
use datax_mysql_schema::ZoneDependent;
pub use session::{Destination, RepairSession};
pub use writes::MIN_BULK_ROWS;
use writes::{Copies, RepairWriter};

use crate::rows::{ComparedRow, Comparer, Difference, Findings, Subset, TablePair, count};
use crate::verdict::Repaired;

const BATCH: BatchSize = BatchSize { rows: 500, bytes: 128 << 10 };

/// The batches of keys that are looked up side by side.
const LOOKUPS_AT_ONCE: usize = 32;
/// If more than one row in this many is repaired, reading all again is quicker than finding them.
const ROWS_PER_LOOKUP: u64 = 5;

struct BatchSize {
    rows: usize,
    bytes: usize,
}

pub struct Repair<'a> {
    pub pair: &'a TablePair,
    pub found: &'a Findings,
    /// The comparer that produced `found`, and kept every difference.
    pub comparer: &'a Comparer,
    pub deletes_extra: bool,
}

impl Repair<'_> {
    pub fn counts(&self) -> Repaired {
        let Findings { missing, extra, changed, .. } = *self.found;
        Repaired {
            inserted: missing,
            updated: changed,
            deleted: if self.deletes_extra { extra } else { 0 },
        }
    }

    /// The kinds of statement that it runs, as a trigger names them. None if there is nothing to do.
    pub fn events(&self) -> Vec<&'static str> {
        let (Repaired { inserted, updated, deleted }, rewritten) =
            (self.counts(), self.found.rewritten);
        let rows = [
            ("INSERT", inserted + rewritten),
            ("UPDATE", updated - rewritten),
            ("DELETE", deleted + rewritten),
        ];
        rows.into_iter().filter_map(|(event, rows)| (rows > 0).then_some(event)).collect()
    }

    /// Why no statement can make the rows equal.
    pub fn obstacle(&self) -> Option<String> {
        let column = |&at: &usize| {
            format!(
                "{} ({})",
                self.pair.columns[at].column.name, self.pair.columns[at].column.declared
            )
        };
        let unfit: Vec<_> = self.found.unfit.iter().map(column).collect();
        if self.pair.changes_values {
            Some("a function such as NOW() or UUID() gives each reading other values; leave that column out on both sides".to_owned())
        } else if !unfit.is_empty() {
            Some(format!(
                "the source has values that {} cannot hold exactly; widen the column, or cast in the reader",
                unfit.join(", ")
            ))
        } else {
            None
        }
    }

    /// Whether it would delete a row that may only have changed, and so lose values of the target's own.
    pub fn loses_own_values(&self) -> bool {
        let Repaired { inserted, deleted, .. } = self.counts();
        self.pair.key.is_empty()
            && inserted > 0
            && deleted > 0
            && self.pair.stored_own_columns().any(|own| !own.column.invisible)
    }

    /// Deletes come first, as they free unique values for the other rows.
    pub async fn apply(&self, session: &mut RepairSession<'_>) -> Result<()> {
        let (pair, Findings { extra, target_rows, .. }) = (self.pair, self.found);
        self.check_zone(session).await?;
        let RepairSession { may_upsert, connections, destination, .. } = *session;
        let mut writer = RepairWriter::new(session.applier(), pair);
        let extra_rows = |difference| match difference {
            Difference::Extra(row, copies) if self.deletes_extra => Some((row, copies)),
            _ => None,
        };
        if self.deletes_extra && pair.key.is_empty() && *extra > 0 && extra == target_rows {
            let compared = pair.target.filter.as_deref().unwrap_or("TRUE");
            writer.applier.delete_where(&writer.compared, compared, *extra).await?;
        } else {
            for rows in self.batches(self.counts().deleted, extra_rows) {
                writer.delete(&rows?).await?;
                writer.commit_if_due().await?;
            }
        }
        self.rewrite(&mut writer).await?;
        self.update(&mut writer, may_upsert, (destination, connections)).await?;
        let missing_rows = |difference| match difference {
            Difference::Missing(row, copies) => Some((row, copies)),
            _ => None,
        };
        for rows in self.batches(self.found.missing, missing_rows) {
            let rows = rows?;
            writer.insert(&rows, false).await?;
            self.check_inserted(&mut writer, &rows).await?;
            writer.commit_if_due().await?;
        }
        writer.commit().await
    }

    /// Fails if the target would compute other values from a TIMESTAMP than the source has. A job's
    /// source is a query, and its repair writes in the job's own zone.
    async fn check_zone(&self, session: &mut RepairSession<'_>) -> Result<()> {
        let dependents = ZoneDependent::list(&mut session.conn, &session.table).await?;
        let is_targets_own = |name: &str| {
            let own = self
                .pair
                .columns
                .iter()
                .filter(|to| to.is_targets_own)
                .chain(&self.pair.own_columns);
            own.into_iter().any(|to| to.column.name == name)
        };
        for dependent in dependents.iter().filter(|it| !(it.is_column && is_targets_own(&it.name)))
        {
            for side in self.pair.sources.iter().filter(|side| is_name(&side.from)) {
                let query = side.select("COUNT(*)", Some(&format!("({})", dependent.changes)));
                if count(&side.runner, &query).await? > 0 {
                    return Err(Error::fatal(format_args!(
                        "{} {}",
                        dependent.name,
                        dependent.refusal(false)
                    )));
                }
            }
        }
        Ok(())
    }

    /// Rewrites the rows in one transaction, as two rows may have swapped unique values.
    async fn rewrite(&self, writer: &mut RepairWriter<'_>) -> Result<()> {
        let rewritten =
            |difference: Difference| match (difference.needs_rewrite(self.pair), difference) {
                (true, Difference::Changed { source, target, .. }) => {
                    Some((source.with_tail_of(&target), 1))
                }
                _ => None,
            };
        for rows in self.batches(self.found.rewritten, rewritten) {
            writer.delete(&rows?).await?;
        }
        for rows in self.batches(self.found.rewritten, rewritten) {
            writer.insert(&rows?, true).await?;
        }
        Ok(())
    }

    /// Without a key or deletes, each repair would add another copy of a row that the target alters.
    async fn check_inserted(&self, writer: &mut RepairWriter<'_>, rows: &[Copies]) -> Result<()> {
        let can_pile_up =
            self.pair.key.is_empty() && !self.deletes_extra && !writer.applier.is_script();
        if can_pile_up && writer.count(rows).await?.contains(&0) {
            return Err(Error::fatal(
                "the target stores other values than it is given; make its columns' types those of the source",
            ));
        }
        Ok(())
    }

    /// What differs now. Unless it must look at the `whole` table, it tries the repaired rows first.
    pub async fn recheck(&self, whole: bool) -> Result<Findings> {
        let Findings { source_rows, missing, extra, changed, .. } = *self.found;
        let is_few = (missing + extra + changed) * ROWS_PER_LOOKUP <= source_rows;
        if !whole && is_few && self.pair.has_indexed_sources && (extra == 0 || self.deletes_extra) {
            // This check fails if the source cannot compare its keys with one of the target's.
            if let Ok(true) = self.are_repaired_rows_equal().await {
                return Ok(Findings {
                    source_rows,
                    unavoidable: self.found.unavoidable.clone(),
                    ..Findings::default()
                });
            }
        }
        self.comparer.compare(self.pair).await
    }

    async fn are_repaired_rows_equal(&self) -> Result<bool> {
        let (pair, mut seen) = (self.pair, 0);
        let mut batches =
            self.batches(u64::MAX, |difference| Some((difference.row().shortened(&pair.key), 1)));
        let keys = |rows: Vec<Copies>| Subset::Keys(rows.into_iter().map(|(row, _)| row).collect());
        loop {
            let lookups = batches.by_ref().take(LOOKUPS_AT_ONCE).map(|rows| rows.map(keys));
            let lookups = lookups.collect::<Result<Vec<_>>>()?;
            if lookups.is_empty() {
                break;
            }
            let found = self.comparer.compare_subsets(pair, &lookups).await?;
            if !found.is_equal() || !found.unavoidable.is_empty() {
                return Ok(false);
            }
            seen += found.source_rows;
        }
        // A key that found no row on either side would pass for equal.
        let has_no_extra = self.found.extra == 0
            || count(&pair.target.runner, &pair.target.select("COUNT(*)", None)).await?
                == self.found.source_rows;
        Ok(has_no_extra && seen >= self.found.missing + self.found.changed)
    }

    fn differences(&self) -> impl Iterator<Item = Result<Difference>> {
        self.comparer.spool.iter().flat_map(|spool| self.found.all.read(spool))
    }

    /// The `count` of rows to `pick` spares a pass over all differences if it is 0.
    fn batches(
        &self,
        count: u64,
        pick: impl Fn(Difference) -> Option<Copies>,
    ) -> impl Iterator<Item = Result<Vec<Copies>>> {
        self.batches_of(BATCH, count, pick)
    }

    fn batches_of<T>(
        &self,
        size: BatchSize,
        count: u64,
        pick: impl Fn(Difference) -> Option<(ComparedRow, T)>,
    ) -> impl Iterator<Item = Result<Vec<(ComparedRow, T)>>> {
        let differences = self.differences().take_while(move |_| count > 0);
        let mut rows = differences.filter_map(move |difference| difference.map(&pick).transpose());
        std::iter::from_fn(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < size.rows
                && bytes < size.bytes
                && let Some(row) = rows.next()
            {
                let Ok(picked) = row else { return row.err().map(Err) };
                bytes += picked.0.0.len();
                batch.push(picked);
            }
            (!batch.is_empty()).then_some(Ok(batch))
        })
    }
}
