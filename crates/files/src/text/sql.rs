//! Lines of INSERT statements.

use datax_job::Node;
use datax_record::{ColumnType, Row, Value};

use super::cell_text::CellText;
use super::writing::LineFormat;
use crate::writer::{Loss, RowLosses};

pub struct Inserts {
    cells: CellText,
    prefix: String,
    line_end: String,
    rows_per_commit: u64,
    /// Whether backslashes are escapes. False for standard SQL, which double quotes around names
    /// stand for.
    escapes_backslashes: bool,
}

impl Inserts {
    pub fn new(parameter: &Node<'_>, cells: CellText, header: &[String], line_end: String) -> Self {
        let table = parameter
            .key("table")
            .required("the table that the statements fill")
            .unwrap_or_default();
        let quote = parameter.key("quoteChar").text().unwrap_or("`");
        if header.is_empty() {
            parameter.key("header").missing("the names of the table's columns");
        }
        let name = |name: &str| match quote {
            "" => name.to_owned(),
            _ => format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))),
        };
        let columns: Vec<_> = header.iter().map(|column| name(column)).collect();
        Self {
            cells,
            prefix: format!("INSERT INTO {} ({}) VALUES(", name(table), columns.join(",")),
            line_end,
            rows_per_commit: parameter.key("commitSize").at_least(1).unwrap_or(2000),
            escapes_backslashes: quote != "\"",
        }
    }

    fn push_quoted(&self, plain: &[u8], text: &mut Vec<u8>, losses: &mut RowLosses) {
        text.push(b'\'');
        for &byte in plain {
            match (byte, self.escapes_backslashes) {
                (b'\'', _) => text.extend(b"''"),
                (b'\\', true) => text.extend(b"\\\\"),
                // The mysql client refuses a NUL, and drops a CR before a line's end.
                (0, true) => text.extend(b"\\0"),
                (b'\r', true) => text.extend(b"\\r"),
                _ => {
                    losses.note_if(byte == b'\\', Loss::Backslash);
                    text.push(byte);
                }
            }
        }
        text.push(b'\'');
    }
}

impl LineFormat for Inserts {
    fn push(
        &self,
        row: Row<'_>,
        number: u64,
        text: &mut Vec<u8>,
        losses: &mut RowLosses,
    ) -> Result<(), String> {
        text.extend(self.prefix.as_bytes());
        let mut plain = Vec::new();
        for (index, (column, value)) in row.cells().enumerate() {
            losses.column = index;
            text.extend((index > 0).then_some(b','));
            match (value, &column.kind) {
                (Value::Null, _) => text.extend(b"NULL"),
                (Value::Bytes(bytes), ColumnType::Bytes) if !self.cells.has_base64 => {
                    text.extend(format!("X'{}'", hex::encode(bytes)).as_bytes())
                }
                // In quotes, a BIT column would take the digits as bytes.
                (Value::Unsigned(bits), ColumnType::Bool | ColumnType::Bits) => {
                    text.extend(bits.to_string().as_bytes())
                }
                _ => {
                    plain.clear();
                    self.cells
                        .push(column, value, &mut plain, losses)
                        .map_err(|cause| format!("column {}: {cause}", column.name))?;
                    self.push_quoted(&plain, text, losses);
                }
            }
        }
        text.extend(b");");
        text.extend(self.line_end.as_bytes());
        if number.is_multiple_of(self.rows_per_commit) {
            text.extend(self.tail());
        }
        Ok(())
    }

    fn tail(&self) -> Vec<u8> {
        format!("commit;{}", self.line_end).into_bytes()
    }
}
