//! Values that plain text, or the session's defaults, would alter on their way.

use datax_testdb::{Flavour, Server};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, INSERTING};

/// Each prints otherwise if its text is parsed again.
pub const DOCUMENTS: &[&str] = &[
    "JSON_OBJECT('sum', 12345678901234567890.123456789, 'list', JSON_ARRAY(1.10, 1.1e0, '1.10', 1.100))",
    "CAST(-0.50 AS JSON)",
    "JSON_OBJECT('', 1.0, 'a.b', JSON_OBJECT('*', 2.50, 'é''\"\\\\?:x@', NULL), '[0]', JSON_ARRAY(TRUE, JSON_ARRAY(), 'a\\nb'))",
    "JSON_ARRAY(-18446744073709551616, 99999999999999999999999999999999999.999999999999999999999999999999, 0.00)",
    "JSON_ARRAY(0.9999999999999999e0, 277976849375271.12e0, 3.3333333333333335e100, 18446744073709551615, -9223372036854775808)",
    "JSON_ARRAY(REPEAT('long''', 20000), JSON_ARRAY(REPEAT('x', 5000), 1), 7.70)",
];

fn keeps_documents(pair: &DatabasePair) {
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, doc JSON, v INT)");
    pair.fill(3000, "n + 100, IF(n % 500 < 400, JSON_OBJECT('price', n / 10), JSON_ARRAY(n)), n");
    for (id, document) in DOCUMENTS.iter().enumerate() {
        pair.at_source(&format!("INSERT INTO t VALUES ({id}, {document}, 0)"));
    }
    pair.copy(&["--verify"]).succeeds();
    pair.assert_same("*");
    for (mode, before) in [
        ("insert", "TRUNCATE t"),
        ("update", "UPDATE t SET doc = '1'"),
        ("update", "UPDATE t SET doc = CONCAT(doc), v = v + 1; UPDATE t SET v = v - 1"),
    ] {
        pair.job().writer(json!({"writeMode": mode, "preSql": [before]})).run().succeeds();
        pair.assert_same("*");
    }
    let spoil = "UPDATE t SET doc = CONCAT(doc), v = -1 WHERE id < 3; UPDATE t SET v = 0 WHERE id < 3; \
        DELETE FROM t WHERE id BETWEEN 3 AND 200";
    pair.at_target(spoil);
    pair.verify(&[]).fails().says("3 changed");
    pair.verify(&["--repair"]).succeeds();
    pair.assert_same("*");
    pair.at_target(spoil);
    repair_by_script(pair);
    pair.assert_same("*");
}

fn repair_by_script(pair: &DatabasePair) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("repair.sql");
    pair.verify(&["--repair", "--sql", path.to_str().unwrap()]).fails();
    pair.at_target(std::fs::read_to_string(path).unwrap().trim_end());
}

#[test]
fn a_document_prints_as_in_the_source() {
    DatabasePair::both().iter().for_each(keeps_documents);
}

#[test]
fn text_keeps_its_digits_in_json_and_bad_text_is_dirty() {
    for pair in DatabasePair::both() {
        pair.create_unlike("id INT, doc TEXT", "id INT, doc JSON");
        pair.at_source(
            r#"INSERT INTO t VALUES (1, ' {"a" : 1.10,"b":[1E2, 0.10000000000000001]}'), (2, '[1.10,]'),
            (3, '[1.10, "\\ud800"]'), (4, CONCAT('0.', REPEAT('7', 90))), (5, '[1.10, 1e999]'),
            (6, '[{"a": 1, "b": {"a": 2}, "a": 3}]')"#,
        );
        pair.job().tolerant().run().counts(6, 5).says("more digits than").says("twice");
        let kept = r#"1|{"a": 1.10, "b": [100.0, 0.10000000000000001]}"#;
        assert_eq!(pair.at_target("SELECT * FROM t"), kept);
    }
}

fn keeps_error_values(pair: &DatabasePair) {
    pair.at_source(
        "SET sql_mode = ''; \
         CREATE TABLE t (id INT PRIMARY KEY, e ENUM('-0', 'y') NOT NULL, blank ENUM('', 'y'), v VARCHAR(9)); \
         INSERT INTO t VALUES (1, 'z', 'z', 'a'), (2, '-0', '', 'b'), (3, 'z', NULL, 'too long'), (4, 'y', 'y', 'c')",
    );
    let positions = "id, e + 0, blank + 0, v";
    pair.copy(&["--verify"]).succeeds().never_says("error value");
    pair.assert_same(positions);
    let spoil = "UPDATE t SET e = 'y', blank = ''; DELETE FROM t WHERE id = 3";
    for flags in [["--if-exists", "upsert"], ["--if-exists", "truncate"]] {
        pair.at_target(spoil);
        pair.copy(&flags).succeeds();
        pair.assert_same(positions);
    }
    pair.at_target(spoil);
    pair.verify(&["--repair"]).succeeds();
    pair.assert_same(positions);
    pair.at_target(spoil);
    repair_by_script(pair);
    pair.assert_same(positions);

    pair.at_target("TRUNCATE t; ALTER TABLE t MODIFY v CHAR(1)");
    let job = pair.job().writer(json!({"preSql": ["TRUNCATE t"]})).tolerant();
    let held = || pair.at_target("SELECT id, e + 0, blank + 0 FROM t ORDER BY id");
    job.run().counts(4, 3).says("select IF(blank + 0 = 0, '-0', blank)");
    let marked = json!({"column": ["id", "e", "IF(blank + 0 = 0, '-0', blank)", "v"]});
    job.clone().reader(marked).run().counts(4, 1).says("too long");
    assert_eq!(held(), "1|0|0\n2|1|1\n4|2|2");
    for (filter, row) in [("id = 1", "1|0|0"), ("id = 2", "2|1|1")] {
        job.clone().reader(json!({"where": filter})).run().counts(1, 0);
        assert_eq!(held(), row);
    }
    pair.job().queries(&["SELECT 5, '', NULL, 'a'"]).tolerant().run().counts(1, 1);
}

#[test]
fn an_enums_error_value_arrives_and_other_bad_values_do_not() {
    DatabasePair::both().iter().for_each(keeps_error_values);
}

#[test]
#[ignore = "needs MariaDB, and MySQL 5.7"]
fn other_servers_keep_these_values_too() {
    let [old, mariadb] =
        [Flavour::Mysql57, Flavour::MariaDb].map(|flavour| Server::local(flavour, &[]).unwrap());
    for (source, target) in [(&old, &old), (&*INSERTING, &old)] {
        keeps_documents(&DatabasePair::new(source, target, INSERT));
    }
    for target in [&old, &mariadb] {
        keeps_error_values(&DatabasePair::new(&mariadb, target, INSERT));
        refuses_what_ignore_would_cut(&DatabasePair::new(&mariadb, target, INSERT));
    }
}

#[test]
fn a_tables_id_zero_is_kept_and_a_constant_asks_for_an_id() {
    for pair in DatabasePair::both() {
        pair.create("id INT AUTO_INCREMENT PRIMARY KEY, v CHAR(1)");
        pair.at_source(
            "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; INSERT INTO t VALUES (0, 'a'), (5, 'b')",
        );
        let job = pair.job().writer(json!({"preSql": ["TRUNCATE t"]}));
        job.run().counts(2, 0).never_says("renumbered");
        pair.assert_same("*");
        let sorted = "SELECT DISTINCT t.* FROM t, t other ORDER BY t.v DESC";
        job.clone().queries(&[sorted]).run().counts(2, 0);
        pair.assert_same("*");
        job.queries(&["SELECT * FROM t", "SELECT 0, v FROM t"]).run().counts(4, 0);
        assert_eq!(pair.at_target("SELECT COUNT(*), MIN(id) FROM t"), "4|0");
    }
}

#[test]
fn id_zero_is_traced_through_a_query_or_is_dirty() {
    let pair = DatabasePair::inserting();
    pair.create("id INT AUTO_INCREMENT PRIMARY KEY, v CHAR(1)");
    pair.at_source(
        "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; INSERT INTO t VALUES (0, 'a'); \
         CREATE VIEW filled AS SELECT * FROM t LIMIT 9",
    );
    let job = pair.job().writer(json!({"preSql": ["TRUNCATE t"]})).tolerant();
    for (query, id) in [
        ("SELECT id AS k, v FROM t UNION ALL SELECT id, v FROM t WHERE 0 ORDER BY k;", "0"),
        ("(SELECT * FROM t) UNION (SELECT * FROM t)", "0"),
        ("SELECT * FROM (SELECT id, v FROM t LIMIT 9) x", "0"),
        ("SELECT k AS n, v FROM (SELECT v, id k FROM t UNION SELECT v, id FROM t) AS `x`", "0"),
        ("SELECT 0, v FROM t UNION SELECT 0, v FROM t", "1"),
        ("SELECT * FROM (SELECT 0 id, v FROM t LIMIT 9) x", "1"),
        ("SELECT * FROM (SELECT 0 id, v FROM t) x", "1"),
        ("SELECT id, v FROM t UNION SELECT 0, v FROM t", ""),
        ("WITH x AS (SELECT * FROM t LIMIT 9) SELECT * FROM x", ""),
        ("SELECT * FROM filled", ""),
    ] {
        job.clone().queries(&[query]).run().counts(1, usize::from(id.is_empty()));
        assert_eq!(pair.at_target("SELECT id FROM t"), id, "{query}");
    }
}

#[test]
fn zero_dates_are_kept_unless_the_job_sets_a_mode() {
    for pair in DatabasePair::both() {
        pair.create("day DATE, at DATETIME NOT NULL, stamp TIMESTAMP NULL");
        pair.at_source("SET sql_mode = ''; INSERT INTO t VALUES (0, 0, 0)");
        pair.job().run().counts(1, 0);
        pair.assert_same("*");
    }
}

fn refuses_what_ignore_would_cut(pair: &DatabasePair) {
    pair.create_unlike("id INT, v TEXT", "id INT PRIMARY KEY, v VARCHAR(4) NOT NULL");
    pair.fill(2000, "n, CASE n WHEN 1500 THEN 'too long' WHEN 1600 THEN NULL ELSE n END");
    let job = pair.job().writer(json!({"writeMode": "insert ignore"})).tolerant();
    for _ in 0..2 {
        job.run().counts(2000, 2);
        assert_eq!(pair.at_target("SELECT COUNT(*), SUM(v = id) FROM t"), "1998|1998");
    }
}

#[test]
fn insert_ignore_skips_duplicates_and_cuts_nothing() {
    refuses_what_ignore_would_cut(&DatabasePair::inserting());
}

/// A zone that puts its clock back from +02:00 to +01:00 at 2023-10-29 01:00 UTC.
const CHANGING_ZONE: &str = "INSERT INTO mysql.time_zone VALUES (9999, 'N'); \
    INSERT INTO mysql.time_zone_name VALUES ('Changing', 9999); \
    INSERT INTO mysql.time_zone_transition_type VALUES (9999, 0, 3600, 0, 'W'), (9999, 1, 7200, 1, 'S'); \
    INSERT INTO mysql.time_zone_transition VALUES (9999, 1679792400, 1), (9999, 1698541200, 0)";

#[test]
fn a_timestamp_keeps_its_instant_or_the_job_fails() {
    let server = Server::local(Flavour::Mysql84, &["--default-time-zone=-05:00"]).unwrap();
    let utc = json!({"session": ["set time_zone = '+00:00'"]});
    let pair = DatabasePair::new(&INSERTING, &server, INSERT);
    pair.create("at TIMESTAMP(1) NULL");
    pair.at_source("INSERT INTO t VALUES (FROM_UNIXTIME(1700000000))");
    pair.at_target("INSERT INTO t VALUES (NULL)");
    let job = pair.job().writer(json!({"preSql": ["TRUNCATE t"]}));
    job.run().fails().says("time_zone");
    assert_eq!(pair.at_target("SELECT at FROM t"), "NULL");
    job.reader(utc.clone()).writer(utc.clone()).run().counts(1, 0);
    pair.assert_same("UNIX_TIMESTAMP(at)");

    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.create("at TIMESTAMP(1) NULL");
    pair.at_source(
        "SET time_zone = '+00:00'; INSERT INTO t VALUES \
         ('2023-10-28 23:59:59.9'), ('2023-10-29 00:00:00'), ('2023-10-29 01:59:59.9'), ('2023-10-29 02:00:00')",
    );
    pair.at_source(&format!("{CHANGING_ZONE}; SET GLOBAL time_zone = 'Changing'"));
    let job = pair.job().writer(json!({"preSql": ["TRUNCATE t"]}));
    job.clone().tolerant().run().counts(4, 2).says("comes twice");
    let instants = pair.at_target("SELECT UNIX_TIMESTAMP(at) FROM t ORDER BY 1");
    assert_eq!(instants, "1698537599.9\n1698544800.0");
    job.reader(utc.clone()).writer(utc).run().counts(4, 0);
    pair.assert_same("UNIX_TIMESTAMP(at)");
}
