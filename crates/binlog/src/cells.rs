//! One value of a row image. The log says neither whether a number is signed nor what charset a text
//! has, so the table's own column does.

use datax_mysql_client::TableColumn;
use datax_record::{TargetType as To, Value};

use crate::cursor::Cursor;
use crate::table_map::Stored;
use crate::{address, decimal, json, temporal};

/// Whether a cell that is `stored` in that way can be one of the `column`.
pub fn suits(stored: Stored, column: &TableColumn) -> bool {
    let name = column.type_name();
    match (stored, &column.kind) {
        (Stored::Integer(width), To::Integer { bits, .. }) => 8 * width == *bits as usize,
        (Stored::Decimal { scale, .. }, To::Decimal { scale: own, .. })
        | (Stored::Time { scale }, To::Time { scale: own })
        | (Stored::DateTime { scale }, To::DateTime { scale: own })
        | (Stored::Timestamp { scale }, To::Timestamp { scale: own }) => scale == *own,
        (Stored::Members(_), _) => ["enum", "set"].contains(&name),
        (Stored::Fixed { max_bytes }, To::Text { size: Some(size), .. }) => {
            name == "char" && max_bytes >= *size as usize || address::is_text_for(*size, max_bytes)
        }
        (Stored::Fixed { .. }, _) => ["binary", "uuid", "inet4", "inet6"].contains(&name),
        (Stored::Json(_), _) => {
            ["json", "longtext"].contains(&name) && logged_charset(column) == "utf8mb4"
        }
        (Stored::Float, To::Float)
        | (Stored::Double, To::Double)
        | (Stored::Bit(_), To::Bit { .. })
        | (Stored::Year, To::Year)
        | (Stored::Date, To::Date)
        | (Stored::OldTime, To::Time { .. })
        | (Stored::OldDateTime, To::DateTime { .. })
        | (Stored::OldTimestamp, To::Timestamp { .. })
        | (Stored::Counted(_), To::Text { .. } | To::Bytes { .. }) => true,
        _ => false,
    }
}

/// The charset of the bytes that the log gives for the `column`.
pub fn logged_charset(column: &TableColumn) -> &str {
    match &column.kind {
        To::Text { charset, .. } => charset,
        _ if column.type_name() == "json" => "utf8mb4",
        _ => "binary",
    }
}

/// An ENUM gives its member's place, a SET its bits, and JSON its text. `buffer` is room for bytes
/// that the log does not hold as they are.
pub fn read<'a: 'b, 'b>(
    data: &mut Cursor<'a>,
    stored: Stored,
    to: &To,
    marks_doubles: bool,
    buffer: &'b mut Vec<u8>,
) -> Option<Value<'b>> {
    let mut keep = |bytes: Vec<u8>| *buffer = bytes;
    Some(match stored {
        Stored::Integer(width) if matches!(to, To::Integer { unsigned: false, .. }) => {
            Value::Long(data.signed(width)?)
        }
        Stored::Integer(width) | Stored::Members(width) => {
            Value::Unsigned(data.little_endian(width)?)
        }
        Stored::Bit(width) => Value::Unsigned(data.big_endian(width)?),
        Stored::Year => Value::Long(match data.byte()? {
            0 => 0,
            year => 1900 + i64::from(year),
        }),
        Stored::Float => {
            let number = f32::from_bits(data.little_endian(4)? as u32);
            number.is_finite().then_some(Value::Float(number))?
        }
        Stored::Double => {
            let number = f64::from_bits(data.little_endian(8)?);
            number.is_finite().then_some(Value::Double(number))?
        }
        Stored::Decimal { precision, scale } => {
            let mut digits = String::with_capacity(usize::from(precision) + 3);
            decimal::write(data, precision, scale, &mut digits)?;
            keep(digits.into_bytes());
            Value::Bytes(buffer)
        }
        Stored::Date => Value::DateTime(temporal::date(data)?),
        Stored::Time { scale } => Value::Time(temporal::time(data, scale)?),
        Stored::DateTime { scale } => Value::DateTime(temporal::datetime(data, scale)?),
        Stored::Timestamp { scale } => Value::DateTime(temporal::timestamp(
            data.big_endian(4)?,
            temporal::micros(data, scale)?,
        )?),
        Stored::OldTime => Value::Time(match *to {
            To::Time { scale: scale @ 1.. } => temporal::mariadb_time(data, scale)?,
            _ => temporal::old_time(data.signed(3)?),
        }),
        Stored::OldDateTime => Value::DateTime(match *to {
            To::DateTime { scale: scale @ 1.. } => temporal::mariadb_datetime(data, scale)?,
            _ => temporal::old_datetime(data.little_endian(8)?)?,
        }),
        Stored::OldTimestamp => Value::DateTime(match *to {
            To::Timestamp { scale: scale @ 1.. } => temporal::mariadb_timestamp(data, scale)?,
            _ => temporal::timestamp(data.little_endian(4)?, 0)?,
        }),
        Stored::Json(width) => {
            keep(json::to_text(data.counted(width)?, marks_doubles)?.into_bytes());
            Value::Bytes(buffer)
        }
        Stored::Counted(width) => Value::Bytes(data.counted(width)?),
        Stored::Fixed { max_bytes } => {
            let bytes = data.counted(if max_bytes > 255 { 2 } else { 1 })?;
            let padded = || Some([bytes, &vec![0; max_bytes.checked_sub(bytes.len())?]].concat());
            keep(match *to {
                To::Text { size: Some(size), .. } if address::is_text_for(size, max_bytes) => {
                    address::to_text(size, &padded()?)?.into_bytes()
                }
                To::Text { .. } => return Some(Value::Bytes(bytes)),
                _ => padded()?,
            });
            Value::Bytes(buffer)
        }
    })
}

#[cfg(test)]
mod tests {
    use datax_mysql_client::sql::{Form, Sql, literal};

    use super::*;
    use crate::table_map::TableMap;

    fn sql(stored: Stored, to: &To, bytes: &[u8]) -> Option<String> {
        let mut buffer = Vec::new();
        let value = read(&mut Cursor(bytes), stored, to, true, &mut buffer)?;
        Some(literal(value, Form::of_target(to, "binary")))
    }

    #[test]
    fn each_stored_form_gives_its_value() {
        let integer = |unsigned| To::Integer { bits: 24, unsigned };
        let money = Stored::Decimal { precision: 14, scale: 4 };
        let (time, instant) = (To::Time { scale: 2 }, To::DateTime { scale: 0 });
        for (stored, to, bytes, expected) in [
            (Stored::Integer(3), integer(false), &[255, 255, 255][..], "-1"),
            (Stored::Integer(3), integer(true), &[255, 255, 255], "16777215"),
            (Stored::Year, To::Year, &[0], "0"),
            (Stored::Year, To::Year, &[255], "2155"),
            (money, integer(false), &[0x81, 0x0D, 0xFB, 0x38, 0xD2, 0x04, 0xD2], "1234567890.1234"),
            (
                money,
                integer(false),
                &[0x7E, 0xF2, 0x04, 0xC7, 0x2D, 0xFB, 0x2D],
                "-1234567890.1234",
            ),
            (Stored::Date, To::Date, &[0x5D, 0xD0, 0x0F], "'2024-02-29'"),
            (Stored::Time { scale: 2 }, time, &[0x7F, 0xFF, 0xFF, 0xFF], "TIME'-00:00:00.010000'"),
            (
                Stored::OldTime,
                To::Time { scale: 0 },
                &(-8_385_959i32).to_le_bytes(),
                "TIME'-838:59:59'",
            ),
            (
                Stored::OldDateTime,
                instant.clone(),
                &99_991_231_235_958u64.to_le_bytes(),
                "'9999-12-31 23:59:58'",
            ),
            (
                Stored::Timestamp { scale: 0 },
                instant.clone(),
                &[0x7F, 255, 255, 255],
                "'2038-01-19 03:14:07'",
            ),
            (Stored::Timestamp { scale: 0 }, instant, &[0; 4], "'0000-00-00 00:00:00'"),
            (
                Stored::Fixed { max_bytes: 3 },
                To::Bytes { size: Some(3) },
                &[1, 65],
                "_binary X'410000'",
            ),
        ] {
            assert_eq!(sql(stored, &to, bytes).as_deref(), Some(expected));
        }
    }

    #[test]
    fn any_bytes_give_one_literal_or_an_error() {
        const CODES: [u8; 23] = [
            1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 15, 16, 17, 18, 19, 245, 245, 245, 246, 252,
            254,
        ];
        let (mut random, mut decoded) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300_000 {
            let mut bytes = |count| {
                let byte = || random.u8(..) >> random.u8(..8);
                Vec::from_iter(std::iter::repeat_with(byte).take(count))
            };
            let (details, mut cell) = (bytes(2), bytes(60));
            let code = random.choice(CODES).unwrap();
            let details = if code == 245 { vec![1, 0] } else { details };
            cell[0] = if code == 245 { 59 } else { cell[0] };
            let map = [&[0; 8][..], &[0, 0, 0, 0, 1, code, 2], &details].concat();
            let stored = TableMap::parse(Cursor(&map)).unwrap().1.columns.unwrap()[0];
            let Some(literal) = sql(stored, &To::Year, &cell) else { continue };
            let tokens = Sql::parse(format!("{literal} end").as_bytes());
            let is_one = !tokens.has(&[";"]) && !tokens.has(&[","]);
            assert!(is_one && tokens.0.last().unwrap().is("end"), "{literal}");
            decoded += 1;
        }
        assert!(decoded > 100_000, "{decoded}");
    }
}
