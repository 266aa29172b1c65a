//! `-r READER -w WRITER`: a job to start from.

use datax_engine::{Error, Result};
use serde_json::json;

use crate::wiring::{READERS, WRITERS};

pub fn print(reader: &str, writer: &str) -> Result<()> {
    let entry = json!({"reader": plugin(reader, &READERS)?, "writer": plugin(writer, &WRITERS)?});
    let setting = json!({"speed": {"channel": 1}, "errorLimit": {"record": 0}});
    crate::log::print(format_args!(
        "{:#}",
        json!({"job": {"setting": setting, "content": [entry]}})
    ));
    Ok(())
}

fn plugin(name: &str, supported: &[&str]) -> Result<serde_json::Value> {
    let url = "jdbc:mysql://127.0.0.1:3306/database";
    let parameter = match name {
        _ if !supported.contains(&name) => {
            return Err(Error::fatal(format_args!(
                "{name} is not supported; use one of {}",
                supported.join(", ")
            )));
        }
        "mysqlreader" => json!({
            "username": "", "password": "", "column": ["*"], "where": "", "splitPk": "",
            "connection": [{"jdbcUrl": [url], "table": [""]}],
        }),
        "mysqlwriter" => json!({
            "username": "", "password": "", "column": ["*"], "writeMode": "insert",
            "session": [], "preSql": [], "postSql": [],
            "connection": [{"jdbcUrl": url, "table": [""]}],
        }),
        "streamreader" => {
            json!({"sliceRecordCount": 10, "column": [{"type": "long", "random": "0,100"}]})
        }
        _ => json!({"print": true}),
    };
    Ok(json!({"name": name, "parameter": parameter}))
}
