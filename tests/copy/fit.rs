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
        ("VARBINARY(9)", "VARCHAR(9)", "X'FF'", "bytes that are no text"),
        ("ENUM('1')", "ENUM('1')", "'other'", "stands for an invalid member"),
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
fn a_double_that_becomes_a_float_is_warned_of() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v DOUBLE", "v FLOAT");
    pair.at_source("INSERT INTO t VALUES (0.123456789)");
    let warning = "digits past its precision are rounded";
    pair.copy(&["--dry-run"]).succeeds().says(warning);
    pair.copy(&[]).succeeds().says(warning);
    pair.job().run().counts(1, 0).says(warning);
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
