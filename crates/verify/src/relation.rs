//! The queries that a verification asks of one chunk of rows, on either side.
//!
//! A row has an id, which is a hash of its key or, without a key, of the whole row; the id puts it
//! in a bucket. So the two sides need no common order, collation or split.

use datax_engine::{Error, Result};
use datax_mysql::reader::Selection;
use datax_mysql::writer::Target;
use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::identifier;

use crate::forms;

pub const BUCKETS: usize = 1024;
/// Stands for a hash that the server could not compute, and makes its bucket's sum negative.
const NO_HASH: &str = "-1000000000000000000000000000";
/// Columns that name a row without a key.
const SHOWN_WITHOUT_KEY: usize = 8;

pub struct Relation {
    from: String,
    condition: String,
    id: String,
    hash: String,
    cells: Vec<String>,
    shown: Vec<String>,
}

impl Relation {
    pub fn of_source(selection: &Selection, target: &Target) -> Result<Self> {
        if selection.columns.len() != target.width {
            return Err(Error::fatal(
                "the reader and the writer no longer have as many columns as each other",
            ));
        }
        let column = |(at, to): &(usize, TableColumn)| {
            let (name, from) = &selection.columns[*at];
            (name.clone(), forms::of_source(name, from, &to.kind))
        };
        Ok(Self::new(&selection.from, None, target.columns.iter().map(column).collect(), target))
    }

    pub fn of_target(target: &Target, range: Option<&str>) -> Self {
        let column = |(_, column): &(usize, TableColumn)| {
            let name = identifier(&column.name);
            let form = forms::of_target(&name, &column.kind);
            (name, form)
        };
        Self::new(&target.table, range, target.columns.iter().map(column).collect(), target)
    }

    /// `columns` holds each one's name and form.
    fn new(
        from: &str,
        condition: Option<&str>,
        columns: Vec<(String, String)>,
        target: &Target,
    ) -> Self {
        let joined = |places: &[usize]| {
            let forms: Vec<_> = places.iter().map(|&at| columns[at].1.as_str()).collect();
            format!("CONCAT({})", forms.join(", ',', "))
        };
        let all: Vec<_> = (0..columns.len()).collect();
        let shown = |at: usize| forms::shown(&columns[at].0, &target.columns[at].1.kind);
        Self {
            from: from.to_owned(),
            condition: condition.unwrap_or("TRUE").to_owned(),
            id: format!(
                "CRC32({})",
                joined(if target.key.is_empty() { &all } else { &target.key })
            ),
            // MySQL 9.6 has no MD5 or SHA1. 60 bits stay an integer on every server.
            hash: format!("CAST(CONV(LEFT(SHA2({}, 256), 15), 16, 10) AS SIGNED)", joined(&all)),
            shown: naming_columns(target).into_iter().map(shown).collect(),
            cells: columns.into_iter().map(|(_, form)| form).collect(),
        }
    }

    /// Each bucket with its count and its sum of hashes. An XOR would cancel a doubled pair.
    pub fn digests(&self) -> String {
        let what =
            format!("MOD({}, {BUCKETS}), COUNT(*), SUM(IFNULL({}, {NO_HASH}))", self.id, self.hash);
        format!("{} GROUP BY 1", self.select(&what, "TRUE"))
    }

    /// The id and hash of each row in these buckets.
    pub fn rows(&self, buckets: &[usize]) -> String {
        let wanted = format!("MOD({}, {BUCKETS}) IN ({})", self.id, list(buckets));
        self.select(&format!("{}, {}", self.id, self.hash), &wanted)
    }

    /// For the rows with these ids: the hash, a hash of each cell, and the cells that name it.
    pub fn details(&self, ids: &[u32]) -> String {
        let cells: Vec<_> = self.cells.iter().map(|cell| format!("CRC32({cell})")).collect();
        let what = format!(
            "DISTINCT {}, CONCAT_WS(',', {}), {}",
            self.hash,
            cells.join(","),
            self.shown.join(",")
        );
        self.select(&what, &format!("{} IN ({})", self.id, list(ids)))
    }

    fn select(&self, what: &str, condition: &str) -> String {
        format!("SELECT {what} FROM {} WHERE {} AND {condition}", self.from, self.condition)
    }
}

/// The places among the target's written columns of those that a report names a row by.
pub fn naming_columns(target: &Target) -> Vec<usize> {
    match &target.key[..] {
        [] => (0..target.columns.len().min(SHOWN_WITHOUT_KEY)).collect(),
        key => key.to_vec(),
    }
}

fn list(numbers: &[impl ToString]) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
