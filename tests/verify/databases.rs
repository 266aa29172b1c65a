//! `verify SRC_URL DST_URL` compares tables, rows and definitions.

use datax_testdb::{Flavour, Server};
use serde_json::Value;

use super::verify_between;
use crate::support::{DatabasePair, User, datax, numbers};

const SCHEMA: &str = "\
    CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(20) NOT NULL DEFAULT 'x', at DATETIME, KEY by_v (v)); \
    CREATE TABLE child (id INT PRIMARY KEY, t INT, twice INT AS (id * 2) STORED, CONSTRAINT to_t FOREIGN KEY (t) REFERENCES t (id)); \
    INSERT INTO t (v) VALUES ('a'), ('b'); INSERT INTO child (id, t) VALUES (1, 1); \
    CREATE VIEW seen AS SELECT id FROM t WHERE id > 1; \
    CREATE FUNCTION f(n INT) RETURNS INT DETERMINISTIC RETURN n + 1; \
    CREATE TRIGGER one BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 'one'; \
    CREATE TRIGGER two BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 'two'; \
    CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1";

#[test]
fn a_copy_is_equal_and_what_is_expected_to_differ_is_a_note() {
    let pair = DatabasePair::copy_of(SCHEMA);
    pair.at_target("ALTER TABLE t AUTO_INCREMENT = 99; CREATE TABLE _datax_rs_other (n INT)");
    let outcome =
        pair.verify(&[]).succeeds().says("Verified").says("t (2 rows)").says("child (1 rows)");
    outcome.says("t: has another AUTO_INCREMENT counter").says("event nightly: is disabled");
    pair.at_target("CREATE TABLE own (n INT); DROP VIEW seen");
    pair.verify(&["--exclude", "own,seen"]).succeeds().says("Not compared:\n  view seen");
}

#[test]
fn each_kind_of_definition_is_compared_and_its_ddl_mends_it() {
    let pair = DatabasePair::copy_of(SCHEMA);
    for (change, complaint) in [
        ("ALTER TABLE t MODIFY v VARCHAR(21) NOT NULL DEFAULT 'x'", "t (column v): the target has"),
        ("ALTER TABLE t ALTER v SET DEFAULT 'X'", "t (column v): the target has"),
        (
            "ALTER TABLE t MODIFY v VARCHAR(20) COLLATE utf8mb4_bin NOT NULL DEFAULT 'x'",
            "t (column v)",
        ),
        ("ALTER TABLE t DROP at", "t (column at): missing in the target"),
        ("ALTER TABLE t ADD own INT", "t (column own): only in the target"),
        ("ALTER TABLE t DROP KEY by_v", "t (index by_v): missing"),
        (
            "ALTER TABLE t DROP KEY by_v, ADD UNIQUE by_v (v)",
            "t (index by_v): the target has UNIQUE",
        ),
        ("ALTER TABLE t COMMENT 'other'", "t (comment)"),
        ("ALTER TABLE child DROP FOREIGN KEY to_t", "child (foreign key to_t): missing"),
        ("ALTER TABLE child MODIFY twice INT AS (id * 3) STORED", "changed: id = '1' in twice"),
        (
            "CREATE OR REPLACE VIEW seen AS SELECT id FROM t WHERE id >= 1",
            "view seen: has another definition",
        ),
        (
            "DROP FUNCTION f; CREATE FUNCTION f(n INT) RETURNS INT DETERMINISTIC RETURN n + 2",
            "function f: has another",
        ),
        ("CREATE PROCEDURE own() DO 1", "procedure own: only in the target"),
        ("DROP TRIGGER two", "trigger two: missing"),
    ] {
        pair.at_target(change);
        let outcome = pair.verify(&[]).fails().says(complaint).never_says("Verified");
        let lines = outcome.stdout.lines().skip_while(|line| {
            !line.contains(": ") || line.starts_with("child d") || line.starts_with(' ')
        });
        pair.at_target(
            &lines.skip(1).take_while(|line| line.starts_with(' ')).collect::<Vec<_>>().join("\n"),
        );
        pair.verify(&[]).succeeds();
    }
    pair.at_target(
        "DROP TRIGGER one; CREATE TRIGGER one BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 'one'",
    );
    pair.at_target("DROP TABLE child; CREATE TABLE own (n INT)");
    let outcome = pair.verify(&["--repair"]).fails().says("t (triggers): fire in another order");
    outcome.says("table child: missing in the target").says("table own: only in the target");
    assert_eq!(pair.at_target("SHOW TABLES"), "own\nseen\nt");
}

#[test]
fn triggers_that_an_incremental_copy_withholds_are_a_note() {
    let pair = DatabasePair::inserting();
    pair.at_source(SCHEMA);
    pair.copy(&["--incremental", "at"]).succeeds();
    pair.verify(&[]).succeeds().says("as --incremental creates no triggers");
}

#[test]
fn a_login_that_can_only_read_is_enough_and_what_it_cannot_see_is_listed() {
    let pair = DatabasePair::copy_of(SCHEMA);
    let reader = User::create(&pair.target, "SELECT");
    let outcome = verify_between(&pair.source.url(), &reader.url(&pair.target), &[]).succeeds();
    outcome.says("triggers: any that the target's login cannot see").never_says(User::PASSWORD);
}

#[test]
fn rows_outside_the_targets_keys_and_many_differences_are_all_counted() {
    let fill = format!("INSERT INTO t SELECT n * 7, RPAD(n, 300, '.') FROM {}", numbers(60_000));
    let pair = DatabasePair::copy_of(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(400)); {fill}"
    ));
    pair.at_source("INSERT INTO t VALUES (-5, ''), (9999999, '')");
    pair.verify(&["--snapshot", "--channels", "4"])
        .fails()
        .says("2 rows missing, 0 extra, 0 changed");
    pair.at_target("UPDATE t SET v = CONCAT(v, '!')");
    pair.verify(&["--channels", "1"]).fails().says("2 rows missing, 0 extra, 60000 changed");
    pair.verify(&["--repair"]).succeeds().says("2 rows inserted, 60000 updated, 0 deleted");
    pair.assert_same("*");
}

#[test]
fn the_report_and_the_json_log_hold_the_verdict() {
    let pair = DatabasePair::copy_of(SCHEMA);
    pair.at_target("UPDATE t SET v = '<b>' WHERE id = 1");
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.json");
    let outcome = pair
        .verify(&["--report", path.to_str().unwrap(), "--log-format", "json"])
        .fails()
        .says("1 changed");
    outcome.text.lines().for_each(|line| {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string())
    });
    let report: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(
        (&report["status"], &report["verification"]["passed"]),
        (&"failed".into(), &false.into())
    );
    let tables = report["comparisons"][0]["tables"].as_array().unwrap();
    assert_eq!(tables.iter().find(|table| table["name"] == "t").unwrap()["changed"], 1);
}

#[test]
fn a_missing_target_or_url_is_named_without_the_password() {
    let pair = DatabasePair::copy_of("CREATE TABLE t (n INT)");
    verify_between(&pair.source.url(), &pair.target.url().replace(&pair.target.name, "gone"), &[])
        .fails()
        .says("does not exist");
    let alone = datax().args(["verify", "mysql://u:hunter2@127.0.0.1/d"]).output().unwrap();
    crate::support::Outcome::from(alone).exits(2).says("give two URLs").never_says("hunter2");
}

#[test]
fn views_differ_even_if_todays_rows_make_them_alike() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); CREATE VIEW v AS SELECT a x FROM t WHERE id = 1",
    );
    pair.at_target("CREATE OR REPLACE VIEW v AS SELECT b x FROM t WHERE id = 1");
    pair.verify(&[]).fails().says("view v: has another definition");
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn a_fresh_copy_between_versions_raises_no_alarm() {
    let servers = [Flavour::Mysql57, Flavour::Mysql84, Flavour::MariaDb]
        .map(|flavour| Server::local(flavour, &["--log-bin-trust-function-creators=1"]).unwrap());
    for (from, to) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
        let (source, target) = (servers[from].database().unwrap(), servers[to].database().unwrap());
        let schema = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, doc JSON) PARTITION BY HASH (id MOD 3) PARTITIONS 2; \
            INSERT INTO t VALUES (1, 1, 1, '{\"price\": 10.0, \"s\": \"1.0,\"}'); CREATE FUNCTION f() RETURNS JSON DETERMINISTIC RETURN '1'; \
            CREATE VIEW plain AS SELECT id FROM t WHERE a; CREATE VIEW negated AS SELECT NOT b x FROM t WHERE NOT a; \
            CREATE VIEW logic AS SELECT id FROM t WHERE a > 1 AND TRUE AND (a XOR b) AND b IS TRUE; \
            CREATE VIEW sums AS SELECT LOWER(a) l, COUNT(*) n, SUM((a + b) * 2) s FROM t GROUP BY 1";
        source.run(schema).unwrap();
        // MariaDB's JSON is text with a check, which MySQL 5.7 does not enforce.
        let flags: &[&str] = if (from, to) == (2, 0) { &["--no-strict"] } else { &[] };
        crate::copy::copy(&source, &target, flags).succeeds();
        println!("from server {from} to server {to}");
        super::verify(&source, &target, &[]).succeeds();
    }
}

#[test]
fn an_unreadable_table_hides_no_other_result() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE TABLE here LIKE t;
        CREATE TABLE there LIKE t; CREATE TABLE hidden (id INT, secret INT)",
    );
    pair.at_source("ALTER TABLE here DISCARD TABLESPACE");
    pair.at_target("DELETE FROM t WHERE id = 1; ALTER TABLE there DISCARD TABLESPACE");
    let user = User::create(&pair.source, "USAGE");
    for grant in ["SELECT ON t", "SELECT ON here", "SELECT ON there", "SELECT (id) ON hidden"] {
        pair.at_source(&format!("GRANT {grant} TO {}", user.name));
    }
    let verify = |flags| {
        let outcome = verify_between(&user.url(&pair.source), &pair.target.url(), flags).fails();
        ["here", "there", "hidden"]
            .iter()
            .fold(outcome, |outcome, name| outcome.says(&format!("{name} could not be compared")))
            .never_says("Verified")
    };
    verify(&[]).says("1 rows missing");
    verify(&["--repair"]).says("Repaired t: 1 rows inserted");
    pair.assert_same("*");
    verify(&[]).says("Equal rows in: t (2 rows).");
}
