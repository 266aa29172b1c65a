//! The rows that one event inserts, updates or deletes.

use std::sync::Arc;

use datax_mysql_client::TableColumn;
use datax_record::{RowImage, Value};

use crate::cells;
use crate::cursor::Cursor;
use crate::table_map::TableMap;

const DAMAGED: &str = "the log has rows of it that cannot be decoded";

/// All the columns of a table.
pub type Columns = Arc<[TableColumn]>;

pub struct RowsEvent {
    pub(crate) map: Arc<TableMap>,
    pub(crate) has_before: bool,
    pub(crate) has_after: bool,
    /// Whether every column is there, and whole.
    pub(crate) is_full: bool,
    pub(crate) marks_doubles: bool,
    pub(crate) images: Vec<u8>,
    /// The changes as the reader's task has decoded them ahead, and the columns that it used.
    pub(crate) decoded: Option<(Columns, Vec<RowChange>)>,
    /// Whether the source has run the cascades of foreign keys.
    pub checks_foreign_keys: bool,
    /// When its transaction committed, in microseconds since 1970.
    pub time: u64,
}

/// An insert has no row before it, and a delete none after. Each row has all the table's columns.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RowChange {
    pub before: Option<RowImage>,
    pub after: Option<RowImage>,
}

impl RowChange {
    pub fn rows(&self) -> impl Iterator<Item = &RowImage> {
        self.before.iter().chain(&self.after)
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
    pub fn take_changes(&mut self, columns: &Columns) -> Result<Vec<RowChange>, &'static str> {
        match self.decoded.take() {
            Some((used, changes)) if Arc::ptr_eq(&used, columns) => Ok(changes),
            _ => self.decode(columns),
        }
    }

    pub(crate) fn decode(&self, columns: &[TableColumn]) -> Result<Vec<RowChange>, &'static str> {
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
        let (mut data, mut changes) = (Cursor(&self.images), Vec::new());
        // Each image is built here and then cloned, so that it takes no spare room.
        let (mut scratch, mut buffer) = (RowImage::default(), Vec::new());
        let mut image = |data: &mut Cursor<'_>| {
            let nulls = data.bytes(columns.len().div_ceil(8))?;
            scratch.clear();
            for (at, (stored, column)) in stored.iter().zip(columns).enumerate() {
                scratch.push(match nulls[at / 8] >> (at % 8) & 1 {
                    1 => Value::Null,
                    _ => cells::read(data, *stored, &column.kind, self.marks_doubles, &mut buffer)?,
                });
            }
            Some(scratch.clone())
        };
        while !data.0.is_empty() && !columns.is_empty() {
            let mut image_if =
                |is_there: bool| is_there.then(|| image(&mut data).ok_or(DAMAGED)).transpose();
            changes.push(RowChange {
                before: image_if(self.has_before)?,
                after: image_if(self.has_after)?,
            });
        }
        Ok(changes)
    }
}
