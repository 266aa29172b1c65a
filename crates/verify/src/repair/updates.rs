//! Updates the changed rows, on several connections if they are many. No update changes a unique value, so
//! their order does not matter.

use std::cell::RefCell;

use datax_engine::{Backoff, Result};
use futures_util::future::{join_all, try_join_all};

use super::writes::{Change, RepairWriter};
use super::{BatchSize, Destination, Repair, RepairSession};
use crate::rows::Difference;

const BATCH: BatchSize = BatchSize { rows: 8000, bytes: 3 << 20 };
/// Fewer rows do not repay another connection.
const ROWS_PER_CONNECTION: u64 = 10_000;

impl Repair<'_> {
    pub(super) async fn update(
        &self,
        writer: &mut RepairWriter<'_>,
        may_upsert: bool,
        (destination, connections): (Destination<'_>, usize),
    ) -> Result<()> {
        let changes =
            |difference: Difference| match (difference.needs_rewrite(self.pair), difference) {
                (false, Difference::Changed { source, columns, .. }) => Some((source, columns)),
                _ => None,
            };
        let count = self.found.changed - self.found.rewritten;
        let mut batches = self.batches_of(BATCH, count, changes);
        let wanted = (count / ROWS_PER_CONNECTION).min(connections as u64);
        if wanted <= 1 {
            for changes in batches {
                let changes = changes?;
                writer.update_all(&changes, may_upsert).await?;
                // Narrow statements are short, so their size does not bound a transaction.
                match changes.len() == BATCH.rows {
                    true => writer.commit().await?,
                    false => writer.commit_if_due().await?,
                }
            }
            return Ok(());
        }
        writer.commit().await?;
        // A connection that is refused only costs time.
        let opening = (1..wanted).map(|_| RepairSession::open(self.pair, destination));
        let mut sessions = Vec::from_iter(join_all(opening).await.into_iter().flatten());
        let batches = RefCell::new(&mut batches);
        let next = || batches.borrow_mut().next();
        let helping = sessions.iter_mut().map(async |session| {
            self.commit_each(
                &mut RepairWriter::new(session.applier(), self.pair),
                &next,
                may_upsert,
            )
            .await
        });
        futures_util::try_join!(
            self.commit_each(writer, &next, may_upsert),
            try_join_all(helping)
        )?;
        join_all(sessions.into_iter().map(|session| session.conn.close())).await;
        Ok(())
    }

    /// The connections may meet on a gap in an index, so each batch is a transaction that can run again.
    async fn commit_each(
        &self,
        writer: &mut RepairWriter<'_>,
        next: &impl Fn() -> Option<Result<Vec<Change>>>,
        may_upsert: bool,
    ) -> Result<()> {
        while let Some(changes) = next().transpose()? {
            let mut backoff = Backoff::new(self.comparer.retry_window());
            loop {
                let writing = async {
                    writer.update_all(&changes, may_upsert).await?;
                    writer.commit().await
                };
                match writing.await {
                    Ok(()) => break,
                    Err(error) if writer.applier.conn.is_broken() => return Err(error),
                    Err(error) => {
                        writer.applier.conn.run("ROLLBACK").await?;
                        backoff.retry(error, "Updating those rows again").await?;
                    }
                }
            }
        }
        Ok(())
    }
}
