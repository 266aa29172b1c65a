//! What a table holds, by a full scan, and how two such multisets of rows differ.

use std::collections::BTreeMap;

use anyhow::Result;
use datax_testdb::Database;

use super::case::Case;
use super::host::neutral_session;
use super::text::hex;

const MAX_ROWS_SHOWN: usize = 5;
const MAX_BYTES_SHOWN: usize = 90;

type RawRow = Vec<Option<Vec<u8>>>;

pub struct Contents(Vec<RawRow>);

impl Contents {
    /// Reads with no WHERE and no ORDER BY, so that no comparison by the server has a say.
    pub fn scan(database: &Database, case: &Case) -> Result<Self> {
        let mut cells = Vec::new();
        for column in case.copied_columns() {
            cells.push(column.name.clone());
            // The number tells the member '' from the error value, which also prints so.
            cells.extend(column.kind.is_enum_or_set().then(|| format!("{} + 0e0", column.name)));
        }
        let query = format!("SELECT {} FROM {}", cells.join(", "), case.table.name);
        Ok(Self(neutral_session(database)?.exact_rows(&query)?))
    }

    /// With each row that many times.
    pub fn repeated(&self, copies: usize) -> Self {
        Self(vec![self.0.clone(); copies].concat())
    }

    pub fn row_count(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&self) -> usize {
        let cells = self.0.iter().flatten().flatten();
        cells.map(|cell| cell.len() + 1).sum::<usize>() + 6 * self.0.len()
    }

    /// The rows that `actual` lacks or has in excess, if there are any.
    pub fn difference(&self, actual: &Self) -> Option<String> {
        let mut excess = BTreeMap::<&RawRow, i64>::new();
        self.0.iter().for_each(|row| *excess.entry(row).or_default() -= 1);
        actual.0.iter().for_each(|row| *excess.entry(row).or_default() += 1);
        let mut lines = Vec::new();
        for (label, sign) in [("missing", -1), ("extra", 1)] {
            let rows: Vec<_> = excess.iter().filter(|(_, count)| count.signum() == sign).collect();
            for (row, count) in rows.iter().take(MAX_ROWS_SHOWN) {
                let cells: Vec<_> = row.iter().map(|cell| show(cell.as_deref())).collect();
                lines.push(format!("  {label} {}: {}", count.abs(), cells.join(" | ")));
            }
            if rows.len() > MAX_ROWS_SHOWN {
                lines.push(format!("  and {} more {label}", rows.len() - MAX_ROWS_SHOWN));
            }
        }
        let (before, after) = (self.row_count(), actual.row_count());
        (!lines.is_empty()).then(|| format!("{before} rows became {after}\n{}", lines.join("\n")))
    }
}

fn show(cell: Option<&[u8]>) -> String {
    match cell {
        None => "NULL".to_owned(),
        Some(bytes) if bytes.len() > MAX_BYTES_SHOWN => format!("({} bytes)", bytes.len()),
        Some(bytes) if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
            format!("'{}'", String::from_utf8_lossy(bytes))
        }
        Some(bytes) => format!("X'{}'", hex(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(cells: &[Option<&str>]) -> Contents {
        Contents(cells.iter().map(|cell| vec![cell.map(Vec::from)]).collect())
    }

    #[test]
    fn order_does_not_count_but_duplicates_spaces_and_nulls_do() {
        let source = contents(&[Some("a"), Some("a"), Some("")]);
        assert_eq!(source.difference(&contents(&[Some(""), Some("a"), Some("a")])), None);
        for other in [
            [Some("a"), Some(""), Some("")],
            [Some("a"), Some("a "), Some("")],
            [Some("a"), Some("a"), None],
        ] {
            assert!(source.difference(&contents(&other)).is_some(), "{other:?}");
        }
    }
}
