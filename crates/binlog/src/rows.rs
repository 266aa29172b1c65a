//! The rows that one event inserts, updates or deletes.

use std::sync::Arc;

use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::TableName;
use datax_record::{RowImage, Value};

use crate::cursor::Cursor;
use crate::table_map::{Stored, TableMap};
use crate::{cells, json_diff};

const DAMAGED: &str = "the log has rows of it that cannot be decoded";

pub type Columns = Arc<Layout>;

/// What the rows of a table consist of.
pub struct Layout {
    pub columns: Vec<TableColumn>,
    /// MariaDB logs one more column for each unique key that is a hash, and lists it nowhere.
    pub hidden_hashes: usize,
}

#[derive(Clone)]
pub struct RowsEvent {
    pub(crate) map: Arc<TableMap>,
    pub(crate) has_before: bool,
    pub(crate) has_after: bool,
    /// Whether every column is there.
    pub(crate) is_full: bool,
    /// Whether a JSON value after an update may be given as the changes to the one before.
    pub(crate) has_json_diffs: bool,
    pub(crate) marks_doubles: bool,
    pub(crate) images: Vec<u8>,
    /// The changes as the reader's task has decoded them ahead, and the columns that it used.
    pub(crate) decoded: Option<(Columns, Vec<RowChange>)>,
    /// Whether the source has run the cascades of foreign keys, and not logged their rows.
    pub hides_cascades: bool,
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
    pub fn table(&self) -> &TableName {
        &self.map.name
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

    pub(crate) fn decode(&self, layout: &Layout) -> Result<Vec<RowChange>, &'static str> {
        let stored = self
            .map
            .columns
            .as_deref()
            .ok_or("it has a column type that is not read from the log")?;
        let Layout { columns, hidden_hashes } = layout;
        let hidden = stored.get(columns.len()..).filter(|hidden| hidden.len() <= *hidden_hashes);
        if !self.is_full {
            return Err("a session has logged only parts of its rows");
        } else if !hidden.is_some_and(|hidden| hidden.iter().all(|&own| own == Stored::Integer(8)))
            || !stored.iter().zip(columns).all(|(stored, column)| cells::suits(*stored, column))
        {
            return Err("the log has other columns for it than the target");
        }
        let (mut data, mut changes) = (Cursor(&self.images), Vec::new());
        let (image, buffer) = Default::default();
        let mut reader =
            ImageReader { stored, columns, marks_doubles: self.marks_doubles, image, buffer };
        while !data.0.is_empty() && !columns.is_empty() {
            let mut read = |base| reader.read(&mut data, base).ok_or(DAMAGED);
            let before = self.has_before.then(|| read(None)).transpose()?;
            let base = before.as_ref().filter(|_| self.has_json_diffs);
            let after = self.has_after.then(|| read(base)).transpose()?;
            changes.push(RowChange { before, after });
        }
        Ok(changes)
    }
}

struct ImageReader<'a> {
    stored: &'a [Stored],
    columns: &'a [TableColumn],
    marks_doubles: bool,
    /// Each image is built here and then cloned, so that it takes no spare room.
    image: RowImage,
    buffer: Vec<u8>,
}

impl ImageReader<'_> {
    /// `base` is the row to which the image's JSON values may be diffs.
    fn read(&mut self, data: &mut Cursor<'_>, base: Option<&RowImage>) -> Option<RowImage> {
        let is_json = |stored: &&Stored| matches!(stored, Stored::Json(_));
        let is_set =
            |bits: &[u8], at: usize| bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1);
        let diffs = match base.is_some() && data.length()? & 1 == 1 {
            true => data.bytes(self.stored.iter().filter(is_json).count().div_ceil(8))?,
            false => &[],
        };
        let (nulls, mut documents) = (data.bytes(self.stored.len().div_ceil(8))?, 0);
        self.image.clear();
        for (at, (stored, column)) in self.stored.iter().zip(self.columns).enumerate() {
            documents += usize::from(is_json(&stored));
            self.image.push(match *stored {
                _ if is_set(nulls, at) => Value::Null,
                Stored::Json(width) if is_set(diffs, documents - 1) => {
                    let Value::Bytes(before) = base?.value(at) else { return None };
                    let diffs = Cursor(data.counted(width)?);
                    self.buffer = json_diff::apply(before, diffs, self.marks_doubles)?.into_bytes();
                    Value::Bytes(&self.buffer)
                }
                _ => {
                    cells::read(data, *stored, &column.kind, self.marks_doubles, &mut self.buffer)?
                }
            });
        }
        for at in self.columns.len()..self.stored.len() {
            data.bytes(if is_set(nulls, at) { 0 } else { 8 })?;
        }
        Some(self.image.clone())
    }
}
