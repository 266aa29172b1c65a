//! The transactions that a snapshot of the source may or may not show, and what they did to the
//! tables that it is taken for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use datax_binlog::{Change, Checkpoint, Row};
use datax_mysql_client::LogPosition;

use super::layout::Layout;

/// Of row images. A table with more in doubt waits for another snapshot.
const MAX_BYTES: usize = 16 << 20;
/// The keys in doubt are part of each query, which must fit the smallest `max_allowed_packet`.
const MAX_CONDITION_BYTES: usize = 1 << 20;

/// Where a snapshot stands in the log.
#[derive(Clone)]
pub struct Bounds {
    /// It shows all transactions that end by here, but for the last `under_way` of them.
    pub shown_until: LogPosition,
    pub under_way: u64,
    /// It shows none that ends after this.
    pub end: LogPosition,
}

impl Bounds {
    pub fn exactly(end: LogPosition) -> Self {
        Self { shown_until: end.clone(), under_way: 0, end }
    }
}

pub struct Window {
    watched: BTreeSet<String>,
    bounds: Option<Bounds>,
    /// Before the first of the `transactions`.
    pub start: Checkpoint,
    /// Whether all before `start` is known to be visible.
    is_anchored: bool,
    transactions: VecDeque<(Checkpoint, Transaction)>,
    open: Transaction,
    bytes: usize,
    /// The tables that DDL has reached since the window opened.
    pub altered: BTreeSet<String>,
}

#[derive(Default)]
struct Transaction {
    changes: Vec<TableChanges>,
    /// The tables in which it has changed rows that cannot be named.
    untraced: BTreeSet<String>,
    bytes: usize,
}

pub struct TableChanges {
    pub layout: Rc<Layout>,
    /// As the source has them, and as the target is to have them.
    pub unmasked: Vec<Change>,
    pub masked: Vec<Change>,
}

/// The rows of one table of which the snapshot may show an older state.
pub struct RowsInDoubt {
    pub layout: Rc<Layout>,
    /// By the target's key, each row at the end of the window; `None` if it is deleted.
    pub last_images: BTreeMap<String, Option<Row>>,
    /// The conditions for all other rows, in the source and in the target.
    pub others: [String; 2],
}

impl Window {
    pub fn new(watched: BTreeSet<String>, start: Checkpoint) -> Self {
        let (transactions, open, altered) = Default::default();
        Self {
            watched,
            bounds: None,
            start,
            is_anchored: false,
            transactions,
            open,
            bytes: 0,
            altered,
        }
    }

    pub fn watches(&self, table: &str) -> bool {
        self.watched.contains(table)
    }

    /// Call before the replay runs to the end of the `bounds`.
    pub fn expect(&mut self, bounds: Bounds) {
        self.bounds = Some(bounds);
        self.forget_shown();
    }

    /// `bytes` is the size of the logged rows.
    pub fn add(&mut self, changes: TableChanges, bytes: usize) {
        if changes.layout.key.is_empty() || self.bytes + bytes > MAX_BYTES {
            self.open.untraced.insert(changes.layout.name.clone());
        } else {
            self.open.changes.push(changes);
            self.open.bytes += bytes;
            self.bytes += bytes;
        }
    }

    pub fn add_untraced(&mut self, tables: impl IntoIterator<Item = String>) {
        self.open.untraced.extend(tables);
    }

    pub fn pass_boundary(&mut self, at: &Checkpoint) {
        let last = self.transactions.back().map_or(&self.start, |(end, _)| end);
        if at.position > last.position {
            self.transactions.push_back((at.clone(), std::mem::take(&mut self.open)));
            self.forget_shown();
        }
    }

    /// The inner `None` is a table with no row in doubt, and the outer one a table whose rows in
    /// doubt cannot be named.
    pub fn rows_in_doubt(&self, table: &str) -> Option<Option<RowsInDoubt>> {
        let transactions = || self.transactions.iter().map(|(_, transaction)| transaction);
        if !self.is_anchored
            || self.altered.contains(table)
            || transactions().any(|transaction| transaction.untraced.contains(table))
        {
            return None;
        }
        let changes = transactions().flat_map(|transaction| &transaction.changes);
        let own: Vec<_> = changes.filter(|changes| changes.layout.name == table).collect();
        let Some(layout) = own.first().map(|first| Rc::clone(&first.layout)) else {
            return Some(None);
        };
        let mut last_images = BTreeMap::new();
        for Change { before, after } in own.iter().flat_map(|changes| &changes.masked) {
            last_images.extend(before.iter().map(|row| (layout.key_of(row), None)));
            last_images.extend(after.iter().map(|row| (layout.key_of(row), Some(row.clone()))));
        }
        let others = [
            has_other_key(&layout, own.iter().flat_map(|changes| &changes.unmasked)),
            has_other_key(&layout, own.iter().flat_map(|changes| &changes.masked)),
        ];
        let fits = others.iter().all(|condition| condition.len() <= MAX_CONDITION_BYTES);
        fits.then_some(Some(RowsInDoubt { layout, last_images, others }))
    }

    fn forget_shown(&mut self) {
        let Some(Bounds { shown_until, under_way, .. }) = &self.bounds else { return };
        let logged = self.transactions.partition_point(|(end, _)| end.position <= *shown_until);
        let Some(shown) = logged.checked_sub(*under_way as usize) else { return };
        self.is_anchored |= self.start.position <= *shown_until;
        for (end, transaction) in self.transactions.drain(..shown) {
            (self.start, self.bytes) = (end, self.bytes - transaction.bytes);
        }
    }
}

/// `IS NOT TRUE` keeps the server from making a range of each gap between the keys.
fn has_other_key<'a>(layout: &Layout, changes: impl Iterator<Item = &'a Change>) -> String {
    // Within a list of rows, a server compares these types with their literals as text.
    let operand = |at: usize, text: &str| match layout.columns[at].1.type_name() {
        "enum" | "set" | "bit" => format!("{text} + 0"),
        "time" => format!("CAST({text} AS TIME(6)) + 0"),
        _ => text.to_owned(),
    };
    let tuple = |cells: Vec<String>| format!("({})", cells.join(","));
    let key_of =
        |row: &Row| tuple(layout.key.iter().map(|&at| operand(at, row.cell(at))).collect());
    let rows = changes.flat_map(|change| change.before.iter().chain(&change.after));
    let keys: BTreeSet<_> = rows.map(key_of).collect();
    let names = tuple(layout.key.iter().map(|&at| operand(at, &layout.columns[at].0)).collect());
    format!("({names} IN ({})) IS NOT TRUE", Vec::from_iter(keys).join(","))
}
