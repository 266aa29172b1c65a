//! The files that a job has written, as tables of lines.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::retarget::OUTPUT;
use super::snapshot::{Table, Tables, show};

pub type Engine<'a> = (&'a str, &'a dyn Fn() -> Command);

/// Both engines read what hdfswriter has written, so that each is seen to read the other's files.
pub fn tables(job: &Value, scratch: &Path, engines: &[Engine<'_>; 2]) -> Result<Tables> {
    let (writer, directory) = (&job["job"]["content"][0]["writer"], scratch.join(OUTPUT));
    let written = &writer["parameter"];
    let is_text = written["fileType"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("text"));
    let mut tables = Tables::new();
    if is_text && written["compress"].is_null() {
        tables.insert("the output".to_owned(), lines(&directory)?);
    }
    if writer["name"] != "hdfswriter" || directory.read_dir()?.next().is_none() {
        return Ok(tables);
    }
    for (name, engine) in engines {
        let (copy, path) = (scratch.join(name), scratch.join("reading.json"));
        let reading = json!({
            "core": job["core"],
            "common": job["common"],
            "job": {
                "setting": {"speed": {"channel": 1}},
                "content": [{
                    "reader": {
                        "name": "hdfsreader",
                        "parameter": {
                            "defaultFS": "file:///",
                            "path": directory,
                            "column": ["*"],
                            "fileType": written["fileType"],
                            "fieldDelimiter": written["fieldDelimiter"],
                            "compress": if is_text { &written["compress"] } else { &Value::Null },
                        }
                    },
                    "writer": {
                        "name": "txtfilewriter",
                        "parameter": {
                            "path": copy,
                            "fileName": "lines",
                            "writeMode": "append",
                            "fileFormat": "csv"
                        }
                    },
                }]
            }
        });
        std::fs::write(&path, reading.to_string())?;
        ensure!(
            engine().arg(path).current_dir(scratch).output()?.status.success(),
            "{name} cannot read the output"
        );
        tables.insert(format!("as {name} reads it"), lines(&copy)?);
    }
    Ok(tables)
}

fn lines(directory: &Path) -> Result<Table> {
    let mut rows = Vec::new();
    // Hadoop keeps checksums in hidden files.
    for entry in directory
        .read_dir()?
        .flatten()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
    {
        rows.extend(
            std::fs::read(entry.path())?
                .split_inclusive(|&byte| byte == b'\n')
                .map(|line| vec![show(Some(line.to_vec()))]),
        );
    }
    rows.sort();
    Ok(Table { columns: vec!["line".to_owned()], rows })
}
