//! A row in the form in which it is compared: equal values have equal bytes on any server.

use borsh::{BorshDeserialize, BorshSerialize};
use datax_record::{DateTime, Time};
use xxhash_rust::xxh3::xxh3_128;

/// Marks a cell's tag if a detail follows its bytes.
const HAS_DETAIL: u8 = 0x80;
/// Enough for the 64 characters that a report shows.
const KEPT_BYTES: usize = 256;
const USUAL_COLUMNS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ComparedValue<'a> {
    Null,
    Integer(i64),
    /// Any other exact number, as digits without needless zeros.
    Number(&'a [u8]),
    /// A float; never -0, which is 0 with a detail.
    Float(f64),
    DateTime(DateTime),
    Time(Time),
    /// Text in the charset of its column's comparison, or raw bytes.
    Bytes(&'a [u8]),
    /// The start of long bytes, and then a hash of them all.
    Shortened(&'a [u8]),
    /// The text of a source value that the target's column cannot hold exactly.
    Unfit(&'a [u8]),
}

/// A cell, and what its value alone does not show: a zero's sign, an ENUM's error value, or the
/// types inside JSON. A detail of 0 is none.
pub type Field<'a> = (ComparedValue<'a>, i64);

#[derive(Debug, Clone, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ComparedRow(pub(crate) Box<[u8]>);

impl ComparedValue<'_> {
    /// Appends the cell to a row's bytes.
    #[inline(always)]
    pub(crate) fn write(self, row: &mut Vec<u8>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            let [a, b, c, d] = (bytes.len() as u32).to_le_bytes();
            row.extend([tag, a, b, c, d]);
            row.extend_from_slice(bytes);
        };
        match self {
            Self::Null => put(0, &[]),
            Self::Integer(number) => put(1, &number.to_le_bytes()),
            Self::Number(digits) => put(2, digits),
            Self::Float(number) => put(3, &number.to_le_bytes()),
            Self::DateTime(DateTime { year, month, day, hour, minute, second, micros }) => {
                let ([y0, y1], [m0, m1, m2, _]) = (year.to_le_bytes(), micros.to_le_bytes());
                put(4, &[y0, y1, month, day, hour, minute, second, m0, m1, m2]);
            }
            Self::Time(time) => put(5, &time.0.to_le_bytes()),
            Self::Bytes(bytes) => put(6, bytes),
            Self::Shortened(bytes) => put(7, bytes),
            Self::Unfit(text) => put(8, text),
        }
    }

    /// Like `write`, with long bytes shortened.
    #[inline(always)]
    pub(crate) fn write_short(self, row: &mut Vec<u8>) {
        match self {
            Self::Bytes(bytes) if bytes.len() > 2 * KEPT_BYTES => ComparedValue::Shortened(
                &[&bytes[..KEPT_BYTES], &xxh3_128(bytes).to_le_bytes()].concat(),
            )
            .write(row),
            Self::Unfit(text) => Self::Unfit(&text[..text.len().min(KEPT_BYTES)]).write(row),
            _ => self.write(row),
        }
    }
}

/// Adds a detail to the row's last cell, which begins at `start`.
#[inline(always)]
pub fn write_detail(row: &mut Vec<u8>, start: usize, detail: i64) {
    if detail != 0 {
        row[start] |= HAS_DETAIL;
        row.extend(detail.to_le_bytes());
    }
}

impl ComparedRow {
    pub fn fields(&self) -> Vec<Field<'_>> {
        let mut fields = Vec::with_capacity(USUAL_COLUMNS);
        fields.extend(self.each_field());
        fields
    }

    pub fn each_field(&self) -> impl Iterator<Item = Field<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take_field(&mut rest))
    }

    /// The value at that place, if it is an integer.
    pub(crate) fn integer(&self, at: usize) -> Option<i64> {
        match self.each_field().nth(at)? {
            (ComparedValue::Integer(number), _) => Some(number),
            _ => None,
        }
    }

    /// Followed by the cells that the `longer` row has beyond this one's.
    pub(crate) fn with_tail_of(&self, longer: &Self) -> Self {
        let mut tail = &longer.0[..];
        for _ in self.fields() {
            take_field(&mut tail);
        }
        Self([&self.0, tail].concat().into())
    }

    /// The row with long cells shortened, but for those of the `key`.
    pub(crate) fn shortened(&self, key: &[usize]) -> Self {
        let mut row = Vec::new();
        for (at, (cell, detail)) in self.fields().into_iter().enumerate() {
            let start = row.len();
            if key.contains(&at) {
                cell.write(&mut row)
            } else {
                cell.write_short(&mut row)
            }
            write_detail(&mut row, start, detail);
        }
        Self(row.into())
    }
}

#[inline]
fn take_field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    let tag = *rest.split_off_first()?;
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    let bytes = rest.split_off(..length as usize)?;
    let number = |bytes: &[u8]| bytes.try_into().ok().map(i64::from_le_bytes);
    let cell = match (tag & !HAS_DETAIL, bytes) {
        (0, _) => ComparedValue::Null,
        (1, _) => ComparedValue::Integer(number(bytes)?),
        (2, _) => ComparedValue::Number(bytes),
        (3, _) => ComparedValue::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
        (4, &[y0, y1, month, day, hour, minute, second, m0, m1, m2]) => {
            let (year, micros) =
                (u16::from_le_bytes([y0, y1]), u32::from_le_bytes([m0, m1, m2, 0]));
            ComparedValue::DateTime(DateTime { year, month, day, hour, minute, second, micros })
        }
        (5, _) => ComparedValue::Time(Time(number(bytes)?)),
        (6, _) => ComparedValue::Bytes(bytes),
        (7, _) => ComparedValue::Shortened(bytes),
        _ => ComparedValue::Unfit(bytes),
    };
    Some((cell, if tag & HAS_DETAIL == 0 { 0 } else { number(rest.split_off(..8)?)? }))
}
