//! What a copy says that it has lost, and how that is mended.

use datax_testdb::{Flavour, Server};

use super::copy_between;
use crate::support::{DatabasePair, INSERT, INSERTING, User, numbers};

const SCHEMA: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, v INT, KEY by_v (v)); INSERT INTO t VALUES (1, 1), (2, 2);
    CREATE TRIGGER doubling BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v * 2;
    CREATE FUNCTION unit() RETURNS INT DETERMINISTIC RETURN 1;
    CREATE VIEW ids AS SELECT id FROM t;
    CREATE EVENT idle ON SCHEDULE EVERY 1 DAY DO DO 0";
const TRIGGERS: &str =
    "SELECT COUNT(*) FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()";

#[test]
fn losses_are_foreseen_counted_and_mended() {
    let server = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&INSERTING, &server, INSERT);
    pair.at_source(SCHEMA);
    let user = User::create(&pair.target, "ALL");
    let copy = |flags: &[&str]| copy_between(&pair.source.url(), &user.url(&pair.target), flags);
    copy(&["--dry-run", "--no-strict"])
        .succeeds()
        .says("2 items would be lost")
        .says("cannot know");
    copy(&["--dry-run"]).fails().says("--no-strict");
    copy(&["--dry-run", "--no-strict", "--strict"]).fails();
    let report = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    copy(&["--report", report.path().to_str().unwrap()])
        .fails()
        .says("2 items were lost")
        .says("set log_bin_trust_function_creators = 1");
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(report.path()).unwrap()).unwrap();
    assert!(
        report["losses"] == 2 && report["lost"].to_string().contains("trigger doubling"),
        "{report}"
    );
    assert!(
        report["adapted"].to_string().contains("event idle")
            && !report["lost"].to_string().contains("event idle")
    );
    copy(&["--if-exists", "truncate", "--no-strict"]).succeeds().says("Lost:");
    pair.assert_same("*");
    copy(&["--if-exists", "truncate"]).fails().says("trigger doubling: missing in the target");

    pair.at_target("SET GLOBAL log_bin_trust_function_creators = 1");
    pair.at_source("ALTER TABLE t ADD KEY newer (v, id); INSERT INTO t VALUES (3, 3)");
    copy(&["--schema-only"]).fails().says("t (index newer)").says("2 items were lost");
    copy(&["--schema-only", "--create-missing", "--strict"]).succeeds().never_says("Lost:");
    assert_eq!(pair.at_target(TRIGGERS), "1");
    assert_eq!(pair.at_target("SELECT COUNT(*), unit() FROM t FORCE INDEX (newer)"), "2|1");

    pair.at_source("CREATE TABLE keyless (n INT UNIQUE NOT NULL)");
    pair.at_target("SET GLOBAL sql_require_primary_key = ON");
    copy(&["--dry-run", "--tables", "keyless"]).fails().says("turn sql_require_primary_key off");
    assert!(pair.target.run("CREATE TABLE keyless (n INT UNIQUE NOT NULL)").is_err());
    pair.at_target("SET GLOBAL sql_require_primary_key = OFF, GLOBAL read_only = ON");
    copy(&["--dry-run", "--tables", "keyless"]).fails().says("is read-only");
    pair.at_target(&format!(
        "SET GLOBAL read_only = OFF; REVOKE CREATE ON {}.* FROM {}",
        pair.target.name, user.name
    ));
    copy(&["--dry-run", "--tables", "keyless"]).fails().says("CREATE command denied");
}

#[test]
fn recreate_replaces_definitions_and_schema_only_copies_no_row() {
    let pair = DatabasePair::inserting();
    pair.at_source(SCHEMA);
    pair.copy(&["--schema-only"])
        .succeeds()
        .says("Created 1 table, 1 function, 1 view, 1 trigger, 1 event.");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t FORCE INDEX (by_v)"), "0");
    pair.at_target("INSERT INTO t VALUES (9, 9); CREATE TABLE own (n INT)");
    pair.at_source("ALTER TABLE t ADD w INT DEFAULT 5; ALTER VIEW ids AS SELECT id, w FROM t");
    pair.copy(&["--if-exists", "recreate", "--dry-run"])
        .succeeds()
        .says("DROP TABLE IF EXISTS `t`;");
    pair.copy(&["--if-exists", "recreate", "--verify", "--strict"]).succeeds();
    pair.assert_same("*");
    assert_eq!(pair.at_target("SELECT SUM(w) FROM ids"), "10");
    assert_eq!(
        (pair.at_target(TRIGGERS), pair.copied_names()),
        ("1".to_owned(), "ids own t".to_owned())
    );

    let user = User::create(&pair.source, "INSERT");
    copy_between(
        &user.url(&pair.source),
        &pair.target.url(),
        &["--if-exists", "recreate", "--tables", "t"],
    )
    .fails();
    pair.assert_same("*");
}

#[test]
fn a_rate_holds_a_copy_back() {
    let pair = DatabasePair::inserting();
    pair.at_source(&format!("CREATE TABLE t AS SELECT n FROM {}", numbers(3000)));
    pair.copy(&["--max-rows-per-second", "1000"]).succeeds().says("The rate limit held it back");
    pair.copy(&["--max-bytes-per-second", "4K", "--if-exists", "truncate"])
        .succeeds()
        .says("The rate limit held it back");
    pair.assert_same("*");
}

#[test]
fn a_copy_prints_none_of_dataxs_lines_unless_it_is_debugged() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE t AS SELECT 1 n");
    let log = pair.copy(&[]).succeeds().says("Copied 1 rows").says("Moved 1 row").text;
    assert!(log.is_ascii() && !log.contains("taskGroup") && !log.contains("Percentage"), "{log}");
    pair.copy(&["--if-exists", "truncate", "--loglevel", "debug"]).succeeds().says("taskGroup[0]");
}
