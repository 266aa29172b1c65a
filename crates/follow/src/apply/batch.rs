//! The net effect of many changes on one table.

use std::collections::HashMap;
use std::rc::Rc;

use datax_binlog::{Change, Row};

use super::layout::Layout;

pub struct Batch {
    pub layout: Rc<Layout>,
    /// For a table with a key: each key's row before the first change, and after the last.
    pub keyed: Vec<Change>,
    places: HashMap<String, usize>,
    /// For any other: how many copies of a row it gains, and when that row first came.
    pub copies: HashMap<Row, (i64, usize)>,
}

impl Batch {
    pub fn new(layout: Rc<Layout>) -> Self {
        Self { layout, keyed: Vec::new(), places: HashMap::new(), copies: HashMap::new() }
    }

    /// False if it contradicts the changes so far, as when the source has not logged one.
    pub fn add(&mut self, Change { before, after }: Change) -> bool {
        before.is_none_or(|row| self.remove(row)) && after.is_none_or(|row| self.insert(row))
    }

    fn remove(&mut self, row: Row) -> bool {
        if self.layout.key.is_empty() {
            return self.count(row, -1);
        }
        match self.entry(&row) {
            (change, true) => change.before.replace(row).is_none(),
            (change, false) => change.after.take().is_some(),
        }
    }

    fn insert(&mut self, row: Row) -> bool {
        if self.layout.key.is_empty() {
            self.count(row, 1)
        } else {
            self.entry(&row).0.after.replace(row).is_none()
        }
    }

    /// Also says whether it is new.
    fn entry(&mut self, row: &Row) -> (&mut Change, bool) {
        let at = *self.places.entry(self.layout.key_of(row)).or_insert(self.keyed.len());
        let is_new = at == self.keyed.len();
        self.keyed.extend(is_new.then_some(Change { before: None, after: None }));
        (&mut self.keyed[at], is_new)
    }

    fn count(&mut self, row: Row, copies: i64) -> bool {
        let next = self.copies.len();
        self.copies.entry(row).or_insert((0, next)).0 += copies;
        true
    }
}
