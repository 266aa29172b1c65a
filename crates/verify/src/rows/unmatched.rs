//! The rows that one side has shown and the other has not, so far. Equal rows cancel, so little is
//! held while both sides come in about the same order.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use borsh::{BorshDeserialize, BorshSerialize};

use super::row::ComparedRow;

/// What the map and the allocator add to a row.
const OVERHEAD_BYTES: usize = 150;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Surplus {
    pub id: u64,
    pub hash: u128,
    /// How many more copies the source has than the target. Never 0.
    pub copies: i64,
    pub row: ComparedRow,
}

#[derive(Default)]
pub struct Unmatched {
    rows: HashMap<u128, Surplus>,
    pub bytes: usize,
}

impl Unmatched {
    /// `copies` is negative for the target's rows.
    #[inline]
    pub fn add(&mut self, id: u64, hash: u128, copies: i64, bytes: &[u8]) {
        match self.rows.entry(hash) {
            Entry::Occupied(known) if known.get().copies + copies == 0 => {
                self.bytes -= known.remove().row.0.len() + OVERHEAD_BYTES;
            }
            Entry::Occupied(mut known) => known.get_mut().copies += copies,
            Entry::Vacant(unknown) => {
                self.bytes += bytes.len() + OVERHEAD_BYTES;
                unknown.insert(Surplus { id, hash, copies, row: ComparedRow(bytes.into()) });
            }
        }
    }

    pub fn source_ids(&self) -> impl Iterator<Item = u64> {
        self.rows.values().filter(|row| row.copies > 0).map(|row| row.id)
    }

    /// Takes out the rows whose id both sides have shown.
    pub fn take_counterparts(&mut self) -> Vec<Surplus> {
        let mut sides: HashMap<u64, [bool; 2]> = HashMap::with_capacity(self.rows.len());
        for row in self.rows.values() {
            sides.entry(row.id).or_default()[usize::from(row.copies > 0)] = true;
        }
        let paired = self.rows.extract_if(|_, row| sides[&row.id] == [true; 2]);
        let rows = Vec::from_iter(paired.map(|(_, row)| row));
        self.bytes -= rows.iter().map(|row| row.row.0.len() + OVERHEAD_BYTES).sum::<usize>();
        rows
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Surplus> + use<> {
        self.bytes = 0;
        std::mem::take(&mut self.rows).into_values()
    }
}
