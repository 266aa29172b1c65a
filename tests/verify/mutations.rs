//! For every column type, the smallest change of one cell is found and repaired, and equal values
//! never differ.

use datax_testdb::{Database, Flavour, Server};

use super::verify;
use crate::copy::copy;
use crate::support::DatabasePair;

/// A type, and two values that are as close as it allows.
pub const NEIGHBOURS: &[(&str, &str, &str)] = &[
    ("TINYINT", "-128", "-127"),
    ("TINYINT(1)", "1", "2"),
    ("SMALLINT", "0", "NULL"),
    ("MEDIUMINT UNSIGNED", "16777215", "16777214"),
    ("INT(6) ZEROFILL", "42", "43"),
    ("BIGINT", "-9223372036854775808", "-9223372036854775807"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551614"),
    (
        "DECIMAL(65,30)",
        "99999999999999999999999999999999999.000000000000000000000000000001",
        "99999999999999999999999999999999999",
    ),
    ("DECIMAL(6,2) ZEROFILL", "0.10", "0.11"),
    ("FLOAT", "0.00002", "0.000020000002"),
    ("FLOAT", "16777216", "16777215"),
    ("FLOAT(7,3)", "1234.567", "1234.568"),
    ("DOUBLE", "-1.2345678901234568e-10", "-1.2345678901234573e-10"),
    ("DOUBLE", "1e0 / 30000", "3.333333333333334e-5"),
    ("DOUBLE", "4.9e-324", "0"),
    ("DOUBLE", "1.7976931348623157e308", "1.7976931348623155e308"),
    ("BIT(1)", "0", "1"),
    ("BIT(64)", "0xFFFFFFFFFFFFFFFF", "0xFFFFFFFFFFFFFFFE"),
    ("YEAR", "0", "2000"),
    ("DATE", "'0000-00-00'", "NULL"),
    ("DATE", "'2024-00-15'", "'2024-02-31'"),
    ("DATETIME", "'0000-00-00 00:00:00'", "'0000-00-00 00:00:01'"),
    ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", "'9999-12-31 23:59:59.999998'"),
    ("TIMESTAMP(6) NULL", "'2024-10-27 00:30:00.000001'", "'2024-10-27 00:30:00'"),
    ("TIME(6)", "'-00:00:00.000001'", "'00:00:00.000001'"),
    ("TIME", "'-838:59:59'", "'-838:59:58'"),
    ("CHAR(4) CHARACTER SET utf8mb4", "'a'", "'A'"),
    ("VARCHAR(9) CHARACTER SET utf8mb4", "'a'", "'a '"),
    ("VARCHAR(9) CHARACTER SET utf8mb4", "'🚢'", "'🛳'"),
    ("VARCHAR(9) CHARACTER SET utf8mb4", "''", "NULL"),
    (
        "VARCHAR(30) CHARACTER SET utf8mb4",
        "'''); DROP TABLE t; -- \\\\'",
        "'''); DROP TABLE t; -- '",
    ),
    ("VARCHAR(9) CHARACTER SET latin1", "_latin1 X'81'", "_latin1 X'8D'"),
    ("VARCHAR(9) CHARACTER SET gbk", "'晚'", "'点'"),
    ("VARCHAR(9) CHARACTER SET cp932", "_cp932 X'ED40'", "_cp932 X'FA5C'"),
    ("VARCHAR(9) CHARACTER SET utf16", "'e'", "'é'"),
    (
        "TEXT CHARACTER SET utf8mb4",
        "CONCAT(REPEAT('é', 600), 'a')",
        "CONCAT(REPEAT('é', 600), 'A')",
    ),
    ("BINARY(2)", "X'6100'", "X'6120'"),
    ("VARBINARY(9)", "X'61'", "X'6100'"),
    ("BLOB", "CONCAT(REPEAT(X'FF', 600), X'00')", "CONCAT(REPEAT(X'FF', 600), X'01')"),
    ("ENUM('', '2', '1')", "''", "NULL"),
    ("ENUM('', '2', '1')", "'1'", "'2'"),
    ("SET('a', 'b')", "'a,b'", "'a'"),
    ("JSON", "'{\"a\": 1}'", "'{\"a\": \"1\"}'"),
    ("JSON", "'null'", "NULL"),
    ("POINT", "POINT(1, 0.1)", "POINT(1, 0.10000000000000002)"),
];
pub const SESSION: &str = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'";

/// MySQL 5.7 lacks the checks that MariaDB puts on JSON.
pub fn flags_for(source: &Database, target: &Database) -> &'static [&'static str] {
    let [from, to] = [source, target].map(|side| side.value("SELECT VERSION()").unwrap());
    if from.contains("MariaDB") && to.starts_with("5.7") { &["--no-strict"] } else { &[] }
}

/// Row `2n` has the second value of column `n`, and row `2n + 1` the first. All its other cells
/// are the opposite, so the rows of a table without a key are hard to tell apart.
fn find_and_repair(source: &Database, target: &Database) {
    let places = || NEIGHBOURS.iter().enumerate();
    let columns: Vec<_> = places().map(|(at, (kind, ..))| format!("c{at} {kind}")).collect();
    let row = |id: usize| {
        let cells: Vec<_> =
            NEIGHBOURS.iter().map(|(_, first, second)| [*first, *second][id % 2]).collect();
        format!("({id}, {})", cells.join(", "))
    };
    let rows: Vec<_> = (0..2 * NEIGHBOURS.len()).map(row).collect();
    let (columns, rows, count) = (columns.join(", "), rows.join(", "), rows.len());
    let create = |name, key| {
        format!("CREATE TABLE {name} (id INT {key}, {columns}); INSERT INTO {name} VALUES {rows}")
    };
    source
        .run(&format!("{SESSION}; {}; {}", create("t", "PRIMARY KEY"), create("keyless", "")))
        .unwrap();
    copy(source, target, &[&["--verify"], flags_for(source, target)].concat()).succeeds();
    let held = || {
        let mut client = target.connect().unwrap();
        ["t", "keyless"]
            .map(|table| client.exact_rows(&format!("SELECT * FROM {table} ORDER BY id")).unwrap())
    };
    let before = held();
    let change = |(at, (_, first, second)): (usize, &(_, &str, &str))| {
        let set = |table, value, id| {
            // MySQL would skip an update from 1 to 1.0 inside JSON.
            format!(
                "UPDATE {table} SET c{at} = NULL WHERE id = {id}; UPDATE {table} SET c{at} = {value} WHERE id = {id};"
            )
        };
        ["t", "keyless"]
            .map(|table| set(table, second, 2 * at) + &set(table, first, 2 * at + 1))
            .concat()
    };
    for flags in [&[][..], &["--use-checksums"]] {
        verify(source, target, flags).succeeds().says("Verified");
        target
            .run(&format!(
                "{SESSION}; {}",
                places().map(change).collect::<String>().trim_end_matches(';')
            ))
            .unwrap();
        verify(source, target, flags)
            .fails()
            .says(&format!("t differs from the source: 0 rows missing, 0 extra, {count} changed"))
            .says(&format!(
                "keyless differs from the source: {count} rows missing, {count} extra, 0 changed"
            ));
        verify(source, target, &[flags, &["--repair"]].concat()).succeeds();
        assert!(held() == before, "the repair has stored other values than the copy");
    }
}

#[test]
fn the_smallest_change_is_found_and_repaired() {
    let pair = DatabasePair::inserting();
    find_and_repair(&pair.source, &pair.target);
}

#[test]
#[ignore = "needs MariaDB, and MySQL 5.7 and 9"]
fn the_smallest_change_is_found_and_repaired_between_any_two_servers() {
    let servers = std::thread::scope(|scope| {
        [Flavour::Mysql57, Flavour::Mysql84, Flavour::Mysql9, Flavour::MariaDb]
            .map(|flavour| scope.spawn(move || Server::local(flavour, &[]).unwrap()))
            .map(|starting| starting.join().unwrap())
    });
    for (from, source) in servers.iter().enumerate() {
        for (to, target) in servers.iter().enumerate() {
            println!("from server {from} to server {to}");
            find_and_repair(&source.database().unwrap(), &target.database().unwrap());
        }
    }
}

#[test]
#[ignore = "needs a MySQL 8.4 of its own, as MariaDB has neither -0 nor typed JSON"]
fn what_a_value_hides_is_a_difference_unless_no_copy_can_carry_it() {
    let server = Server::local(Flavour::Mysql84, &[]).unwrap();
    let (source, target) = (server.database().unwrap(), server.database().unwrap());
    let hidden = "SET sql_mode = ''; UPDATE t SET zero = -0e0 WHERE id = 1; UPDATE t SET member = 'none' WHERE id = 2; \
        UPDATE t SET doc = JSON_ARRAY(DATE'2024-01-02', 1.5e0) WHERE id = 3; UPDATE t SET doc = JSON_ARRAY('2024-01-02', 1.5) WHERE id = 4";
    let rows: Vec<_> =
        (1..=4).map(|id| format!("({id}, 0, '', '[\"2024-01-02\", 1.5]')")).collect();
    source
        .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, zero DOUBLE, member ENUM('', 'a'), doc JSON); INSERT INTO t VALUES {}", rows.join(",")))
        .unwrap();
    copy(&source, &target, &[]).succeeds();
    // The server skips an update to JSON that it finds equal.
    let hidden = format!("UPDATE t SET doc = NULL WHERE id = 4; {hidden}");
    target.run(&hidden).unwrap();
    for flags in [&[][..], &["--use-checksums"]] {
        let outcome =
            verify(&source, &target, flags).fails().says("4 changed").says("id = '1' in zero");
        outcome.says("id = '2' in member").says("id = '3' in doc").says("id = '4' in doc");
    }
    verify(&source, &target, &["--repair"]).succeeds().never_says("Notes");
    let shown = "SELECT GROUP_CONCAT(ATAN2(zero, -1) < 0, member + 0, JSON_TYPE(doc->'$[0]'), JSON_TYPE(doc->'$[1]')) FROM t";
    assert_eq!(target.value(shown).unwrap(), ["01STRINGDOUBLE"; 4].join(","));

    source.run(&hidden).unwrap();
    let outcome = copy(&source, &target, &["--if-exists", "truncate", "--verify"]).succeeds();
    outcome.never_says("t`.member").says("t`.doc: in 2 rows, a value inside JSON prints as");
    assert_eq!(target.value("SELECT member + 0 FROM t WHERE id = 2").unwrap(), "0");
}
