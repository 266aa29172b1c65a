//! The rows that one event inserts, updates or deletes.

use std::sync::Arc;

use datax_mysql_client::TableColumn;

use crate::cells;
use crate::cursor::Cursor;
use crate::table_map::{Stored, TableMap};

const DAMAGED: &str = "the log has rows of it that cannot be decoded";

/// All those of a table.
pub type Columns = Arc<[TableColumn]>;

pub struct RowsEvent {
    pub(crate) map: Arc<TableMap>,
    pub(crate) has_before: bool,
    pub(crate) has_after: bool,
    /// Whether every column is there, and whole.
    pub(crate) is_full: bool,
    pub(crate) marks_doubles: bool,
    pub(crate) images: Vec<u8>,
    /// By the reader's task, with the columns that it has used.
    pub(crate) decoded: Option<(Columns, Vec<Change>)>,
    /// Whether the source has run the cascades of foreign keys.
    pub checks_foreign_keys: bool,
    /// When its transaction committed, in microseconds since 1970.
    pub time: u64,
}

/// The SQL literals of the columns that are not generated.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Row {
    /// With commas between them.
    text: String,
    ends: Vec<u32>,
    /// The literals of the generated columns that are watched.
    pub watched: Vec<String>,
}

/// An insert has no row before it, and a delete none after.
#[derive(Clone)]
pub struct Change {
    pub before: Option<Row>,
    pub after: Option<Row>,
}

impl Row {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn cell(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        &self.text[start as usize..self.ends[at] as usize]
    }
}

impl FromIterator<String> for Row {
    fn from_iter<T: IntoIterator<Item = String>>(cells: T) -> Self {
        let mut row = Self { text: String::new(), ends: Vec::new(), watched: Vec::new() };
        for cell in cells {
            row.text.extend([if row.ends.is_empty() { "" } else { "," }, &cell]);
            row.ends.push(row.text.len() as u32);
        }
        row
    }
}

impl RowsEvent {
    pub fn table(&self) -> &str {
        &self.map.table
    }

    pub fn size(&self) -> usize {
        self.images.len()
    }

    /// `columns` are the table's at the time of the event. Fails with what keeps it from being exact.
    pub fn take_changes(&mut self, columns: &Columns) -> Result<Vec<Change>, &'static str> {
        match self.decoded.take() {
            Some((used, changes)) if Arc::ptr_eq(&used, columns) => Ok(changes),
            _ => self.decode(columns),
        }
    }

    pub(crate) fn decode(&self, columns: &[TableColumn]) -> Result<Vec<Change>, &'static str> {
        let stored = self
            .map
            .columns
            .as_deref()
            .ok_or("it has a column type that is not read from the log")?;
        if !self.is_full {
            return Err("a session has logged only parts of its rows");
        } else if stored.len() != columns.len()
            || !stored.iter().zip(columns).all(|(stored, column)| cells::suits(*stored, column))
        {
            return Err("the log has other columns for it than the target");
        }
        let (mut data, mut changes, mut room) = (Cursor(&self.images), Vec::new(), 128);
        while !data.0.is_empty() && !columns.is_empty() {
            let mut image = |is_there: bool| {
                is_there
                    .then(|| self.image(&mut data, stored, columns, &mut room).ok_or(DAMAGED))
                    .transpose()
            };
            changes.push(Change { before: image(self.has_before)?, after: image(self.has_after)? });
        }
        Ok(changes)
    }

    /// `room` is the length of the last one.
    fn image(
        &self,
        data: &mut Cursor<'_>,
        stored: &[Stored],
        columns: &[TableColumn],
        room: &mut usize,
    ) -> Option<Row> {
        let nulls = data.bytes(columns.len().div_ceil(8))?;
        let (mut text, mut ends) =
            (String::with_capacity(*room + 16), Vec::with_capacity(columns.len()));
        let mut watched = Vec::new();
        for (at, (stored, column)) in stored.iter().zip(columns).enumerate() {
            let start = text.len();
            text.push_str(if ends.is_empty() { "" } else { "," });
            match nulls[at / 8] >> (at % 8) & 1 {
                1 => text.push_str("NULL"),
                _ => cells::write(
                    data,
                    *stored,
                    (&column.kind, column.json_parser()),
                    self.marks_doubles,
                    &mut text,
                )?,
            }
            match column.generated {
                true if column.is_watched => {
                    watched.push(text.split_off(start).trim_start_matches(',').to_owned())
                }
                true => text.truncate(start),
                false => ends.push(text.len().try_into().ok()?),
            }
        }
        *room = text.len().min(1024);
        Some(Row { text, ends, watched })
    }
}

#[cfg(test)]
mod tests {
    use datax_mysql_client::sql::Sql;
    use datax_record::TargetType;

    use super::*;

    #[test]
    fn any_bytes_give_one_literal_or_an_error() {
        let text = TargetType::Text { charset: "utf8mb4".to_owned(), size: None };
        let mut random = fastrand::Rng::with_seed(1);
        let mut decoded = 0;
        for _ in 0..300_000 {
            let mut bytes = |count| {
                std::iter::repeat_with(|| random.u8(..) >> random.u8(..8))
                    .take(count)
                    .collect::<Vec<_>>()
            };
            let (details, mut cell) = (bytes(2), bytes(60));
            let code = random
                .choice([
                    1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 15, 16, 17, 18, 19, 245, 245, 245, 246,
                    252, 254,
                ])
                .unwrap();
            let details = if code == 245 { vec![1, 0] } else { details };
            cell[0] = if code == 245 { 59 } else { cell[0] };
            let map = [&[0; 8][..], &[0, 0, 0, 0, 1, code, 2], &details].concat();
            let stored = TableMap::parse(Cursor(&map)).unwrap().1.columns.unwrap()[0];
            let mut literal = String::new();
            if cells::write(&mut Cursor(&cell), stored, (&text, None), true, &mut literal).is_some()
            {
                let tokens = Sql::parse(format!("{literal} end").as_bytes());
                assert!(
                    tokens.0.last().unwrap().is("end")
                        && !tokens.has(&[";"])
                        && !tokens.has(&[","]),
                    "{literal}"
                );
                decoded += 1;
            }
        }
        assert!(decoded > 100_000, "{decoded}");
    }
}
