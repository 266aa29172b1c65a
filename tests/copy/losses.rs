//! What a copy says that it has lost, and how that is mended.

use datax_testdb::{Flavour, Server};

use super::copy_between;
use crate::support::{DatabasePair, INSERT, INSERTING, Outcome, User, datax, numbers};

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
        .says("2 items were lost. To mend that, set log_bin_trust_function_creators");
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
    pair.copy(&["--if-exists", "recreate", "--dry-run"]).succeeds().says("DROP TABLE `t`;");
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
fn a_rate_holds_a_copy_back_and_released_abbreviations_still_work() {
    let pair = DatabasePair::inserting();
    pair.at_source(&format!("CREATE TABLE t AS SELECT n FROM {}", numbers(3000)));
    pair.copy(&["--max-rows-per-second", "1000", "--max", "100", "--cr"])
        .succeeds()
        .says("The rate limit held it back");
    pair.copy(&["--max-bytes-per-second", "4K", "--if-exists", "truncate"])
        .succeeds()
        .says("The rate limit held it back");
    pair.assert_same("*");
    Outcome::from(
        datax()
            .args(["copy", "a", "b", "--r", "mysqlreader", "--w", "mysqlwriter"])
            .output()
            .unwrap(),
    )
    .succeeds();
}

#[test]
#[ignore = "needs MySQL 5.7"]
fn names_that_have_become_keywords_are_quoted() {
    let old = Server::local(Flavour::Mysql57, &[]).unwrap();
    let pair = DatabasePair::new(&old, &INSERTING, INSERT);
    pair.at_source("CREATE TABLE t (rank INT, groups INT, row INT, function INT); INSERT INTO t VALUES (1, 2, 3, 4);
        CREATE TRIGGER ranking BEFORE INSERT ON t FOR EACH ROW SET NEW.rank = (SELECT MAX(rank) + 1 FROM t);
        CREATE FUNCTION total(lead INT) RETURNS INT READS SQL DATA RETURN lead + (SELECT MIN(rank + groups + row + function) FROM t window)");
    pair.copy(&["--strict"]).succeeds();
    pair.at_target("INSERT INTO t VALUES (0, 9, 9, 9)");
    assert_eq!(pair.at_target("SELECT total(5), MAX(`rank`) FROM t"), "15|2");
}

#[test]
fn an_index_of_other_columns_and_a_missing_check_are_lost() {
    let pair = DatabasePair::loading();
    pair.create_unlike(
        "a INT, b INT, KEY k (a), CONSTRAINT positive CHECK (a > 0)",
        "a INT, b INT, KEY k (b)",
    );
    pair.copy(&["--strict", "--create-missing"])
        .fails()
        .says("t (index k)")
        .says("positive")
        .says("2 items were lost");
}

#[test]
fn what_a_login_cannot_see_and_may_not_exist_is_no_loss() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    let user = User::create(&pair.source, "SELECT");
    let copy = |flags| copy_between(&user.url(&pair.source), &pair.target.url(), flags);
    copy(&[]).succeeds().says("grant it TRIGGER").never_says("Lost:");
    pair.assert_same("*");
    pair.at_source("CREATE VIEW unreadable AS SELECT id FROM t");
    copy(&["--if-exists", "truncate"]).fails().says("view unreadable: left out");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_loss_fails_the_same_command_again() {
    let maria = Server::local(Flavour::MariaDb, &[]).unwrap();
    let pair = DatabasePair::new(&INSERTING, &maria, INSERT);
    pair.at_source("CREATE TABLE t (n INT, KEY doubled ((n * 2))); INSERT INTO t VALUES (1)");
    for _ in 0..2 {
        pair.copy(&["--if-exists", "truncate"]).fails().says("t (index doubled)");
        pair.assert_same("*");
    }
}

#[test]
#[ignore = "needs MySQL 5.7 and MariaDB"]
fn a_login_that_reads_mysql_proc_misses_no_routine() {
    for flavour in [Flavour::Mysql57, Flavour::MariaDb] {
        let server = Server::local(flavour, &[]).unwrap();
        let pair = DatabasePair::new(&server, &INSERTING, INSERT);
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY); CREATE PROCEDURE p() SELECT 7");
        let user = User::create(&pair.source, "SELECT");
        let copy = || copy_between(&user.url(&pair.source), &pair.target.url(), &[]);
        copy().succeeds().says("routines: any that");
        pair.at_source(&format!("GRANT SELECT ON mysql.proc TO {}", user.name));
        copy().succeeds().never_says("routines: any that");
        assert_eq!(pair.at_target("CALL p()"), "7");
    }
}
