//! hdfswriter's text: each value as Java prints its Hive type.

use std::fmt::{Debug, UpperExp};
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use datax_record::{DateTime, Row};

use super::table::{Stored, Table};
use super::types::HiveType;
use crate::text::{LineFormat, Style, push_iso};
use crate::writer::RowLosses;

pub struct HiveLines {
    pub table: Table,
    pub style: Style,
}

impl LineFormat for HiveLines {
    fn push(
        &self,
        row: Row<'_>,
        _: u64,
        text: &mut Vec<u8>,
        losses: &mut RowLosses,
    ) -> Result<(), String> {
        self.style.push_line(row, text, losses, |index, value, text, losses| {
            let kind = self.table.columns[index].kind;
            match self.table.store(index, &row.schema()[index], value, losses)? {
                Stored::Null => {}
                Stored::Integer(number) => {
                    text.extend(itoa::Buffer::new().format(number).as_bytes())
                }
                Stored::Boolean(flag) => _ = write!(text, "{flag}"),
                Stored::Float(number) => text.extend(java_number(number).as_bytes()),
                Stored::Double(number) => text.extend(java_number(number).as_bytes()),
                // Hive reads a binary column of a text file as base64.
                Stored::Bytes(bytes) if kind == HiveType::Binary => {
                    text.extend(BASE64_STANDARD.encode(bytes).as_bytes())
                }
                Stored::Bytes(bytes) => text.extend(bytes.as_ref()),
                Stored::Decimal(number) => push_decimal(number, kind, text),
                Stored::Date(day) => _ = write!(text, "{day}"),
                Stored::Timestamp(at) => {
                    push_iso(DateTime::from_civil(at).unwrap_or_default(), 0, text)
                }
            }
            Ok(())
        })
    }
}

fn push_decimal(number: i128, kind: HiveType, text: &mut Vec<u8>) {
    let scale = if let HiveType::Decimal { scale, .. } = kind { usize::from(scale) } else { 0 };
    _ = write!(
        text,
        "{}{:0width$}",
        if number < 0 { "-" } else { "" },
        number.unsigned_abs(),
        width = scale + 1
    );
    if scale > 0 {
        text.insert(text.len() - scale, b'.');
    }
}

/// The number's text, as Java's `Double.toString` and `Float.toString` give it.
pub fn java_number<F: Into<f64> + Copy + Debug + UpperExp>(number: F) -> String {
    match number.into().abs() {
        f64::INFINITY => format!("{number:?}").replace("inf", "Infinity"),
        size if size == 0.0 || size.is_nan() || (1e-3..1e7).contains(&size) => {
            format!("{number:?}")
        }
        _ => match format!("{number:E}") {
            text if text.contains('.') => text,
            text => text.replace('E', ".0E"),
        },
    }
}
