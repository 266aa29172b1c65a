//! `cargo xtask bench --whole-server`: many databases beside one that has all their tables, and a merge of
//! shards beside one table that has all their rows.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use datax_testdb::{Address, Flavour, Server};

use super::measure::{measure, run_client};
use super::shape::Shape;
use crate::follow::LOGGING;

const TABLES_PER_DATABASE: u64 = 50;
const MAX_DATABASES: u64 = 200;
const ROWS_PER_TABLE: u64 = 10;
const SHARDS: u64 = 8;
const CATCH_UP: [&str; 2] = ["--follow", "--until-caught-up"];

pub fn run(binary: &Path, rows: u64) -> Result<()> {
    let source = Server::local(Flavour::Mysql84, &LOGGING)?;
    let seeded = source.database()?;
    Shape::Orders.seed(&seeded, rows)?;
    let (mut client, orders) = (source.connect()?, format!("{}.orders", seeded.name));
    let mut add = |database: &str, table: &str, condition: &str| {
        client.run(&format!(
            "CREATE DATABASE IF NOT EXISTS {database}; CREATE TABLE {database}.{table} LIKE {orders}; \
             INSERT INTO {database}.{table} SELECT * FROM {orders} WHERE {condition}; ANALYZE TABLE {database}.{table}"
        ))
    };
    let databases = (rows / 5000).clamp(1, MAX_DATABASES);
    let (tables, first_rows) = (databases * TABLES_PER_DATABASE, format!("id <= {ROWS_PER_TABLE}"));
    for number in 0..tables {
        add(&format!("many_{}", number / TABLES_PER_DATABASE), &format!("t{number}"), &first_rows)?;
        add("one", &format!("t{number}"), &first_rows)?;
    }
    (0..SHARDS).try_for_each(|shard| {
        add(&format!("shop_{shard}"), "orders", &format!("id % {SHARDS} = {shard}"))
    })?;

    let merge = ["--databases=shop_*", "--rename-database=shop_*=shop"];
    let last = format!("many_{}.t{}", databases - 1, tables - 1);
    let layouts: [(String, &str, &[&str], &str, u64); 5] = [
        (format!("1 database of {tables} tables"), "one", &[], "one.t0", ROWS_PER_TABLE),
        (
            format!("{databases} databases of {TABLES_PER_DATABASE} tables"),
            "",
            &["--databases=many_*"],
            &last,
            ROWS_PER_TABLE,
        ),
        (format!("1 table of {rows} rows"), &seeded.name, &[], &orders, rows),
        (format!("{SHARDS} shards of them"), "", &merge, "shop.orders", rows),
        (
            "the same, with --origin-column".to_owned(),
            "",
            &[merge[0], merge[1], "--origin-column=shard"],
            "shop.orders",
            rows,
        ),
    ];
    println!("\n| Source | First copy and catch-up | verify | cutover |\n|---|---|---|---|");
    for (title, database, rules, table, count) in layouts {
        let (target, scratch) = (
            Server::local(Flavour::Mysql84, &[LOGGING[0], "--server-id=2"])?,
            tempfile::tempdir()?,
        );
        let mut line = format!("| {title} |");
        for (verb, flags) in [
            ("copy", [&CATCH_UP, rules].concat()),
            ("verify", rules.to_vec()),
            ("cutover", Vec::new()),
        ] {
            let mut command = Command::new(binary);
            command
                .arg(verb)
                .args([&source, &target].map(|server| url(&server.address, database)))
                .args(flags);
            let sample = measure([&source, &target], || run_client(command, scratch.path()))?;
            line += &format!(
                " {:.1} s, {:.0} MB |",
                sample.wall_seconds,
                sample.peak_memory_mb.unwrap_or_default()
            );
        }
        ensure!(
            target.connect()?.value(&format!("SELECT COUNT(*) FROM {table}"))? == count.to_string(),
            "{table} lacks rows"
        );
        println!("{line}");
    }
    Ok(())
}

fn url(Address { host, port, user, password }: &Address, database: &str) -> String {
    format!("mysql://{user}:{password}@{host}:{port}/{database}")
}
