//! One column's values for a stripe or a row group.

use crate::hive::{Stored, UNIX_EPOCH};

/// A column fills only the lists that its type needs. The lists of values leave out NULL.
#[derive(Default)]
pub struct ColumnBuffer {
    pub is_present: Vec<bool>,
    /// Integers, booleans, days or microseconds since 1970, or the lengths of the `bytes`.
    pub integers: Vec<i64>,
    pub floats: Vec<f32>,
    pub doubles: Vec<f64>,
    pub decimals: Vec<i128>,
    pub bytes: Vec<u8>,
}

impl ColumnBuffer {
    /// Appends a value, and returns how many bytes it takes.
    #[inline]
    pub fn push(&mut self, value: &Stored<'_>) -> usize {
        self.is_present.push(!matches!(value, Stored::Null));
        match *value {
            Stored::Null => return 1,
            Stored::Integer(number) => self.integers.push(number),
            Stored::Boolean(flag) => self.integers.push(flag.into()),
            Stored::Float(number) => self.floats.push(number),
            Stored::Double(number) => self.doubles.push(number),
            Stored::Date(day) => {
                self.integers.push(day.duration_since(UNIX_EPOCH.date()).as_hours() / 24)
            }
            Stored::Timestamp(at) => {
                self.integers.push(at.duration_since(UNIX_EPOCH).as_micros() as i64)
            }
            Stored::Decimal(number) => {
                self.decimals.push(number);
                return 17;
            }
            Stored::Bytes(ref bytes) => {
                self.integers.push(bytes.len() as i64);
                self.bytes.extend_from_slice(bytes);
                return 9 + bytes.len();
            }
        }
        9
    }

    pub fn values(&self) -> usize {
        self.is_present.iter().filter(|&&is_present| is_present).count()
    }
}
