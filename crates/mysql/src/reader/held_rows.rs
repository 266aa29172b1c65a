//! Rows that are read ahead of their consumer, so that a slow one keeps no lock in the source.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use datax_engine::{Error, Result};

use super::streaming::SentRow;

/// Beyond this size, rows go to a temporary file that has no name.
const BLOCK_BYTES: usize = 8 << 20;
/// Marks a NULL in a cell's end. A row is at most 1 GiB, so no offset reaches it.
const NULL: u32 = 1 << 31;
const END_BYTES: usize = size_of::<u32>();

#[derive(Default)]
pub struct HeldRows {
    columns: usize,
    /// The newest rows. Each is the ends of its cells, and then their bytes.
    open_block: Vec<u8>,
    file: Option<File>,
    /// The start and the length of each unread block in the file.
    stored_blocks: VecDeque<(u64, usize)>,
    file_bytes: u64,
}

pub struct Block {
    columns: usize,
    bytes: Vec<u8>,
}

pub struct HeldRow<'a> {
    ends: &'a [[u8; END_BYTES]],
    cells: &'a [u8],
}

impl HeldRows {
    /// What the row takes when it is held.
    #[inline]
    pub fn size_of(row: &impl SentRow) -> usize {
        (0..row.width()).map(|at| END_BYTES + row.cell(at).map_or(0, <[u8]>::len)).sum()
    }

    /// Whether a row of that size needs no file.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.open_block.len() + bytes <= BLOCK_BYTES
    }

    #[inline]
    pub fn push(&mut self, row: &impl SentRow) -> Result<()> {
        if self.open_block.len() >= BLOCK_BYTES {
            self.store_block().map_err(no_room)?;
        }
        self.columns = row.width();
        let (block, ends) = (&mut self.open_block, self.columns * END_BYTES);
        let start = block.len();
        block.resize(start + ends, 0);
        for at in 0..self.columns {
            let flag = row.cell(at).map(|cell| block.extend_from_slice(cell)).map_or(NULL, |()| 0);
            let end = (block.len() - start - ends) as u32 | flag;
            block[start + at * END_BYTES..][..END_BYTES].copy_from_slice(&end.to_ne_bytes());
        }
        Ok(())
    }

    /// The oldest rows; `None` once all are taken.
    pub fn take_block(&mut self) -> Result<Option<Block>> {
        let bytes = match self.stored_blocks.pop_front().zip(self.file.as_ref()) {
            Some(((start, length), file)) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start).map_err(no_room)?;
                bytes
            }
            None => std::mem::take(&mut self.open_block),
        };
        Ok((!bytes.is_empty()).then_some(Block { columns: self.columns, bytes }))
    }

    fn store_block(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.open_block)?;
        self.stored_blocks.push_back((self.file_bytes, self.open_block.len()));
        self.file_bytes += self.open_block.len() as u64;
        self.open_block.clear();
        Ok(())
    }
}

impl Block {
    pub fn rows(&self) -> impl Iterator<Item = HeldRow<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (ends, after) = rest.split_at_checked(self.columns * END_BYTES)?;
            let (ends, cells) = (ends.as_chunks().0, after);
            rest = &after[offset(*ends.last()?)..];
            Some(HeldRow { ends, cells })
        })
    }
}

impl SentRow for HeldRow<'_> {
    #[inline]
    fn width(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    fn cell(&self, at: usize) -> Option<&[u8]> {
        let start = at.checked_sub(1).map_or(0, |before| offset(self.ends[before]));
        let end = u32::from_ne_bytes(self.ends[at]);
        (end & NULL == 0).then(|| &self.cells[start..end as usize])
    }
}

#[inline(always)]
fn offset(end: [u8; END_BYTES]) -> usize {
    (u32::from_ne_bytes(end) & !NULL) as usize
}

fn no_room(error: io::Error) -> Error {
    Error::fatal(format_args!(
        "the table is locked while it is read, so its rows are kept in {} meanwhile, and that has failed ({error}); \
         set TMPDIR to a directory with room",
        std::env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl SentRow for Vec<Option<Vec<u8>>> {
        fn width(&self) -> usize {
            self.len()
        }

        fn cell(&self, at: usize) -> Option<&[u8]> {
            self[at].as_deref()
        }
    }

    #[test]
    fn rows_come_back_in_order_through_the_file() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut cell = || {
            let length = random.choice([None, Some(0), Some(3), Some(400_000)]).unwrap();
            length.map(|length| vec![random.u8(..); length])
        };
        let rows: Vec<_> = (0..150).map(|_| vec![cell(), cell(), cell()]).collect();
        let (mut held, mut read, mut blocks) = (HeldRows::default(), Vec::new(), 0);
        rows.iter().for_each(|row| held.push(row).unwrap());
        while let Some(block) = held.take_block().unwrap() {
            let cells =
                |row: HeldRow<'_>| Vec::from_iter((0..3).map(|at| row.cell(at).map(Vec::from)));
            read.extend(block.rows().map(cells));
            blocks += 1;
        }
        assert!(read == rows && blocks > 2, "{} rows in {blocks} blocks", read.len());
    }
}
