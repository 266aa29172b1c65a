//! One streamreader column: a constant, or a random value in a range.

use std::ops::RangeInclusive;

use datax_job::Node;
use datax_record::{Charset, Column, ColumnType, DatePattern, Formats, Rows, Value, WrongType};
use fastrand::Rng;

/// Keeps a mistyped length from exhausting memory.
const LONGEST_TEXT: u32 = 64 << 20;

pub enum Generator {
    Constant(Value<'static>),
    ConstantBytes(Vec<u8>),
    Long(RangeInclusive<u32>),
    Double(RangeInclusive<u32>),
    Alphanumeric(RangeInclusive<u32>),
    Bool { falses: u32, trues: u32 },
    EpochMillis(RangeInclusive<i64>),
}

impl Generator {
    pub fn is_random(&self) -> bool {
        !matches!(self, Self::Constant(_) | Self::ConstantBytes(_))
    }

    /// The most bytes that one generated value takes in a row.
    pub fn bytes(&self) -> usize {
        size_of::<u32>()
            + match self {
                Self::ConstantBytes(bytes) => bytes.len(),
                Self::Alphanumeric(lengths) => *lengths.end() as usize,
                _ => size_of::<u64>(),
            }
    }

    pub fn read(node: &Node<'_>, name: String, formats: &Formats) -> Option<(Column, Self)> {
        node.expect_keys(&["type", "value", "random", "dateFormat"]);
        let type_node = node.key("type");
        let kind = match type_node.trimmed().unwrap_or("string").to_lowercase().as_str() {
            "string" => ColumnType::Text(Charset::Utf8),
            "long" => ColumnType::Long,
            "double" => ColumnType::Double,
            "bool" => ColumnType::Bool,
            "date" => ColumnType::DateTime,
            "bytes" => ColumnType::Bytes,
            other => {
                return type_node.accept(Err(format!(
                    "is \"{other}\"; give string, long, double, bool, date or bytes"
                )));
            }
        };
        let pattern = DatePattern::read(&node.key("dateFormat"), Formats::DEFAULT_DATETIME);
        let (value, random) = (node.key("value"), node.key("random"));
        let mut column = Column::new(name, kind);
        let generator =
            match (value.text().filter(|text| !text.trim().is_empty()), random.trimmed()) {
                (Some(text), _) => value.accept(constant(&mut column, text, &pattern, formats))?,
                (None, Some(range)) => {
                    random.accept(in_range(&mut column, range, &pattern, formats))?
                }
                (None, None) => {
                    return value.accept(Err(
                        "is missing; give a value, or a random range such as \"0,10\"",
                    ));
                }
            };
        Some((column, generator))
    }

    pub fn push(
        &self,
        rows: &mut Rows,
        rng: &mut Rng,
        scratch: &mut Vec<u8>,
        formats: &Formats,
    ) -> Result<(), WrongType> {
        rows.push(match self {
            Self::Constant(value) => *value,
            Self::ConstantBytes(bytes) => Value::Bytes(bytes),
            Self::Long(range) => Value::Long(rng.u32(range.clone()).into()),
            Self::Double(range) => Value::Double(f64::from(rng.u32(range.clone())) + rng.f64()),
            Self::Alphanumeric(lengths) => {
                scratch.resize(rng.u32(lengths.clone()) as usize, 0);
                scratch.fill_with(|| rng.alphanumeric() as u8);
                Value::Bytes(scratch)
            }
            Self::Bool { falses, trues } => {
                Value::Unsigned((rng.u32(0..falses + trues) >= *falses).into())
            }
            Self::EpochMillis(range) => {
                formats.at_epoch_millis(rng.i64(range.clone())).map_or(Value::Null, Value::DateTime)
            }
        })
    }
}

fn constant(
    column: &mut Column,
    text: &str,
    pattern: &DatePattern,
    formats: &Formats,
) -> Result<Generator, String> {
    let number = text.trim();
    Ok(match column.kind {
        ColumnType::Long | ColumnType::Double => {
            if !number.parse::<f64>().is_ok_and(f64::is_finite) {
                return Err(format!("is \"{text}\"; give a number"));
            }
            let is_long = column.kind == ColumnType::Long;
            let digits = if is_long && !number.contains(['e', 'E']) {
                number.split('.').next().unwrap_or(number)
            } else {
                number
            };
            match digits.parse() {
                Ok(number) if is_long => Generator::Constant(Value::Long(number)),
                // A double keeps its text, and so does a long that is too large for 64 bits.
                _ => {
                    column.kind = ColumnType::Decimal;
                    Generator::ConstantBytes(digits.into())
                }
            }
        }
        ColumnType::Bool => {
            Generator::Constant(Value::Unsigned(text.eq_ignore_ascii_case("true").into()))
        }
        ColumnType::DateTime => Generator::Constant(Value::DateTime(
            pattern.parse(number, &formats.zone).ok_or_else(|| not_a_date(text))?,
        )),
        _ => Generator::ConstantBytes(text.into()),
    })
}

fn in_range(
    column: &mut Column,
    text: &str,
    pattern: &DatePattern,
    formats: &Formats,
) -> Result<Generator, String> {
    let malformed = || format!("is \"{text}\"; give \"low,high\" with 0 <= low <= high");
    let (low, high) =
        text.split_once(',').map(|(low, high)| (low.trim(), high.trim())).ok_or_else(malformed)?;
    if column.kind == ColumnType::DateTime {
        let millis = |text| {
            pattern
                .parse(text, &formats.zone)
                .and_then(|at| formats.epoch_millis(at))
                .ok_or_else(|| not_a_date(text))
        };
        let range = millis(low)?..=millis(high)?;
        return if range.is_empty() { Err(malformed()) } else { Ok(Generator::EpochMillis(range)) };
    }
    let bound = |text: &str| {
        text.parse::<i32>().ok().and_then(|number| u32::try_from(number).ok()).ok_or_else(malformed)
    };
    let (low, high) = (bound(low)?, bound(high)?);
    Ok(match column.kind {
        ColumnType::Bool if low == high => Generator::Constant(Value::Unsigned(1)),
        ColumnType::Bool => Generator::Bool { falses: low, trues: high },
        _ if low > high => return Err(malformed()),
        ColumnType::Long => {
            column.counted_bytes = Some(8);
            Generator::Long(low..=high)
        }
        ColumnType::Double => Generator::Double(low..=high),
        _ if high > LONGEST_TEXT => {
            return Err(format!("is \"{text}\"; the longest allowed is {LONGEST_TEXT}"));
        }
        _ => Generator::Alphanumeric(low..=high),
    })
}

fn not_a_date(text: &str) -> String {
    format!("\"{text}\" is no date in the column's dateFormat; correct one of them")
}
