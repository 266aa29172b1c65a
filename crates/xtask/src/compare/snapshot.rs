//! Resets a throwaway server, and records what an engine left on it.

use std::collections::BTreeMap;

use anyhow::Result;
use datax_testdb::Server;

const USER_DATABASES: &str = "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')";

#[derive(Default, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    /// The rows, sorted. A cell is NULL, or its bytes in quotes.
    pub rows: Vec<Vec<String>>,
}

pub type Tables = BTreeMap<String, Table>;

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Runs `setup` in the reader's first database, or the writer's if `in_writers` is set.
pub fn reset(
    server: &Server,
    databases: &[Vec<String>; 2],
    setup: &str,
    in_writers: bool,
) -> Result<()> {
    let mut client = server.connect()?;
    client.run("SET foreign_key_checks = 0")?;
    for row in client.rows(&format!(
        "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME {USER_DATABASES}"
    ))? {
        client.run(&format!("DROP DATABASE {}", quoted(&row[0])))?;
    }
    let creates_itself = |name: &str| {
        let pattern = format!(r"(?i)create\s+(database|schema)\s+`?{}\b", regex::escape(name));
        regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(setup))
    };
    let names: Vec<_> = databases
        .iter()
        .flatten()
        .filter(|name| !name.is_empty() && !creates_itself(name))
        .collect();
    for name in &names {
        client.run(&format!("CREATE DATABASE IF NOT EXISTS {}", quoted(name)))?;
    }
    let home = databases[usize::from(in_writers)]
        .first()
        .or(databases[1].first())
        .filter(|name| names.contains(name));
    let using = home.map(|name| format!("USE {};", quoted(name))).unwrap_or_default();
    client.run(&format!("SET foreign_key_checks = 1; {using} {setup}"))
}

pub fn tables(server: &Server) -> Result<Tables> {
    let mut client = server.connect()?;
    client.run("SET character_set_results = NULL")?;
    let listing = format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE' AND TABLE_SCHEMA {USER_DATABASES}"
    );
    let mut tables = Tables::new();
    for name in client.rows(&listing)? {
        let table = format!("{}.{}", quoted(&name[0]), quoted(&name[1]));
        let columns = client.rows(&format!("SHOW COLUMNS FROM {table}"))?;
        // As text a FLOAT shows only six digits, and a BIT raw bytes.
        let exact = |column: &Vec<String>| match &column[1] {
            kind if kind.starts_with("float") => format!("{} + 0e0", quoted(&column[0])),
            kind if kind.starts_with("bit") => format!("{} + 0", quoted(&column[0])),
            _ => quoted(&column[0]),
        };
        let selected = columns.iter().map(exact).collect::<Vec<_>>().join(", ");
        let rows = client.raw_rows(&format!("SELECT {selected} FROM {table}"))?;
        let mut rows: Vec<Vec<_>> =
            rows.into_iter().map(|row| row.into_iter().map(show).collect()).collect();
        rows.sort();
        tables.insert(
            name.join("."),
            Table { columns: columns.into_iter().map(|column| column[0].clone()).collect(), rows },
        );
    }
    Ok(tables)
}

pub fn show(cell: Option<Vec<u8>>) -> String {
    match cell.map(String::from_utf8) {
        None => "NULL".to_owned(),
        Some(Ok(text)) => format!("{text:?}"),
        Some(Err(error)) => format!("b\"{}\"", error.as_bytes().escape_ascii()),
    }
}
