//! `--dirty-file`: every dirty record as a JSON line, with its values in full.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use datax_engine::api::{DirtyRecord, Side};
use datax_engine::{Error, Result};
use datax_record::{Column, ColumnType, Value};
use serde_json::json;

pub struct DirtyFile {
    path: PathBuf,
    file: File,
}

impl DirtyFile {
    /// A run that `continues` another adds to its file.
    pub fn open(path: &Path, continues: bool) -> Result<Self> {
        let opening = OpenOptions::new()
            .create(true)
            .write(true)
            .append(continues)
            .truncate(!continues)
            .open(path);
        Ok(Self { file: opening.map_err(|error| failure(path, &error))?, path: path.to_owned() })
    }

    pub fn add(&self, task: usize, records: &[DirtyRecord]) -> Result<()> {
        let lines: String =
            records.iter().map(|record| format!("{}\n", to_json(task, record))).collect();
        (&self.file).write_all(lines.as_bytes()).map_err(|error| failure(&self.path, &error))
    }
}

fn failure(path: &Path, error: &std::io::Error) -> Error {
    Error::fatal(format_args!(
        "--dirty-file: cannot write {} ({error}); give a path with room, in a directory that exists",
        path.display()
    ))
}

/// The record as in the dirty file, but with long values cut.
pub fn to_sample(task: usize, dirty: &DirtyRecord) -> serde_json::Value {
    let mut sample = to_json(task, dirty);
    let cells = sample["columns"].as_array_mut().into_iter().flatten();
    for member in
        cells.filter_map(serde_json::Value::as_object_mut).flat_map(|cell| cell.values_mut())
    {
        if let serde_json::Value::String(text) = member {
            *text = super::dirty::cut(std::mem::take(text));
        }
    }
    sample
}

fn to_json(task: usize, dirty: &DirtyRecord) -> serde_json::Value {
    let columns: Vec<_> =
        dirty.record.row(0).cells().map(|(column, value)| cell(column, value)).collect();
    let side = if dirty.side == Side::Reader { "reader" } else { "writer" };
    json!({"task": task, "side": side, "reason": dirty.reason, "columns": columns})
}

/// Numbers are text, as many JSON readers round them. Bytes that are not UTF-8 text are `hex`.
fn cell(column: &Column, value: Value<'_>) -> serde_json::Value {
    let mut cell = json!({"name": column.name, "type": column.kind.datax_name()});
    cell["value"] = match (value, &column.kind) {
        (Value::Null, _) => serde_json::Value::Null,
        (Value::Long(number), _) => number.to_string().into(),
        (Value::Unsigned(number), _) => number.to_string().into(),
        (Value::Float(number), _) => format!("{number:?}").into(),
        (Value::Double(number), _) => format!("{number:?}").into(),
        (Value::DateTime(at), ColumnType::Date) => {
            String::from_utf8_lossy(&at.to_ascii()[..10]).into()
        }
        (Value::DateTime(at), _) => at.to_string().into(),
        (Value::Time(time), _) => time.to_string().into(),
        (Value::Bytes(digits), ColumnType::Decimal) => String::from_utf8_lossy(digits).into(),
        (Value::Bytes(bytes), ColumnType::Text(charset)) => {
            let text = charset.decode(bytes).ok();
            if text.as_ref().is_none_or(|text| text.as_bytes() != bytes) {
                cell["charset"] = charset.name().into();
                cell["hex"] = hex::encode(bytes).into();
            }
            let Some(text) = text else { return cell };
            text.into()
        }
        (Value::Bytes(bytes), _) => {
            cell["hex"] = hex::encode(bytes).into();
            return cell;
        }
    };
    cell
}
