//! Lines of delimited fields: `text`, which escapes nothing, and `csv`.

use datax_job::Node;
use datax_record::{ColumnType, Row, Value};
use memchr::{memchr3, memmem};

use super::cell_text::CellText;
use super::dialect::Quoting;
use super::writing::LineFormat;
use crate::writer::{Loss, RowLosses};

/// It is repeated for each cell of a batch.
const MAX_MARK_BYTES: usize = 256;
/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

pub struct Style {
    pub delimiter: String,
    pub line_end: String,
    pub null_text: String,
    pub quoting: Option<Quoting>,
    pub quotes_all: bool,
    pub escapes_formulas: bool,
}

pub struct Delimited {
    pub style: Style,
    pub cells: CellText,
    pub header: Vec<String>,
}

/// Text from the job that lines are made of.
pub fn read_mark(node: &Node<'_>, default: &str) -> String {
    let text = node.text().unwrap_or(default);
    if text.len() > MAX_MARK_BYTES {
        node.error(format_args!("is longer than the limit of {MAX_MARK_BYTES} bytes; shorten it"));
    }
    text.to_owned()
}

impl Style {
    pub fn unquoted(
        delimiter: String,
        line_end: String,
        null_format: &Node<'_>,
        default_null: &str,
    ) -> Self {
        let null_text = read_mark(null_format, default_null);
        if null_format.is_set()
            && (!delimiter.is_empty() && null_text.contains(&delimiter)
                || null_text.contains(['\r', '\n']))
        {
            null_format.error("holds the delimiter or a line break; choose other text");
        }
        Self {
            delimiter,
            line_end,
            null_text,
            quoting: None,
            quotes_all: false,
            escapes_formulas: false,
        }
    }

    /// Appends a line whose fields `push` appends. It answers false for NULL.
    #[inline]
    pub fn push_line(
        &self,
        row: Row<'_>,
        text: &mut Vec<u8>,
        losses: &mut RowLosses,
        mut push: impl FnMut(usize, Value<'_>, &mut Vec<u8>, &mut RowLosses) -> Result<bool, String>,
    ) -> Result<(), String> {
        let line_start = text.len();
        for (index, (column, value)) in row.cells().enumerate() {
            if index > 0 {
                text.extend(self.delimiter.as_bytes());
            }
            losses.column = index;
            let start = text.len();
            if value != Value::Null
                && push(index, value, text, losses)
                    .map_err(|cause| format!("column {}: {cause}", column.name))?
            {
                if self.escapes_formulas
                    && matches!(column.kind, ColumnType::Text(_) | ColumnType::Bytes)
                {
                    escape_formula(text, start);
                }
                self.protect(text, start, index == 0, losses);
            } else {
                text.extend(self.null_text.as_bytes());
            }
        }
        if let Some(Quoting { quote, .. }) = self.quoting.filter(|_| text.len() == line_start) {
            // Readers skip a blank line.
            text.extend([quote, quote]);
            losses.note_if(true, Loss::LooksNull);
        }
        text.extend(self.line_end.as_bytes());
        Ok(())
    }

    /// Quotes the field from `start` on, if a reader would otherwise change it.
    #[inline]
    fn protect(&self, text: &mut Vec<u8>, start: usize, is_first: bool, losses: &mut RowLosses) {
        let field = &text[start..];
        let (looks_null, splits) = (field == self.null_text.as_bytes(), self.splits(field));
        let Some(Quoting { quote, has_backslashes }) = self.quoting else {
            losses.note_if(splits, Loss::Unescaped);
            return losses.note_if(looks_null, Loss::LooksNull);
        };
        let is_trimmed = field.trim_ascii().len() < field.len();
        let starts_oddly = is_first && matches!(field, [] | [b'#', ..] | [0xef, 0xbb, 0xbf, ..]);
        if self.quotes_all
            || splits
            || looks_null
            || is_trimmed
            || starts_oddly
            || field.contains(&quote)
        {
            let field = text.split_off(start);
            text.push(quote);
            for &byte in &field {
                if byte == quote || has_backslashes && byte == b'\\' {
                    text.push(if has_backslashes { b'\\' } else { quote });
                }
                text.push(byte);
            }
            text.push(quote);
        }
    }

    #[inline]
    fn splits(&self, field: &[u8]) -> bool {
        let holds = |mark: &str| !mark.is_empty() && memmem::find(field, mark.as_bytes()).is_some();
        match (self.delimiter.as_bytes(), self.line_end.as_bytes()) {
            (&[delimiter], [b'\n'] | [b'\r', ..]) => {
                memchr3(delimiter, b'\n', b'\r', field).is_some()
            }
            // Half a delimiter at a field's edge joins the real one beside it.
            (mark @ [first, .., last], _)
                if mark.is_ascii()
                    && (field.first() == Some(last) || field.last() == Some(first)) =>
            {
                true
            }
            _ => {
                holds(&self.delimiter)
                    || holds(&self.line_end)
                    || self.quoting.is_some() && (holds("\n") || holds("\r"))
            }
        }
    }
}

fn escape_formula(text: &mut Vec<u8>, start: usize) {
    if text.get(start).is_some_and(|first| FORMULA_STARTS.contains(first)) {
        text.insert(start, b'\'');
    }
}

impl LineFormat for Delimited {
    fn head(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (index, name) in self.header.iter().enumerate() {
            let start = text.len();
            text.extend(name.as_bytes());
            if self.style.escapes_formulas {
                escape_formula(&mut text, start);
            }
            self.style.protect(&mut text, start, index == 0, &mut RowLosses::default());
            text.extend(
                if index + 1 < self.header.len() {
                    &self.style.delimiter
                } else {
                    &self.style.line_end
                }
                .as_bytes(),
            );
        }
        text
    }

    fn push(
        &self,
        row: Row<'_>,
        _: u64,
        text: &mut Vec<u8>,
        losses: &mut RowLosses,
    ) -> Result<(), String> {
        self.style.push_line(row, text, losses, |index, value, text, losses| {
            self.cells.push(&row.schema()[index], value, text, losses).map(|()| true)
        })
    }
}
