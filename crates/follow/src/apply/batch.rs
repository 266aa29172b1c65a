//! The net effect of many changes on one table.

use std::collections::HashMap;

use datax_binlog::RowChange;
use datax_record::RowImage;

pub struct Batch {
    /// The places of the key's columns; empty if the table has no key.
    key: Vec<usize>,
    /// For a table with a key: each key's row before the first change, and after the last.
    pub keyed: Vec<RowChange>,
    /// Each key's place in `keyed`.
    places: HashMap<RowImage, usize>,
    /// For any other table: how many copies of a row it gains, and when that row first came.
    copies: HashMap<RowImage, (i64, usize)>,
}

impl Batch {
    pub fn new(key: &[usize]) -> Self {
        Self {
            key: key.to_vec(),
            keyed: Vec::new(),
            places: HashMap::new(),
            copies: HashMap::new(),
        }
    }

    /// False if the change contradicts those so far, as when the source has not logged one.
    pub fn add(&mut self, RowChange { before, after }: RowChange) -> bool {
        before.is_none_or(|row| self.remove(row)) && after.is_none_or(|row| self.insert(row))
    }

    /// For a table with no key: each row and the copies of it that the table gains, in the log's order.
    pub fn gained_copies(&self) -> Vec<(&RowImage, i64)> {
        let mut rows = Vec::from_iter(self.copies.iter().filter(|(_, (gained, _))| *gained != 0));
        rows.sort_unstable_by_key(|(_, (_, order))| *order);
        rows.into_iter().map(|(row, &(gained, _))| (row, gained)).collect()
    }

    fn remove(&mut self, row: RowImage) -> bool {
        if self.key.is_empty() {
            return self.count(row, -1);
        }
        match self.entry(&row) {
            (change, true) => change.before.replace(row).is_none(),
            (change, false) => change.after.take().is_some(),
        }
    }

    fn insert(&mut self, row: RowImage) -> bool {
        if self.key.is_empty() {
            self.count(row, 1)
        } else {
            self.entry(&row).0.after.replace(row).is_none()
        }
    }

    /// The change of the row's key, and whether that key is new.
    fn entry(&mut self, row: &RowImage) -> (&mut RowChange, bool) {
        let at = *self.places.entry(row.select(&self.key)).or_insert(self.keyed.len());
        let is_new = at == self.keyed.len();
        self.keyed.extend(is_new.then(RowChange::default));
        (&mut self.keyed[at], is_new)
    }

    fn count(&mut self, row: RowImage, copies: i64) -> bool {
        let next = self.copies.len();
        self.copies.entry(row).or_insert((0, next)).0 += copies;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use datax_record::Value;

    use super::*;

    fn row((id, value): (i64, i64)) -> RowImage {
        RowImage::from_iter([Value::Long(id), Value::Long(value)])
    }

    fn change(before: Option<(i64, i64)>, after: Option<(i64, i64)>) -> RowChange {
        RowChange { before: before.map(row), after: after.map(row) }
    }

    #[test]
    fn the_net_changes_lead_from_the_first_state_to_the_last() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let first = BTreeMap::from_iter((0..8).filter(|_| random.bool()).map(|id| (id, 0)));
            let (mut table, mut batch) = (first.clone(), Batch::new(&[0]));
            for value in 1..30 {
                let (before, id) = (table.remove_entry(&random.i64(0..8)), random.i64(0..8));
                let after = (random.bool() && !table.contains_key(&id)).then_some((id, value));
                table.extend(after);
                assert!(batch.add(change(before, after)));
            }
            let mut replayed = Vec::from_iter(first.into_iter().map(row));
            for RowChange { before, after } in batch.keyed {
                if let Some(before) = before {
                    replayed.remove(replayed.iter().position(|row| *row == before).unwrap());
                }
                replayed.extend(after);
            }
            replayed.sort();
            assert_eq!(replayed, Vec::from_iter(table.into_iter().map(row)));
        }
    }

    #[test]
    fn a_change_that_the_log_lacks_is_noticed() {
        for twice in [change(None, Some((1, 1))), change(Some((1, 1)), None)] {
            let mut batch = Batch::new(&[0]);
            assert_eq!([batch.add(twice.clone()), batch.add(twice)], [true, false]);
        }
    }

    #[test]
    fn rows_without_a_key_are_counted() {
        let (mut batch, [one, two, three]) = (Batch::new(&[]), [(1, 1), (2, 2), (3, 3)].map(Some));
        for (before, after) in [(None, two), (one, two), (None, three), (three, None)] {
            assert!(batch.add(change(before, after)));
        }
        assert_eq!(batch.gained_copies(), [(&row((2, 2)), 2), (&row((1, 1)), -1)]);
    }
}
