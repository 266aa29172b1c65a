//! Gathers rows into columns, and has a format write them when they are many.

use std::io;
use std::sync::Arc;

use datax_engine::api::Rejection;
use datax_record::Rows;

use super::buffer::ColumnBuffer;
use crate::hive::{Stored, Table};
use crate::storage::Output;
use crate::writer::{FileWriter, Losses, RowLosses, WriteFormat};

/// The size of a stripe or row group. Each channel holds one in memory.
const GROUP_BYTES: usize = 24 << 20;

pub trait GroupFormat: Send + Sync {
    fn begin(&self, output: Box<dyn Output>) -> io::Result<Box<dyn GroupWriter>>;

    /// Why the format cannot hold this value in the column at `index`.
    fn refusal(&self, index: usize, value: &Stored<'_>) -> Option<&'static str>;
}

/// Writes stripes or row groups.
pub trait GroupWriter: Send {
    fn write(&mut self, columns: Vec<ColumnBuffer>) -> io::Result<()>;
    fn close(self: Box<Self>) -> io::Result<()>;
}

#[derive(Clone)]
pub struct ColumnarWriting {
    pub table: Arc<Table>,
    pub format: Arc<dyn GroupFormat>,
}

struct ColumnarFile {
    writing: ColumnarWriting,
    groups: Box<dyn GroupWriter>,
    columns: Vec<ColumnBuffer>,
    bytes: usize,
}

impl WriteFormat for ColumnarWriting {
    fn begin(&self, output: Box<dyn Output>) -> io::Result<Box<dyn FileWriter>> {
        let columns = self.table.columns.iter().map(|_| ColumnBuffer::default()).collect();
        Ok(Box::new(ColumnarFile {
            writing: self.clone(),
            groups: self.format.begin(output)?,
            columns,
            bytes: 0,
        }))
    }

    fn needs_rows(&self) -> bool {
        true
    }
}

impl ColumnarFile {
    fn flush(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.bytes) {
            0 => Ok(()),
            _ => self.groups.write(self.columns.iter_mut().map(std::mem::take).collect()),
        }
    }
}

impl FileWriter for ColumnarFile {
    fn write(&mut self, rows: &Rows, losses: &mut Losses) -> io::Result<Vec<Rejection>> {
        let (mut rejections, mut values) = (Vec::new(), Vec::new());
        let ColumnarWriting { table, format } = &self.writing;
        for (index, row) in rows.iter().enumerate() {
            let mut of_row = RowLosses::default();
            values.clear();
            let storing = row.cells().enumerate().try_for_each(|(place, (column, value))| {
                of_row.column = place;
                let stored = table.store(place, column, value, &mut of_row);
                let stored = stored.and_then(|stored| {
                    format.refusal(place, &stored).map_or(Ok(stored), |cause| Err(cause.to_owned()))
                });
                stored
                    .map(|stored| values.push(stored))
                    .map_err(|cause| format!("column {}: {cause}", column.name))
            });
            match storing {
                Ok(()) => {
                    values.resize_with(self.columns.len(), || Stored::Null);
                    self.bytes += self
                        .columns
                        .iter_mut()
                        .zip(&values)
                        .map(|(column, value)| column.push(value))
                        .sum::<usize>();
                    losses.add(&of_row, rows.schema());
                }
                Err(reason) => rejections.push(Rejection { row: index, reason }),
            }
        }
        if self.bytes >= GROUP_BYTES {
            self.flush()?;
        }
        Ok(rejections)
    }

    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.flush()?;
        self.groups.close()
    }
}
