//! The transactions that a snapshot of the source may or may not show, and what they did to the
//! tables that it is taken for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use datax_binlog::{Checkpoint, RowChange};
use datax_database::apply::TableShape;
use datax_mysql_client::LogPosition;
use datax_record::RowImage;

use super::table::ReplayedTable;

/// The most bytes of row images to hold. A table with more in doubt waits for another snapshot.
const MAX_BYTES: usize = 16 << 20;
/// The keys in doubt are part of each query, which must fit the smallest `max_allowed_packet`.
const MAX_CONDITION_BYTES: usize = 1 << 20;

/// Where a snapshot stands in the log.
#[derive(Clone)]
pub struct Bounds {
    /// The snapshot shows all transactions that end by here, but for the last `under_way` of them.
    pub shown_until: LogPosition,
    pub under_way: u64,
    /// The snapshot shows no transaction that ends after this.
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
    /// The checkpoint before the first of the `transactions`.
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
    pub table: Rc<ReplayedTable>,
    /// The changes as the source has them, and as the target is to have them.
    pub unmasked: Vec<RowChange>,
    pub masked: Vec<RowChange>,
}

/// The rows of one table of the source of which the snapshot may show an older state.
pub struct RowsInDoubt {
    pub table: Rc<ReplayedTable>,
    /// Each row at the end of the window, by the target's key; `None` if it is deleted.
    pub last_images: BTreeMap<RowImage, Option<RowImage>>,
    /// The conditions for all other rows, in the source and in the target.
    pub others: [String; 2],
}

impl RowsInDoubt {
    /// There is at least one of the `changes`, and all are of one table.
    fn of(changes: &[&TableChanges]) -> Self {
        let (table, mut last_images) = (Rc::clone(&changes[0].table), BTreeMap::new());
        for RowChange { before, after } in changes.iter().flat_map(|changes| &changes.masked) {
            last_images.extend(before.iter().map(|row| (table.written.key_of(row), None)));
            last_images
                .extend(after.iter().map(|row| (table.written.key_of(row), Some(row.clone()))));
        }
        let others = [
            has_other_key(&table.logged, changes.iter().flat_map(|changes| &changes.unmasked)),
            has_other_key(&table.written, changes.iter().flat_map(|changes| &changes.masked)),
        ];
        Self { table, last_images, others }
    }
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
        if !changes.table.has_key() || self.bytes + bytes > MAX_BYTES {
            self.open.untraced.insert(changes.table.name.clone());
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

    /// One entry for each shard that has some. `None` if they cannot be named.
    pub fn rows_in_doubt(&self, table: &str) -> Option<Vec<RowsInDoubt>> {
        let transactions = || self.transactions.iter().map(|(_, transaction)| transaction);
        if !self.is_anchored
            || self.altered.contains(table)
            || transactions().any(|transaction| transaction.untraced.contains(table))
        {
            return None;
        }
        let changes = transactions().flat_map(|transaction| &transaction.changes);
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        for changes in changes.filter(|changes| changes.table.name == table) {
            shards.entry(&changes.table.source).or_default().push(changes);
        }
        let all = Vec::from_iter(shards.values().map(|own| RowsInDoubt::of(own)));
        let fits = |side: usize| {
            all.iter().map(|rows| rows.others[side].len()).sum::<usize>() <= MAX_CONDITION_BYTES
        };
        (fits(0) && fits(1)).then_some(all)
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
fn has_other_key<'a>(table: &TableShape, changes: impl Iterator<Item = &'a RowChange>) -> String {
    // Within a list of rows, a server compares these types with their literals as text.
    let operand = |at: usize, text: &str| match table.columns[at].definition.type_name() {
        "enum" | "set" | "bit" => format!("CAST({text} AS UNSIGNED)"),
        "time" => format!("CAST({text} AS TIME(6)) + 0"),
        _ => text.to_owned(),
    };
    let tuple = |cells: Vec<String>| format!("({})", cells.join(","));
    let part = |row: &RowImage, at: usize| operand(at, &table.columns[at].literal(row.value(at)));
    let key_of = |row| tuple(table.key.iter().map(|&at| part(row, at)).collect());
    let keys: BTreeSet<_> = changes.flat_map(RowChange::rows).map(key_of).collect();
    let names = tuple(table.key.iter().map(|&at| operand(at, &table.columns[at].name)).collect());
    format!("({names} IN ({})) IS NOT TRUE", Vec::from_iter(keys).join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: u64) -> LogPosition {
        LogPosition::new("log.000001".to_owned(), offset)
    }

    /// Whether a snapshot can be used for a table whose change at 200 cannot be traced.
    fn is_usable(shown_until: u64, under_way: u64) -> bool {
        let mut window = Window::new(BTreeSet::from(["t".to_owned()]), at(100).into());
        window.expect(Bounds { shown_until: at(shown_until), under_way, end: at(300) });
        window.add_untraced(["t".to_owned()]);
        window.pass_boundary(&at(200).into());
        window.pass_boundary(&at(300).into());
        window.rows_in_doubt("t").is_some()
    }

    #[test]
    fn a_change_stays_in_doubt_until_the_snapshot_is_sure_to_show_it() {
        assert_eq!([is_usable(100, 0), is_usable(200, 0), is_usable(300, 0)], [false, true, true]);
        assert_eq!([is_usable(200, 1), is_usable(300, 1), is_usable(300, 2)], [false, true, false]);
    }
}
