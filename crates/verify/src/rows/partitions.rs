//! Matches rows that do not fit in memory: they are sorted into partitions by their ids, and each
//! partition is then matched alone.

use datax_engine::Result;

use super::spool::{Sequence, Spool};
use super::unmatched::{Surplus, Unmatched};

pub const MEMORY_BYTES: usize = 24 << 20;

pub struct Partitions {
    /// Which byte of an id chooses the partition.
    level: usize,
    spool: Spool,
    parts: Vec<Sequence<Surplus>>,
}

impl Partitions {
    pub fn new(level: usize) -> Self {
        Self { level, spool: Spool::default(), parts: Vec::new() }
    }

    /// Takes the rows over once they fill the memory.
    pub fn relieve(&mut self, unmatched: &mut Unmatched) -> Result<()> {
        // Past the last byte, all rows have one id.
        if unmatched.bytes > MEMORY_BYTES && self.level < size_of::<u64>() {
            self.take(unmatched)
        } else {
            Ok(())
        }
    }

    /// Hands on all the rows that have no match, in groups that keep each id together.
    pub async fn finish(
        mut self,
        mut unmatched: Unmatched,
        take: &mut dyn FnMut(Vec<Surplus>) -> Result<()>,
    ) -> Result<()> {
        if self.parts.is_empty() {
            return take(unmatched.drain().collect());
        }
        self.take(&mut unmatched)?;
        self.parts.iter_mut().try_for_each(|part| part.close_block(&self.spool))?;
        for part in &self.parts {
            let (mut unmatched, mut finer) = (Unmatched::default(), Self::new(self.level + 1));
            for surplus in part.read(&self.spool) {
                let Surplus { id, hash, copies, row } = surplus?;
                unmatched.add(id, hash, copies, &row.0);
                finer.relieve(&mut unmatched)?;
            }
            Box::pin(finer.finish(unmatched, take)).await?;
            // A signal must be noticed meanwhile.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn take(&mut self, unmatched: &mut Unmatched) -> Result<()> {
        self.parts.resize_with(1 << u8::BITS, Sequence::default);
        for surplus in unmatched.drain() {
            self.parts[usize::from(surplus.id.to_be_bytes()[self.level])]
                .push(&self.spool, &surplus)?;
        }
        Ok(())
    }
}
