//! Cells of the binary protocol, which is exact where the text protocol rounds FLOAT.

use datax_record::{Column, ColumnType, DateTime, Time, Value};

/// How to read one column's cells.
#[derive(Clone, Copy)]
pub enum Decoder {
    Signed,
    Unsigned,
    Year,
    Float,
    Double,
    Bytes,
    Bits,
    /// An expression of this many bits. Servers send some as bits and some as decimal digits.
    BitExpression(u32),
    DateTime,
    Time,
}

impl Decoder {
    pub fn new(column: &Column, is_expression: bool) -> Self {
        match column.kind {
            ColumnType::Long => Self::Signed,
            ColumnType::UnsignedLong => Self::Unsigned,
            ColumnType::Year => Self::Year,
            ColumnType::Float => Self::Float,
            ColumnType::Double => Self::Double,
            ColumnType::Decimal | ColumnType::Text(_) | ColumnType::Bytes => Self::Bytes,
            ColumnType::Bool | ColumnType::Bits if is_expression => {
                Self::BitExpression(column.size.unwrap_or(1))
            }
            ColumnType::Bool | ColumnType::Bits => Self::Bits,
            ColumnType::Date | ColumnType::DateTime | ColumnType::Timestamp => Self::DateTime,
            ColumnType::Time => Self::Time,
        }
    }

    /// Why [`Self::decode`] can fail.
    pub fn complaint(self) -> &'static str {
        match self {
            Self::BitExpression(_) => {
                "is a BIT expression, whose value the server sends ambiguously; add + 0 to it"
            }
            _ => "holds a malformed value",
        }
    }

    /// `None` if the bytes are not of the column's type.
    #[inline(always)]
    pub fn decode(self, bytes: &[u8]) -> Option<Value<'_>> {
        Some(match self {
            Self::Bytes => Value::Bytes(bytes),
            Self::Signed => {
                let unused = 64 - 8 * bytes.len().min(8) as u32;
                Value::Long(((little_endian(bytes)? << unused) as i64) >> unused)
            }
            Self::Unsigned => Value::Unsigned(little_endian(bytes)?),
            Self::Year => Value::Long(little_endian(bytes)? as i64),
            Self::Float => Value::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
            Self::Double => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
            Self::Bits => Value::Unsigned(big_endian(bytes)?),
            Self::BitExpression(width) => Value::Unsigned(bits_or_digits(bytes, width)?),
            Self::DateTime => {
                let [y0, y1, month, day, hour, minute, second, micros @ ..] = fields::<11>(bytes)?;
                let (year, micros) = (u16::from_le_bytes([y0, y1]), u32::from_le_bytes(micros));
                Value::DateTime(DateTime { year, month, day, hour, minute, second, micros })
            }
            Self::Time => {
                let [negative, d0, d1, d2, d3, hour, minute, second, micros @ ..] =
                    fields::<12>(bytes)?;
                let days = u16::try_from(u32::from_le_bytes([d0, d1, d2, d3])).ok()?;
                let hours = u32::from(days) * 24 + u32::from(hour);
                Value::Time(Time::new(
                    negative != 0,
                    hours,
                    minute,
                    second,
                    u32::from_le_bytes(micros),
                ))
            }
        })
    }
}

#[inline(always)]
fn little_endian(bytes: &[u8]) -> Option<u64> {
    match *bytes {
        [a] => Some(a.into()),
        [a, b] => Some(u16::from_le_bytes([a, b]).into()),
        [a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(u64::from_le_bytes),
    }
}

/// A temporal cell is a length byte, then its fields without their trailing zeros.
#[inline(always)]
fn fields<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let (sent, mut all) = (bytes.get(1..)?, [0; N]);
    all.get_mut(..sent.len())?.copy_from_slice(sent);
    Some(all)
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    bytes.iter().try_fold(0u64, |bits, &byte| Some(bits.checked_mul(256)? | u64::from(byte)))
}

/// `None` unless exactly one reading fits the width.
fn bits_or_digits(bytes: &[u8], width: u32) -> Option<u64> {
    let fits = |number: &u64| u64::BITS - number.leading_zeros() <= width;
    let as_bits = big_endian(bytes).filter(|_| bytes.len() as u32 == width.div_ceil(8));
    let as_digits = std::str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
    as_bits.filter(fits).xor(as_digits.filter(fits))
}
