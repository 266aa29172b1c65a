//! Rows in one byte buffer, with no allocation for each cell.

use std::sync::Arc;

use crate::schema::{Column, ColumnType, Schema};
use crate::value::{DateTime, Time, Value};

/// Marks a NULL in `ends`. A row is at most 1 GiB and ends its batch, so offsets never reach it.
const NULL: u32 = 1 << 31;

#[derive(Clone)]
pub struct Rows {
    schema: Arc<Schema>,
    data: Vec<u8>,
    /// Where each cell starts in `data`, followed by where the next cell will start.
    ends: Vec<u32>,
    next_column: usize,
    len: usize,
    counted_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    schema: &'a Schema,
    data: &'a [u8],
    ends: &'a [u32],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("internal error: a value for column {} is not of that column's type", column + 1)]
pub struct WrongType {
    column: usize,
}

impl Rows {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { schema, data: Vec::new(), ends: vec![0], next_column: 0, len: 0, counted_bytes: 0 }
    }

    /// Takes the rows out, leaving room for as many again, up to `max_room` bytes.
    pub fn take(&mut self, max_room: usize) -> Self {
        let mut fresh = Self::new(Arc::clone(&self.schema));
        let roomy = |used: usize| (used + used / 16).min(max_room);
        fresh.data.reserve_exact(roomy(self.data.len()));
        fresh.ends.reserve_exact(roomy(self.ends.len()));
        std::mem::replace(self, fresh)
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Memory in use.
    pub fn held_bytes(&self) -> usize {
        self.data.len() + self.ends.len() * size_of::<u32>()
    }

    /// The size of the last row. A huge row fills its batch, so it is always the last.
    pub fn last_row_bytes(&self) -> usize {
        self.len.checked_sub(1).map_or(0, |last| self.row(last).held_bytes())
    }

    /// The sum that DataX's byte counter gives these rows.
    pub fn counted_bytes(&self) -> u64 {
        self.counted_bytes
    }

    /// Appends the next cell. Refuses a value that its column's type does not take.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), WrongType> {
        match self.schema.get(self.next_column) {
            Some(column) if value.fits(&column.kind) => {
                self.append(value);
                Ok(())
            }
            _ => Err(WrongType { column: self.next_column }),
        }
    }

    #[inline(always)]
    fn append(&mut self, value: Value<'_>) {
        self.counted_bytes += value.counted_bytes(&self.schema[self.next_column]) as u64;
        match value {
            Value::Null => {}
            Value::Long(number) | Value::Time(Time(number)) => {
                self.data.extend(number.to_ne_bytes())
            }
            Value::Unsigned(number) => self.data.extend(number.to_ne_bytes()),
            Value::Float(number) => self.data.extend(number.to_ne_bytes()),
            Value::Double(number) => self.data.extend(number.to_ne_bytes()),
            Value::Bytes(bytes) => self.data.extend_from_slice(bytes),
            Value::DateTime(at) => self.data.extend(pack(at)),
        }
        let flag = if matches!(value, Value::Null) { NULL } else { 0 };
        self.ends.push(self.data.len() as u32 | flag);
        self.next_column += 1;
        if self.next_column == self.schema.len() {
            self.next_column = 0;
            self.len += 1;
        }
    }

    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        let width = self.schema.len();
        Row { schema: &self.schema, data: &self.data, ends: &self.ends[index * width..][..=width] }
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len).map(|index| self.row(index))
    }

    pub fn copy_of_row(&self, index: usize) -> Self {
        let mut copy = Self::new(Arc::clone(&self.schema));
        self.row(index).cells().for_each(|(_, value)| copy.append(value));
        copy
    }
}

impl<'a> Row<'a> {
    pub fn schema(self) -> &'a Schema {
        self.schema
    }

    #[inline]
    pub fn is_null(self, index: usize) -> bool {
        self.ends[index + 1] & NULL != 0
    }

    #[inline(always)]
    pub fn value(self, index: usize) -> Value<'a> {
        if self.is_null(index) {
            return Value::Null;
        }
        let bytes = &self.data[(self.ends[index] & !NULL) as usize..self.ends[index + 1] as usize];
        match self.schema[index].kind {
            ColumnType::Long | ColumnType::Year => Value::Long(i64::from_ne_bytes(fixed(bytes))),
            ColumnType::UnsignedLong | ColumnType::Bool | ColumnType::Bits => {
                Value::Unsigned(u64::from_ne_bytes(fixed(bytes)))
            }
            ColumnType::Float => Value::Float(f32::from_ne_bytes(fixed(bytes))),
            ColumnType::Double => Value::Double(f64::from_ne_bytes(fixed(bytes))),
            ColumnType::Decimal | ColumnType::Text(_) | ColumnType::Bytes => Value::Bytes(bytes),
            ColumnType::Date | ColumnType::DateTime | ColumnType::Timestamp => {
                Value::DateTime(unpack(fixed(bytes)))
            }
            ColumnType::Time => Value::Time(Time(i64::from_ne_bytes(fixed(bytes)))),
        }
    }

    pub fn cells(self) -> impl Iterator<Item = (&'a Column, Value<'a>)> {
        self.schema.iter().enumerate().map(move |(index, column)| (column, self.value(index)))
    }

    /// Bytes of cell data.
    #[inline]
    pub fn held_bytes(self) -> usize {
        ((self.ends[self.schema.len()] & !NULL) - (self.ends[0] & !NULL)) as usize
    }
}

#[inline(always)]
fn fixed<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(bytes);
    array
}

#[inline(always)]
fn pack(at: DateTime) -> [u8; 11] {
    let ([y0, y1], [m0, m1, m2, m3]) = (at.year.to_ne_bytes(), at.micros.to_ne_bytes());
    [y0, y1, at.month, at.day, at.hour, at.minute, at.second, m0, m1, m2, m3]
}

#[inline(always)]
fn unpack([y0, y1, month, day, hour, minute, second, micros @ ..]: [u8; 11]) -> DateTime {
    let (year, micros) = (u16::from_ne_bytes([y0, y1]), u32::from_ne_bytes(micros));
    DateTime { year, month, day, hour, minute, second, micros }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_another_type_is_refused_and_leaves_no_trace() {
        let schema = [Column::new("id", ColumnType::Long), Column::new("x", ColumnType::Double)];
        let mut rows = Rows::new(schema.into());
        rows.push(Value::Long(7)).unwrap();
        for value in [Value::Long(1), Value::Float(1.0), Value::Bytes(b"12345678")] {
            assert_eq!(rows.push(value), Err(WrongType { column: 1 }));
        }
        rows.push(Value::Double(0.5)).unwrap();
        let values: Vec<_> = rows.iter().flat_map(Row::cells).map(|(_, value)| value).collect();
        assert_eq!(values, [Value::Long(7), Value::Double(0.5)]);
        assert!(Rows::new(Arc::new([])).push(Value::Null).is_err());
    }
}
