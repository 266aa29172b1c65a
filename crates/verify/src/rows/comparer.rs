//! Compares pairs in the client.
//!
//! Both sides are streamed at the same pace, and equal rows cancel. Changed rows are paired
//! up by their key. If too many still wait for their match, the pass goes on with sums alone, and a second pass reads the rows whose sums differ.

use std::cell::Cell;
use std::collections::HashSet;

use datax_engine::api::RunOptions;
use datax_engine::{Error, ErrorKind, Result, retrying};
use datax_mysql_client::MANY_TABLES;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, Semaphore};
use tracing::info;

use super::checksums::Checksums;
use super::digests::Digests;
use super::findings::Findings;
use super::pair::{Side, TablePair};
use super::partitions::Partitions;
use super::scan::{self, RowBatch, Scan, ScanOptions};
use super::spool::Spool;
use super::subset::Subset;
use super::unmatched::Unmatched;

/// The memory for the unmatched rows of all first passes together.
const MEMORY_BYTES: usize = 24 << 20;
const MAX_CHANNELS: usize = 16;

pub struct Comparer {
    pub(crate) channels: usize,
    free_channels: Semaphore,
    /// Second passes take more memory, and so run one at a time.
    second_pass: Mutex<()>,
    options: RunOptions,
    /// Present if every difference is kept, for a repair.
    pub(crate) spool: Option<Spool>,
    rows_read: Cell<u64>,
}

/// One reading of both sides.
struct Pass {
    source: Scan,
    target: Scan,
    source_rows: u64,
    target_rows: u64,
}

enum FirstPass {
    /// The differences, without the counts of rows.
    Complete(Findings),
    /// Too many rows waited for their match, so only their sums are known.
    Summed(Digests),
}

impl Comparer {
    /// Uses no more `channels` than the snapshots of the `pairs` have connections.
    pub fn new(
        pairs: &[TablePair],
        channels: usize,
        options: &RunOptions,
        keeps_differences: bool,
    ) -> Self {
        let limits =
            pairs.iter().flat_map(TablePair::sides).filter_map(|side| side.runner.free_scans());
        let channels = limits.fold(channels, usize::min).clamp(1, MAX_CHANNELS);
        Self {
            channels,
            free_channels: Semaphore::new(channels),
            second_pass: Mutex::new(()),
            options: options.clone(),
            spool: keeps_differences.then(Spool::default),
            rows_read: Cell::new(0),
        }
    }

    /// The findings are in the order of the pairs. The first pair that cannot be read fails them all.
    pub async fn compare_all(&self, pairs: &[TablePair]) -> Result<Vec<Findings>> {
        self.compare_with(pairs, |found| found).await
    }

    /// Goes on past a pair that cannot be read, unless a server is out of reach.
    pub async fn compare_each(&self, pairs: &[TablePair]) -> Result<Vec<Result<Findings>>> {
        let comparing = self.compare_with(pairs, |found| match found {
            Err(error) if error.kind != ErrorKind::Fatal => Err(error),
            found => Ok(found),
        });
        comparing.await
    }

    /// A long comparison logs its progress.
    async fn compare_with<T>(
        &self,
        pairs: &[TablePair],
        take: fn(Result<Findings>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let done = Cell::new(0);
        let comparing = pairs
            .iter()
            .map(async |pair| take(self.compare(pair).await).inspect(|_| done.set(done.get() + 1)));
        let log = || {
            let (rows, done, tables) = (self.rows_read.get(), done.get(), pairs.len());
            info!(target: "Progress", rows, done, tables, "Compared {rows} rows so far; {done} of {tables} tables are done.");
        };
        crate::progress::logged(stream::iter(comparing).buffered(self.channels).try_collect(), log)
            .await
    }

    pub(crate) fn retry_window(&self) -> std::time::Duration {
        self.options.retry_window
    }

    /// How many of so many `tables` to repair at once. Each takes connections beside those that the
    /// comparison keeps.
    pub fn repairs_at_once(&self, tables: usize) -> usize {
        if tables >= MANY_TABLES { self.channels.div_ceil(2) } else { 1 }
    }

    pub async fn compare(&self, pair: &TablePair) -> Result<Findings> {
        let comparing = async {
            let ranges =
                retrying(self.options.retry_window, || Subset::ranges(pair, self.channels)).await?;
            let found = self.compare_subsets(pair, &ranges).await?;
            let is_relied_on = found.is_equal() || self.spool.is_some();
            if ranges.len() > 1 && is_relied_on && !self.has_seen_all(pair, &found).await? {
                return self.compare_subsets(pair, &[Subset::All]).await;
            }
            Ok(found)
        };
        comparing.await.map_err(|error: Error| error.at(format_args!("verifying {}", pair.name)))
    }

    /// The subsets must not overlap.
    pub async fn compare_subsets(&self, pair: &TablePair, subsets: &[Subset]) -> Result<Findings> {
        let comparing = subsets.iter().map(async |subset| {
            let _channel = self.free_channels.acquire().await.map_err(Error::fatal)?;
            retrying(self.options.retry_window, || self.compare_subset(pair, subset)).await
        });
        let merge = async |mut all: Findings, found| {
            all.merge(found);
            Ok(all)
        };
        stream::iter(comparing).buffered(self.channels).try_fold(Findings::default(), merge).await
    }

    /// Holds the rows of the ranges against counts that use no range.
    async fn has_seen_all(&self, pair: &TablePair, found: &Findings) -> Result<bool> {
        let _channel = self.free_channels.acquire().await.map_err(Error::fatal)?;
        let count = async |sides: &[Side]| {
            let mut rows = 0;
            for side in sides {
                let query = side.select("COUNT(*)", None);
                rows += retrying(self.options.retry_window, || scan::count(&side.runner, &query))
                    .await?;
            }
            Ok::<_, Error>(rows)
        };
        let target = if pair.counts_extra { std::slice::from_ref(&pair.target) } else { &[] };
        let (source_rows, target_rows) =
            futures_util::try_join!(count(&pair.sources), count(target))?;
        Ok(source_rows == found.source_rows
            && (target_rows == found.target_rows || !pair.counts_extra))
    }

    async fn compare_subset(&self, pair: &TablePair, subset: &Subset) -> Result<Findings> {
        self.options.pause_signal.released().await;
        let mut found = Findings::default();
        // No server can compute a mask.
        let checksums = if self.options.use_checksums == Some(true) && pair.masks.is_empty() {
            Some(Checksums::compare(pair, subset).await?)
        } else {
            None
        };
        if let Some(checksums) = &checksums {
            (found.source_rows, found.target_rows) = (checksums.source_rows, checksums.target_rows);
            self.rows_read.set(self.rows_read.get() + found.source_rows);
            if checksums.differing.is_empty() {
                return Ok(found);
            }
        }
        let condition = |side: &Side| {
            let buckets = checksums.as_ref().map(|checksums| checksums.condition(pair, side));
            subset
                .condition(pair, side)
                .into_iter()
                .chain(buckets)
                .reduce(|one, other| format!("{one} AND {other}"))
        };
        let options = ScanOptions {
            keeps_values: self.spool.is_some(),
            pause_signal: self.options.pause_signal.clone(),
        };
        let start = || Pass {
            source: Scan::start(
                pair,
                pair.sources.iter().map(|side| (side, condition(side))),
                &options,
            ),
            target: Scan::start(
                pair,
                std::iter::once((&pair.target, condition(&pair.target))),
                &options,
            ),
            source_rows: 0,
            target_rows: 0,
        };
        let mut pass = start();
        let outcome = self.first_pass(pair, &mut pass).await?;
        found.source_rows += pass.source_rows;
        found.target_rows += pass.target_rows;
        drop(pass);
        match outcome {
            FirstPass::Complete(differences) => found.merge(differences),
            FirstPass::Summed(digests) if digests.has_suspects(pair.counts_extra) => {
                let _alone = self.second_pass.lock().await;
                self.second_pass(pair, start(), &digests, &mut found).await?;
            }
            FirstPass::Summed(_) => {}
        }
        Ok(found)
    }

    async fn first_pass(&self, pair: &TablePair, pass: &mut Pass) -> Result<FirstPass> {
        let (mut unmatched, mut found) = (Unmatched::default(), Findings::default());
        // The sums of the rows that have left `unmatched` without a match.
        let mut digests = None::<Digests>;
        // Once the source has ended, the only target rows that matter unless extra ones do.
        let mut awaited = None::<HashSet<u64>>;
        let room = MEMORY_BYTES / self.channels;
        while let Some((copies, batch)) = self.next_batch(pass).await? {
            if !pair.counts_extra && pass.source.has_ended() && awaited.is_none() {
                awaited = Some(unmatched.source_ids().collect());
            }
            for row in
                batch.rows().filter(|row| awaited.as_ref().is_none_or(|ids| ids.contains(&row.id)))
            {
                unmatched.add(row.id, row.hash, copies, row.bytes);
            }
            if unmatched.bytes <= room || awaited.is_some() {
                continue;
            }
            let mut sums = digests.take().unwrap_or_else(Digests::new);
            // A key that both sides have shown cannot come again, so its rows need not wait.
            if !pair.key.is_empty() && pair.sources.len() == 1 {
                let rows = unmatched.take_counterparts();
                rows.iter().for_each(|row| sums.add(row.id, row.hash, row.copies));
                found.add_rows(pair, rows, self.spool.as_ref())?;
            }
            if unmatched.bytes > room / 2 {
                unmatched.drain().for_each(|row| sums.add(row.id, row.hash, row.copies));
                while let Some((copies, batch)) = self.next_batch(pass).await? {
                    batch.rows().for_each(|row| sums.add(row.id, row.hash, copies));
                }
                return Ok(FirstPass::Summed(sums));
            }
            digests = Some(sums);
        }
        found.add_rows(pair, unmatched.drain().collect(), self.spool.as_ref())?;
        Ok(FirstPass::Complete(found))
    }

    /// [`Pass::next`], which counts towards the progress.
    async fn next_batch(&self, pass: &mut Pass) -> Result<Option<(i64, RowBatch)>> {
        let next = pass.next().await?;
        if let Some((1, batch)) = &next {
            self.rows_read.set(self.rows_read.get() + batch.len() as u64);
        }
        Ok(next)
    }

    async fn second_pass(
        &self,
        pair: &TablePair,
        mut pass: Pass,
        digests: &Digests,
        found: &mut Findings,
    ) -> Result<()> {
        let (mut unmatched, mut partitions, mut has_unmatched) =
            (Unmatched::default(), Partitions::new(0), false);
        while let Some((copies, batch)) = pass.next().await? {
            for row in batch.rows().filter(|row| digests.is_suspect(row.id, pair.counts_extra)) {
                unmatched.add(row.id, row.hash, copies, row.bytes);
            }
            partitions.relieve(&mut unmatched)?;
        }
        let mut take = |rows: Vec<_>| {
            has_unmatched |= !rows.is_empty();
            found.add_rows(pair, rows, self.spool.as_ref())
        };
        partitions.finish(unmatched, &mut take).await?;
        match has_unmatched {
            true => Ok(()),
            false => Err(Error::fatal(
                "the rows changed while they were compared; stop the writes, or use --snapshot",
            )),
        }
    }
}

impl Pass {
    /// A batch of the side that is behind, with 1 for the source or -1 for the target.
    async fn next(&mut self) -> Result<Option<(i64, RowBatch)>> {
        while !(self.source.has_ended() && self.target.has_ended()) {
            let (copies, scan, rows) = match self.target.has_ended()
                || self.source_rows <= self.target_rows && !self.source.has_ended()
            {
                true => (1, &mut self.source, &mut self.source_rows),
                false => (-1, &mut self.target, &mut self.target_rows),
            };
            if let Some(batch) = scan.next().await? {
                *rows += batch.len() as u64;
                return Ok(Some((copies, batch)));
            }
        }
        Ok(None)
    }
}
