//! Counts the rows that lose something to a format which the job itself has chosen. Any other loss
//! makes its row dirty.

use std::collections::BTreeMap;

use datax_record::Schema;
use tracing::warn;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    LooksNull,
    TimeCut,
    Backslash,
}

impl Loss {
    fn words(self) -> &'static str {
        match self {
            Self::LooksNull => {
                "an empty field, in which readers cannot tell NULL from an empty string. Set nullFormat to text that no value has, such as \"\\\\N\""
            }
            Self::TimeCut => {
                "a time of day or a fraction of a second that the job's date format drops. To keep it, use a longer format"
            }
            Self::Backslash => {
                "a backslash, which MySQL would take as an escape. For MySQL, set quoteChar to `"
            }
        }
    }
}

#[derive(Default)]
pub struct RowLosses {
    /// The index of the column being written.
    pub column: usize,
    /// Each loss in the row, with the first column that has it.
    found: Vec<(Loss, usize)>,
}

impl RowLosses {
    #[inline]
    pub fn note_if(&mut self, applies: bool, loss: Loss) {
        if applies && self.found.iter().all(|&(known, _)| known != loss) {
            self.found.push((loss, self.column));
        }
    }
}

/// Each loss with its number of rows, and the name of a column that has it.
#[derive(Default)]
pub struct Losses(BTreeMap<Loss, (u64, String)>);

impl Losses {
    #[inline]
    pub fn add(&mut self, row: &RowLosses, schema: &Schema) {
        for &(loss, column) in &row.found {
            self.0.entry(loss).or_insert_with(|| (0, schema[column].name.clone())).0 += 1;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (loss, (rows, column)) in other.0 {
            self.0.entry(loss).or_insert((0, column)).0 += rows;
        }
    }

    pub fn warn(&self) {
        for (loss, (rows, column)) in &self.0 {
            let subject = if *rows == 1 { "row has" } else { "rows have" };
            warn!(
                target: "FileWriter",
                "{rows} {subject} {}. One such value is in column {column}.",
                loss.words()
            );
        }
    }
}
