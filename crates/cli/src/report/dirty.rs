//! A dirty record as the JSON line that DataX logs.

use datax_engine::api::{DirtyRecord, Side};
use datax_record::{Column, Formats, Value};
use serde_json::json;

/// A log is no place for a whole BLOB.
const LONGEST_CELL: usize = 2000;

pub fn to_json(dirty: &DirtyRecord, formats: &Formats) -> serde_json::Value {
    let cell = |(index, (column, value)): (usize, (&Column, Value<'_>))| {
        let (size, kind) = (value.counted_bytes(column), column.kind.datax_name());
        json!({"byteSize": size, "index": index, "rawData": raw_data(column, value, formats), "type": kind})
    };
    let record: Vec<_> = dirty.record.row(0).cells().enumerate().map(cell).collect();
    match dirty.side {
        Side::Reader => json!({"message": dirty.reason, "record": record, "type": "reader"}),
        Side::Writer => json!({"exception": dirty.reason, "record": record, "type": "writer"}),
    }
}

fn raw_data(column: &Column, value: Value<'_>, formats: &Formats) -> serde_json::Value {
    let text = match (value, formats.text(column, value)) {
        (Value::Long(number), _) => return number.into(),
        (Value::Unsigned(number), _) => return number.into(),
        (Value::DateTime(at), _) => at.to_string(),
        (Value::Time(time), _) => time.to_string(),
        (_, Ok(Some(text))) => text.into_owned(),
        (Value::Bytes(bytes), _) => {
            bytes[..bytes.len().min(LONGEST_CELL)].escape_ascii().to_string()
        }
        _ => return serde_json::Value::Null,
    };
    cut(text).into()
}

pub fn cut(text: String) -> String {
    match text.char_indices().nth(LONGEST_CELL) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
