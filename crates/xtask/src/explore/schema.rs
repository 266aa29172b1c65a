//! Draws a table: its key, other columns, indexes, engine and rows.

use datax_testdb::Flavour;

use super::column::{ColumnType, Types};
use super::host::Host;
use super::random::{Choose, Rng};
use super::table::{Column, Index, Table, quote};
use super::value::Domain;

const ODD_NAMES: [&str; 9] = ["order ", "a b", "q`", "名", "a.b", "a,b", "it's", "why?", "/*"];

/// What the way of copying asks of a table.
pub struct Needs {
    pub unique_key: bool,
    pub transactions: bool,
    /// Bytes to spread over the rows, as `copy` splits and batches by size.
    pub padding: usize,
}

pub fn draw(rng: &mut Rng, types: Types, needs: &Needs) -> Table {
    let name = if rng.percent(10) { format!("{}t", rng.pick(&ODD_NAMES)) } else { "t".to_owned() };
    let mut table = Table {
        name: quote(&name),
        columns: Vec::new(),
        indexes: Vec::new(),
        engine: "InnoDB",
        partitioning: None,
        rows: vec![Vec::new(); rng.usize(200..500)],
    };
    add_key(rng, &mut table, types, needs);
    for _ in 0..rng.usize(..=4) {
        add_value_column(rng, &mut table, types);
    }
    if rng.percent(15) {
        add_generated_column(rng, &mut table);
    }
    // Numbers the rows, except in some tables that are to have duplicates.
    if !table.indexes.is_empty() || rng.bool() {
        let column = fixed_column("n", "INT");
        if needs.unique_key && rng.percent(25) {
            let parts = vec![(column.name.clone(), String::new())];
            table.indexes.push(Index { kind: "UNIQUE KEY", parts });
        } else if rng.percent(10) {
            table.partitioning = partitioning(rng, &table);
        }
        add(&mut table, column, |row| row.to_string());
    } else {
        table.rows.extend_from_within(..50);
    }
    if needs.padding > 0 {
        let length = needs.padding / table.rows.len();
        // A MEMORY table can hold no BLOB.
        let sql = if length <= 500 { "VARBINARY(500)" } else { "MEDIUMBLOB" };
        add(&mut table, fixed_column("padding", sql), |_| format!("REPEAT('x', {length})"));
    }
    if !needs.transactions && table.partitioning.is_none() && rng.percent(35) {
        let mut engines = vec!["MyISAM"];
        engines.extend(types.pairing.source.is_mariadb().then_some("Aria"));
        engines.extend(table.columns.iter().all(|c| !c.kind.is_large()).then_some("MEMORY"));
        table.engine = rng.pick(&engines);
    }
    table
}

fn add_key(rng: &mut Rng, table: &mut Table, types: Types, needs: &Needs) {
    let (kind, is_nullable) = match rng.u8(..if needs.unique_key { 80 } else { 100 }) {
        0..68 => (Some("PRIMARY KEY"), false),
        68..80 => (Some("UNIQUE KEY"), false),
        80..86 => (Some("UNIQUE KEY"), true),
        86..92 => (Some("KEY"), rng.bool()),
        _ => (None, rng.bool()),
    };
    let width = rng.pick(&[1, 1, 1, 2, 2, 3]);
    let mut parts = Vec::new();
    for position in 1..=width {
        let kind_of_column = types.for_key(rng);
        let mut column = Column { is_key: true, ..new_column(rng, table, kind_of_column) };
        column.is_nullable = is_nullable;
        let is_counter = column.kind.sql.contains("INT") && position == 1 && kind.is_some();
        if is_counter && !is_nullable && rng.percent(40) {
            column.attributes.push_str(" AUTO_INCREMENT");
        }
        parts.push(index_part(rng, &column));
        // The leading columns repeat, so that the later ones decide the order.
        let distinct = if position < width { rng.pick(&[3, 20, 100]) } else { 2000 };
        add_random(rng, table, column, distinct);
    }
    table.indexes.extend(kind.map(|kind| Index { kind, parts }));
}

fn add_value_column(rng: &mut Rng, table: &mut Table, types: Types) {
    let kind = types.for_value(rng);
    let mut column = Column { is_nullable: rng.percent(70), ..new_column(rng, table, kind) };
    if matches!(column.kind.domain, Domain::Timestamp | Domain::DateTime) && rng.percent(30) {
        let precision = column.kind.sql.trim_start_matches(char::is_alphabetic);
        column.attributes = format!(" DEFAULT NOW{precision} ON UPDATE NOW{precision}");
    } else if !column.kind.is_large() && rng.percent(15) {
        column.attributes = format!(" DEFAULT {}", column.kind.domain.literal(rng));
    }
    let has_invisible_columns = |host: &Host| host.flavour != Flavour::Mysql57;
    if column.is_nullable && has_invisible_columns(types.pairing.source) && rng.percent(10) {
        column.attributes.push_str(" INVISIBLE");
    }
    if (column.kind.is_string() || !column.kind.is_large()) && rng.percent(35) {
        table.indexes.push(Index { kind: "KEY", parts: vec![index_part(rng, &column)] });
    }
    let distinct = rng.pick(&[10, 200, 200]);
    add_random(rng, table, column, distinct);
}

fn add_generated_column(rng: &mut Rng, table: &mut Table) {
    let base = rng.pick(&table.columns);
    let mut column = Column { is_generated: true, ..fixed_column("g", "INT") };
    // A CHAR's value depends on sql_mode, and a TIMESTAMP's on the time zone.
    let is_stable = !base.kind.sql.starts_with("CHAR") && !base.kind.sql.starts_with("TIMESTAMP");
    let expression = if is_stable && !base.kind.is_large() {
        column.kind = base.kind;
        base.name
    } else {
        format!("{} IS NULL", base.name)
    };
    column.attributes = format!(" AS ({expression}) {}", rng.word("VIRTUAL STORED"));
    if rng.percent(30) {
        table.indexes.push(Index { kind: "KEY", parts: vec![index_part(rng, &column)] });
    }
    add(table, column, |_| "DEFAULT".to_owned());
}

fn partitioning(rng: &mut Rng, table: &Table) -> Option<String> {
    let first = table.columns.first()?;
    Some(format!(" PARTITION BY KEY ({}) PARTITIONS {}", first.name, rng.u8(2..=4)))
}

fn index_part(rng: &mut Rng, column: &Column) -> (String, String) {
    let has_prefix = column.kind.is_string() && (column.kind.is_large() || rng.percent(8));
    let prefix = if has_prefix { rng.word("(3) (5)") } else { "" };
    let direction = if rng.percent(15) { " DESC" } else { "" };
    (column.name.clone(), format!("{prefix}{direction}"))
}

fn new_column(rng: &mut Rng, table: &Table, kind: ColumnType) -> Column {
    let stem = if rng.percent(5) { rng.pick(&ODD_NAMES) } else { "c" };
    Column { kind, ..fixed_column(&format!("{stem}{}", table.columns.len()), "INT") }
}

fn fixed_column(name: &str, sql: &str) -> Column {
    Column {
        name: quote(name),
        kind: ColumnType { sql: sql.to_owned(), domain: Domain::Integer { min: 0, max: 0 } },
        attributes: String::new(),
        is_nullable: false,
        is_generated: false,
        is_key: false,
    }
}

fn add_random(rng: &mut Rng, table: &mut Table, column: Column, distinct: usize) {
    let pool: Vec<_> = (0..distinct).map(|_| column.kind.domain.literal(rng)).collect();
    let nulls = if column.is_nullable { 10 } else { 0 };
    add(table, column, |_| if rng.percent(nulls) { "NULL".to_owned() } else { rng.pick(&pool) });
}

fn add(table: &mut Table, column: Column, mut literal: impl FnMut(usize) -> String) {
    table.columns.push(column);
    table.rows.iter_mut().enumerate().for_each(|(number, row)| row.push(literal(number)));
}
