//! Records that may outgrow memory. Past a few megabytes they go to a temporary file that has no
//! name, so that nothing is left behind however the process ends.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use datax_engine::{Error, Result};
use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 4 << 20;
const BLOCK_BYTES: usize = 32 << 10;

pub struct Spool(RefCell<SpooledTempFile>);

/// One sequence of records in a spool.
pub struct Sequence<T> {
    blocks: Vec<Range<u64>>,
    open_block: Vec<u8>,
    records: PhantomData<T>,
}

impl Default for Spool {
    fn default() -> Self {
        Self(RefCell::new(SpooledTempFile::new(MEMORY_BYTES)))
    }
}

impl<T> Default for Sequence<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), open_block: Vec::new(), records: PhantomData }
    }
}

impl<T: BorshSerialize + BorshDeserialize> Sequence<T> {
    pub fn push(&mut self, spool: &Spool, record: &T) -> Result<()> {
        record.serialize(&mut self.open_block).map_err(failure)?;
        if self.open_block.len() >= BLOCK_BYTES { self.close_block(spool) } else { Ok(()) }
    }

    /// Leaves nothing of it in memory.
    pub fn close_block(&mut self, spool: &Spool) -> Result<()> {
        let (block, mut file) = (std::mem::take(&mut self.open_block), spool.0.borrow_mut());
        if !block.is_empty() {
            let start = file.seek(SeekFrom::End(0)).map_err(failure)?;
            file.write_all(&block).map_err(failure)?;
            self.blocks.push(start..start + block.len() as u64);
        }
        Ok(())
    }

    /// `other` has its last block closed.
    pub fn append(&mut self, mut other: Self) {
        self.blocks.append(&mut other.blocks);
    }

    /// The records of its closed blocks.
    pub fn read<'a>(&'a self, spool: &'a Spool) -> impl Iterator<Item = Result<T>> + 'a {
        let read = |block: &Range<u64>| -> io::Result<Vec<T>> {
            let (mut file, mut bytes) =
                (spool.0.borrow_mut(), vec![0; (block.end - block.start) as usize]);
            file.seek(SeekFrom::Start(block.start))?;
            file.read_exact(&mut bytes)?;
            let mut rest = &bytes[..];
            std::iter::from_fn(|| (!rest.is_empty()).then(|| T::deserialize(&mut rest))).collect()
        };
        self.blocks.iter().flat_map(move |block| match read(block) {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(failure(error))],
        })
    }
}

fn failure(error: io::Error) -> Error {
    Error::fatal(format_args!(
        "many rows differ, and they cannot be kept in {} ({error}); set TMPDIR to a directory with room",
        std::env::temp_dir().display()
    ))
}
