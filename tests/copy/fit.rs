//! A target whose tables are defined otherwise than the source's.

use datax_testdb::{Flavour, Server};

use super::copy_between;
use crate::support::{DatabasePair, INSERT, LOADING, User};

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];

#[test]
fn a_table_is_not_emptied_for_rows_that_will_not_fit() {
    for (source, target, misfit, cause) in [
        ("VARCHAR(20)", "VARCHAR(5)", "'123456'", "a value that is too long"),
        ("BLOB", "TINYBLOB", "REPEAT('a', 256)", "a value that is too long"),
        ("BIGINT", "INT", "2147483648", "a number out of range"),
        ("INT", "INT UNSIGNED", "-1", "a number out of range"),
        ("DECIMAL(9,2)", "DECIMAL(4,2)", "100", "a number out of range"),
        ("INT", "INT NOT NULL", "NULL", "a NULL"),
        ("ENUM('1','b')", "ENUM('1')", "'b'", "a value that is no member"),
        ("CHAR(5)", "CHAR(5) CHARSET latin1", "'中'", "a character that its charset lacks"),
        ("CHAR(5)", "INT", "'one'", "text that is no number"),
        ("TEXT", "JSON", r#"'[{"a":1,"b":"\\u003a","a":2}]'"#, "a document with a repeated key"),
        ("VARBINARY(9)", "VARCHAR(9)", "X'FF'", "bytes that are no text"),
        ("CHAR(5)", "ENUM('1','b')", "'B'", "a value that is no member"),
        ("ENUM('1','')", "ENUM('1')", "''", "a value that is no member"),
        ("DECIMAL(2,1)", "INT UNIQUE", "1.2", "two rows of the source are duplicates"),
        ("INT", "INT UNIQUE", "1", "two rows of the source are duplicates"),
    ] {
        let pair = DatabasePair::loading();
        pair.create_unlike(&format!("id INT, v {source}"), &format!("id INT, v {target}"));
        pair.at_source(&format!("SET sql_mode = ''; INSERT INTO t VALUES (1, '1'), (2, {misfit})"));
        pair.at_target("INSERT INTO t VALUES (9, '1')");
        pair.copy(TRUNCATE).fails().says(cause);
        pair.copy(&[TRUNCATE, &["--dry-run"]].concat()).fails().says(cause);
        assert_eq!(pair.at_target("SELECT id FROM t"), "9", "{target}");

        pair.at_source("DELETE FROM t WHERE id = 2");
        pair.copy(TRUNCATE).succeeds();
        assert_eq!(pair.at_target("SELECT id FROM t"), "1", "{target}");
    }
}

#[test]
fn a_double_that_becomes_a_float_in_a_job_is_warned_of() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v DOUBLE", "v FLOAT");
    pair.at_source("INSERT INTO t VALUES (0.123456789)");
    pair.job().run().counts(1, 0).says("digits past its precision are rounded");
}

/// The two types, a value that is kept, and one that would be stored as another.
const ROUNDINGS: &[[&str; 4]] = &[
    ["DECIMAL(10,4)", "DECIMAL(10,2)", "1.23", "-1.2345"],
    ["DECIMAL(10,4)", "TINYINT", "-3", "3.0001"],
    ["DECIMAL(30,20)", "DOUBLE", "0.1", "0.12345678901234567891"],
    ["BIGINT", "DOUBLE", "9007199254740992", "9007199254740993"],
    ["INT", "FLOAT", "16777216", "16777217"],
    ["DOUBLE", "FLOAT", "-0.375", "0.1"],
    ["DOUBLE", "FLOAT", "0", "POW(2, -150)"],
    ["DOUBLE", "DOUBLE(8,2)", "0.25", "0.125"],
    ["DOUBLE", "DECIMAL(9,2)", "0.1", "1e-40"],
    ["DOUBLE", "BIGINT", "1e3", "0.5"],
    ["INT", "YEAR", "2024", "24"],
    ["INT", "BIT(1)", "1", "2"],
    ["VARCHAR(9)", "INT", "'7'", "'007'"],
    ["VARCHAR(9)", "DECIMAL(3,1)", "'1.5'", "'1.55'"],
    ["DATETIME(6)", "DATETIME(3)", "'2024-01-02 03:04:05.678'", "'2024-01-02 03:04:05.000001'"],
    ["TIMESTAMP(1) NULL", "DATETIME", "'2024-01-02 03:04:05'", "'2024-01-02 03:04:05.5'"],
    ["TIME(2)", "TIME", "'-100:00:01'", "'-00:00:00.01'"],
    ["DATETIME", "DATE", "'2024-01-02'", "'2024-01-02 00:00:01'"],
    ["DATETIME", "TIME", "NULL", "'2024-01-02 03:04:05'"],
    ["DATETIME(3)", "VARCHAR(30)", "'2024-01-02 03:04:05'", "'2024-01-02 03:04:05.5'"],
    ["VARCHAR(30)", "DATE", "'2024-01-02'", "'2024-01-02 03:04:05'"],
    ["VARCHAR(9)", "CHAR(9)", "' a'", "'a '"],
    ["VARCHAR(9)", "VARCHAR(2)", "'a '", "'a  '"],
    ["VARBINARY(9)", "BINARY(2)", "'ab'", "'a'"],
];

fn refuses_rounding(pair: &DatabasePair) {
    let tables = |side: usize, rows: &dyn Fn(&[&str; 4]) -> String| {
        let table = |(at, case): (usize, &[&str; 4])| {
            format!(
                "CREATE TABLE t{at} (id INT PRIMARY KEY, v {}); INSERT INTO t{at} VALUES {}",
                case[side],
                rows(case)
            )
        };
        ROUNDINGS.iter().enumerate().map(table).collect::<Vec<_>>().join(";")
    };
    pair.at_source(&tables(0, &|case| format!("(1, {}), (2, {})", case[2], case[3])));
    pair.at_target(&tables(1, &|_| "(9, NULL)".to_owned()));
    for mode in ["truncate", "append", "upsert"] {
        let mut outcome = pair.copy(&["--if-exists", mode]).fails().never_says("cannot rule out");
        for at in 0..ROUNDINGS.len() {
            outcome = outcome.says(&format!("t{at}.v"));
        }
    }
    for at in 0..ROUNDINGS.len() {
        assert_eq!(pair.at_target(&format!("SELECT id FROM t{at}")), "9");
        pair.at_source(&format!("DELETE FROM t{at} WHERE id = 2"));
    }
    pair.copy(TRUNCATE).succeeds();
    assert_eq!(pair.at_target("SELECT * FROM t0"), "1|1.23");
}

#[test]
fn no_value_is_rounded_into_an_existing_column() {
    refuses_rounding(&DatabasePair::loading());
}

#[test]
#[ignore = "needs MariaDB, and MySQL 5.7"]
fn every_source_finds_the_values_that_would_be_rounded() {
    for flavour in [Flavour::Mysql57, Flavour::MariaDb] {
        refuses_rounding(&DatabasePair::new(
            &Server::local(flavour, &[]).unwrap(),
            &LOADING,
            INSERT,
        ));
    }
}

#[test]
fn an_empty_table_and_a_later_increment_are_not_rounded_into() {
    let pair = DatabasePair::loading();
    let columns = |scale| format!("id INT PRIMARY KEY, at DATETIME, price DECIMAL(9, {scale})");
    pair.create_unlike(&columns(4), &columns(2));
    let increment = || pair.copy(&["--incremental", "at"]);
    pair.at_source("INSERT INTO t VALUES (1, NOW(), 1.2345)");
    pair.copy(&[]).fails().says("t.price");
    pair.at_source("UPDATE t SET price = 1.5");
    increment().succeeds();
    pair.at_source("UPDATE t SET price = 1.555, at = NOW()");
    increment().fails().says("t.price");
    assert_eq!(pair.at_target("SELECT price FROM t"), "1.50");
}

#[test]
fn what_is_computed_in_the_servers_zone_is_kept_or_named() {
    let server = Server::local(Flavour::Mysql84, &["--default-time-zone=+08:00"]).unwrap();
    let create = |pair: &DatabasePair, part: &str| {
        pair.at_source(&format!(
            "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, {part}); \
             INSERT INTO t (id, at) VALUES (1, '2024-03-01 02:00:00'), (2, NULL)"
        ))
    };
    for part in [
        "local_day DATE AS (DATE(at)) STORED",
        "v DATE AS (DATE(at)), local_day CHAR(10) AS (v) STORED",
        "local_day DATE AS (DATE(at)), KEY (id, local_day)",
        "local_day DATE AS (FROM_UNIXTIME(id - 1 + 72000, '%Y-%m-%d')) STORED",
        "KEY local_day ((DATE(at)))",
    ] {
        let pair = DatabasePair::new(&server, &server, INSERT);
        create(&pair, part);
        pair.copy(&[]).fails().says("t.local_day: depends on the session's time zone");
    }
    let pair = DatabasePair::new(&server, &server, INSERT);
    create(&pair, "CHECK (HOUR(at) < 12)");
    pair.copy(&[]).fails().says("fails in UTC");

    let pair = DatabasePair::new(&server, &server, INSERT);
    create(
        &pair,
        "day DATE AS (DATE(at)), alive INT AS (IF(at IS NULL, 1, NULL)), UNIQUE (id, alive), \
         same TIMESTAMP AS (at) STORED NULL, third DECIMAL(4, 1) AS (MINUTE(at) + 1 / 3) STORED",
    );
    pair.copy(&["--verify"]).succeeds();
    pair.assert_same("*");

    let pair = DatabasePair::new(&server, &server, INSERT);
    create(&pair, "local_day DATE AS (DATE(at)) STORED");
    pair.at_target(&format!("CREATE TABLE t LIKE {}.t", pair.source.name));
    pair.verify(&["--repair"]).fails().says("local_day depends on the session's time zone");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "0");
    pair.at_target("ALTER TABLE t MODIFY local_day DATE");
    pair.copy(&[]).succeeds();
    pair.assert_same("*");
}

#[test]
#[ignore = "needs MySQL 5.7"]
fn a_timestamp_gains_no_automatic_update_where_the_login_cannot_turn_that_off() {
    let old = Server::local(Flavour::Mysql57, &["--explicit-defaults-for-timestamp=0"]).unwrap();
    let pair = DatabasePair::new(&LOADING, &old, INSERT);
    let user = User::create(&pair.target, "ALL");
    pair.at_source(
        "SET explicit_defaults_for_timestamp = 1; \
         CREATE TABLE t (a TIMESTAMP NOT NULL, b TIMESTAMP NOT NULL, v INT); \
         INSERT INTO t VALUES ('2020-01-01', '2021-01-01', 1)",
    );
    copy_between(&pair.source.url(), &user.url(&pair.target), &[]).succeeds();
    pair.at_target("UPDATE t SET v = 2");
    pair.assert_same("a, b");
}

#[test]
fn a_table_is_not_emptied_for_shapes_that_will_not_fit() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v GEOMETRY", "v POINT");
    pair.at_source("INSERT INTO t VALUES (LineString(Point(0, 0), Point(1, 1)))");
    pair.at_target("INSERT INTO t VALUES (Point(0, 0))");
    pair.copy(TRUNCATE).fails().says("a shape of another type");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "1");
}

#[test]
fn an_upsert_does_not_merge_rows_that_the_targets_key_takes_for_one() {
    for (source, target, keys) in [
        ("CHAR(1) COLLATE utf8mb4_bin", "CHAR(1) COLLATE utf8mb4_general_ci", ["a", "A", "z"]),
        (
            "DATETIME(1)",
            "DATETIME",
            ["2020-01-01 00:00:00.1", "2020-01-01 00:00:00.2", "2021-01-01"],
        ),
    ] {
        let (pair, [one, other, own]) = (DatabasePair::loading(), keys);
        pair.create_unlike(&format!("k {source} PRIMARY KEY"), &format!("k {target} PRIMARY KEY"));
        pair.at_source(&format!("INSERT INTO t VALUES ('{one}'), ('{other}')"));
        pair.at_target(&format!("INSERT INTO t VALUES ('{own}')"));
        pair.copy(&["--if-exists", "upsert"]).fails().says("two rows of the source are duplicates");
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "1");
    }
}

#[test]
fn colons_in_strings_are_no_repeated_keys() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v TEXT", "v JSON");
    pair.at_source(r#"INSERT INTO t VALUES ('{"a:" : "\\u003A \\\\u003a", "b": {"a:": 1}}')"#);
    pair.copy(&[]).succeeds();
    assert_eq!(pair.at_target("SELECT JSON_LENGTH(v) FROM t"), "2");
}

#[test]
fn a_table_that_computes_from_a_timestamp_is_copied_into_a_new_database() {
    let pair = DatabasePair::loading();
    pair.at_source(
        "CREATE TABLE t (id INT PRIMARY KEY, since TIMESTAMP NULL, till TIMESTAMP NULL, CHECK (till >= since)); \
         INSERT INTO t VALUES (1, NULL, NULL)",
    );
    super::remove(&pair.target);
    pair.copy(&["--dry-run"]).succeeds();
    pair.copy(&[]).succeeds();
    pair.assert_same("*");
}
