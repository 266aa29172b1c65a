//! The differences of a pair: their counts, the first few of each kind, and for a repair all.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use datax_engine::Result;

use super::pair::TablePair;
use super::row::ComparedRow;
use super::spool::{Sequence, Spool};
use super::unmatched::Surplus;

const MAX_EXAMPLES: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Difference {
    /// A row that the target lacks, with the number of copies, which is 1 if the table has a key.
    Missing(ComparedRow, u64),
    Extra(ComparedRow, u64),
    /// A row whose values differ at the places in `columns`.
    Changed {
        source: ComparedRow,
        target: ComparedRow,
        columns: Vec<usize>,
    },
}

#[derive(Default)]
pub struct Findings {
    pub source_rows: u64,
    pub target_rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
    /// How many of the changed rows a repair deletes and inserts again.
    pub rewritten: u64,
    /// Long cells are shortened, but keys are whole.
    pub examples: Vec<Difference>,
    /// For each column, the number of rows in which it differs in a way that no copy can avoid.
    pub unavoidable: BTreeMap<usize, u64>,
    /// The columns in which a source row that differs has a value that the target cannot hold.
    pub unfit: BTreeSet<usize>,
    /// Every difference; empty unless the comparison had a spool.
    pub all: Sequence<Difference>,
}

impl Findings {
    pub fn is_equal(&self) -> bool {
        self.missing + self.extra + self.changed == 0
    }

    /// Pairs up rows without a match. A row's counterpart must come in the same call.
    pub(crate) fn add_rows(
        &mut self,
        pair: &TablePair,
        mut rows: Vec<Surplus>,
        spool: Option<&Spool>,
    ) -> Result<()> {
        // A repair is quickest in the key's order.
        let order = |row: &Surplus| row.row.integer(*pair.key.first()?);
        rows.sort_by_cached_key(|row| (order(row), row.id, row.hash));
        for alike in rows.chunk_by_mut(|one, other| one.id == other.id) {
            let (mut sources, mut targets): (Vec<_>, Vec<_>) =
                alike.iter_mut().partition(|row| row.copies > 0);
            for source in &mut sources {
                for target in targets.iter_mut().filter(|target| target.copies < 0) {
                    self.pair_up(pair, source, target, spool)?;
                }
            }
            for Surplus { copies, row, .. } in
                alike.iter().filter(|row| row.copies > 0 || row.copies < 0 && pair.counts_extra)
            {
                let kind = if *copies > 0 { Difference::Missing } else { Difference::Extra };
                self.add(pair, kind(row.clone(), copies.unsigned_abs()), spool)?;
            }
        }
        spool.map_or(Ok(()), |spool| self.all.close_block(spool))
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.source_rows += other.source_rows;
        self.target_rows += other.target_rows;
        self.missing += other.missing;
        self.extra += other.extra;
        self.changed += other.changed;
        self.rewritten += other.rewritten;
        for example in other.examples {
            if self.has_room_for(&example) {
                self.examples.push(example);
            }
        }
        other
            .unavoidable
            .into_iter()
            .for_each(|(at, rows)| *self.unavoidable.entry(at).or_default() += rows);
        self.unfit.extend(other.unfit);
        self.all.append(other.all);
    }

    fn pair_up(
        &mut self,
        pair: &TablePair,
        source: &mut Surplus,
        target: &mut Surplus,
        spool: Option<&Spool>,
    ) -> Result<()> {
        let (from, to) = (source.row.fields(), target.row.fields());
        let is_unavoidable = |&at: &usize| {
            let column = &pair.columns[at];
            column.is_targets_own
                || from[at].0 == to[at].0 && to[at].1 == 0 && column.lost_detail.is_some()
        };
        let differing = (0..pair.columns.len()).filter(|&at| from[at] != to[at]);
        let (unavoidable, columns): (Vec<_>, Vec<_>) = differing.partition(is_unavoidable);
        let copies = source.copies.min(-target.copies);
        if copies == 0 || pair.key.is_empty() && !columns.is_empty() {
            return Ok(());
        }
        unavoidable
            .into_iter()
            .for_each(|at| *self.unavoidable.entry(at).or_default() += copies.unsigned_abs());
        (source.copies, target.copies) = (source.copies - copies, target.copies + copies);
        if columns.is_empty() {
            return Ok(());
        }
        self.add(
            pair,
            Difference::Changed { source: source.row.clone(), target: target.row.clone(), columns },
            spool,
        )
    }

    fn add(
        &mut self,
        pair: &TablePair,
        mut difference: Difference,
        spool: Option<&Spool>,
    ) -> Result<()> {
        match &difference {
            Difference::Missing(_, copies) => self.missing += copies,
            Difference::Extra(_, copies) => self.extra += copies,
            Difference::Changed { .. } => self.changed += 1,
        }
        let needs_rewrite = difference.needs_rewrite(pair);
        self.rewritten += u64::from(needs_rewrite);
        if let Difference::Missing(source, _) | Difference::Changed { source, .. } = &difference {
            let is_unfit = |&(at, (cell, _)): &(usize, _)| !pair.columns[at].can_hold(cell);
            self.unfit.extend(source.each_field().enumerate().filter(is_unfit).map(|(at, _)| at));
        }
        if self.has_room_for(&difference) {
            self.examples.push(difference.shortened(&pair.key));
        }
        // An update needs nothing of the target's row.
        if let (Difference::Changed { target, .. }, false) = (&mut difference, needs_rewrite) {
            *target = ComparedRow::default();
        }
        spool.map_or(Ok(()), |spool| self.all.push(spool, &difference))
    }

    fn has_room_for(&self, example: &Difference) -> bool {
        let kind = std::mem::discriminant(example);
        self.examples.iter().filter(|known| std::mem::discriminant(*known) == kind).count()
            < MAX_EXAMPLES
    }
}

impl Difference {
    /// The source's version of the row, if there is one.
    pub fn row(&self) -> &ComparedRow {
        let (Self::Missing(row, _) | Self::Extra(row, _) | Self::Changed { source: row, .. }) =
            self;
        row
    }

    /// Whether the row has changed in a way that an UPDATE may not mend. Another row may still hold
    /// its unique value, and MySQL skips an update of JSON that it finds equal, such as 1 to 1.0.
    pub fn needs_rewrite(&self, pair: &TablePair) -> bool {
        let Self::Changed { columns, .. } = self else { return false };
        let mut stored = columns
            .iter()
            .map(|&at| &pair.columns[at].column)
            .filter(|column| !column.generated)
            .peekable();
        stored.peek().is_some()
            && (columns.iter().any(|at| pair.unique.contains(at))
                || stored.all(|column| column.type_name() == "json"))
    }

    fn shortened(&self, key: &[usize]) -> Self {
        match self {
            Self::Missing(row, copies) => Self::Missing(row.shortened(key), *copies),
            Self::Extra(row, copies) => Self::Extra(row.shortened(key), *copies),
            Self::Changed { source, target, columns } => Self::Changed {
                source: source.shortened(key),
                target: target.shortened(key),
                columns: columns.clone(),
            },
        }
    }
}
