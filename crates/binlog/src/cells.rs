//! One cell of a row image, as an SQL literal. The log says neither whether a number is signed nor
//! what charset a text has, so the table's own column does.

use std::fmt::Write;

use datax_mysql_client::TableColumn;
use datax_mysql_client::json::JsonParser;
use datax_mysql_client::sql::{text_literal, utf8_literal};
use datax_record::TargetType as To;

use crate::cursor::Cursor;
use crate::table_map::Stored;
use crate::{decimal, json, temporal};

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
        // MariaDB's UUID becomes CHAR(36) in MySQL.
        (Stored::Fixed { max_bytes }, To::Text { size: Some(size), .. }) => {
            name == "char" && max_bytes >= *size as usize
        }
        (Stored::Fixed { .. }, _) => ["binary", "uuid", "inet4", "inet6"].contains(&name),
        (Stored::Json(_), _) => ["json", "longtext"].contains(&name),
        (Stored::Float, To::Float)
        | (Stored::Double, To::Double)
        | (Stored::Bit(_), To::Bit { .. })
        | (Stored::Year, To::Year)
        | (Stored::Date, To::Date)
        | (Stored::OldTime, To::Time { scale: 0 })
        | (Stored::OldDateTime, To::DateTime { scale: 0 })
        | (Stored::OldTimestamp, To::Timestamp { scale: 0 })
        | (Stored::Counted(_), To::Text { .. } | To::Bytes { .. }) => true,
        _ => false,
    }
}

/// `parser` is that of the column, if it holds documents.
pub fn write(
    data: &mut Cursor<'_>,
    stored: Stored,
    (to, parser): (&To, Option<JsonParser>),
    marks_doubles: bool,
    out: &mut String,
) -> Option<()> {
    let mut digits = itoa::Buffer::new();
    match stored {
        Stored::Integer(width) if matches!(to, To::Integer { unsigned: false, .. }) => {
            out.push_str(digits.format(data.signed(width)?))
        }
        Stored::Integer(width) | Stored::Members(width) => {
            out.push_str(digits.format(data.little_endian(width)?))
        }
        Stored::Bit(width) => out.push_str(digits.format(data.big_endian(width)?)),
        Stored::Year => out
            .push_str(digits.format(
                data.little_endian(1).map(|year| if year == 0 { 0 } else { 1900 + year })?,
            )),
        Stored::Float => float(f32::from_bits(data.little_endian(4)? as u32).into(), out)?,
        Stored::Double => float(f64::from_bits(data.little_endian(8)?), out)?,
        Stored::Decimal { precision, scale } => decimal::write(data, precision, scale, out)?,
        Stored::OldTime => out.push_str(digits.format(data.signed(3)?)),
        Stored::OldDateTime => write!(out, "'{:014}'", data.little_endian(8)?).ok()?,
        Stored::Date => quoted(out, |out| temporal::date(data, out))?,
        Stored::Time { scale } => quoted(out, |out| temporal::time(data, scale, out))?,
        Stored::DateTime { scale } => quoted(out, |out| temporal::datetime(data, scale, out))?,
        Stored::Timestamp { scale } => quoted(out, |out| {
            temporal::timestamp(data.big_endian(4)?, temporal::micros(data, scale)?, out)
        })?,
        Stored::OldTimestamp => {
            quoted(out, |out| temporal::timestamp(data.little_endian(4)?, 0, out))?
        }
        Stored::Json(width) => {
            let document = json::to_text(data.counted(width)?, marks_doubles)?.into_bytes();
            match parser
                .map_or(Ok(None), |parser| parser.expression(&document, utf8_literal))
                .ok()?
            {
                Some(expression) => out.push_str(&expression),
                None => text("utf8mb4", &document, out),
            }
        }
        Stored::Counted(width) => text(
            if let To::Text { charset, .. } = to { charset } else { "binary" },
            data.counted(width)?,
            out,
        ),
        Stored::Fixed { max_bytes } => {
            let bytes = data.counted(if max_bytes > 255 { 2 } else { 1 })?;
            match to {
                To::Text { charset, .. } => text(charset, bytes, out),
                _ => text(
                    "binary",
                    &[bytes, &vec![0; max_bytes.checked_sub(bytes.len())?]].concat(),
                    out,
                ),
            }
        }
    }
    Some(())
}

fn float(number: f64, out: &mut String) -> Option<()> {
    write!(out, "{number:e}").ok().filter(|()| number.is_finite())
}

fn quoted(out: &mut String, write: impl FnOnce(&mut String) -> Option<()>) -> Option<()> {
    out.push('\'');
    write(out)?;
    out.write_char('\'').ok()
}

/// In quotes if no mode or charset can misread it, as hexadecimal is twice as long.
fn text(charset: &str, bytes: &[u8], out: &mut String) {
    let is_utf8 = charset == "utf8mb4"
        || ["utf8", "utf8mb3", "latin1", "ascii"].contains(&charset) && bytes.is_ascii();
    match str::from_utf8(bytes) {
        Ok(text)
            if is_utf8
                && bytes.iter().all(|&byte| byte >= b' ' && byte != b'\'' && byte != b'\\') =>
        {
            out.extend(["'", text, "'"])
        }
        _ => out.push_str(&text_literal(charset, bytes)),
    }
}
