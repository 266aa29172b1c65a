//! `verify` and `cutover` of a followed pair.

use std::sync::atomic::{AtomicBool, Ordering};

use datax_testdb::Flavour;

use super::{SOURCE, TABLE, logging_server};
use crate::support::{DatabasePair, Outcome};

const TRIGGER: &str = "CREATE TRIGGER more BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v + 100";
const TRIGGERS: &str =
    "SELECT COUNT(*) FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()";

/// Runs a command while one row is updated as fast as possible.
fn under_writes(pair: &DatabasePair, command: &str, flags: &[&str]) -> Outcome {
    let (is_done, mut client) = (AtomicBool::new(false), pair.source.connect().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                client.run("UPDATE t SET v = v + 1 WHERE id = 1").unwrap();
            }
        });
        let outcome = pair.run(command, flags);
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}

#[test]
fn verify_is_exact_under_writes_and_a_cutover_waits_for_their_end() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!(
            "{TABLE}; {TRIGGER}; CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1"
        ),
    );
    let follower = pair.follower(&[]);
    under_writes(&pair, "verify", &[])
        .succeeds()
        .says("trigger more: not in the target until the cutover");
    pair.at_target("UPDATE t SET v = 7 WHERE id = 2");
    under_writes(&pair, "verify", &[]).fails().says("0 rows missing, 0 extra, 1 changed");
    pair.run("cutover", &[]).fails().says("changed: id = '2'");
    under_writes(&pair, "verify", &["--repair"]).succeeds().says("Repaired t:");
    under_writes(&pair, "cutover", &["--timeout", "2s"]).fails().says("still being written");
    assert_eq!(pair.at_target(TRIGGERS), "0");

    pair.at_source("INSERT INTO t VALUES (3, 0), (50, 0); DELETE FROM t WHERE id = 50");
    pair.await_no_lag();
    let receipt = pair
        .run("cutover", &[])
        .succeeds()
        .says("no followed table changed")
        .says("Triggers created: more");
    receipt.says("ALTER EVENT `nightly` ENABLE");
    follower.ends().succeeds();
    pair.assert_same("*");
    pair.at_target("INSERT INTO t (v) VALUES (0)");
    assert_eq!(pair.at_target("SELECT * FROM t WHERE id > 3"), "51|100");

    pair.run("cutover", &[]).succeeds().says("already");
    pair.catch_up(&[]).fails().says("has been cut over");
    pair.verify(&["--repair"]).fails().says("has been cut over");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "4");
    pair.catch_up(&["--restart"]).succeeds().says("newer writes are now undone");
    pair.assert_same("*");
    assert_eq!(pair.at_target(TRIGGERS), "0");
}

#[test]
fn after_a_verify_only_the_changed_rows_are_compared() {
    let server = logging_server(Flavour::Mysql84, &[]);
    let pair = DatabasePair::to_follow(&server, TABLE);
    pair.catch_up(&["--verify"]).succeeds().says("Verified");
    pair.at_source("INSERT INTO t VALUES (3, 0)");
    pair.catch_up(&[]).succeeds();
    pair.at_target("UPDATE t SET v = 1 WHERE id = 3");
    pair.run("cutover", &[]).fails().says("changed: id = '3'");
    pair.verify(&["--repair"]).succeeds();
    pair.at_source("UPDATE t SET v = 2 WHERE id = 1; SET GLOBAL read_only = ON");
    pair.run("cutover", &[])
        .succeeds()
        .says("no followed table changed")
        .says("the 1 rows that may have changed");
}

#[test]
fn a_prepared_xa_transaction_holds_the_cutover_up_and_outlives_its_follower() {
    let server = logging_server(Flavour::Mysql84, &[]);
    let pair = DatabasePair::to_follow(&server, TABLE);
    pair.catch_up(&[]).succeeds();
    pair.at_source("XA START 'x'; DELETE FROM t WHERE id = 1; XA END 'x'; XA PREPARE 'x'");
    pair.run("cutover", &["--timeout", "1s"]).fails().says("XA transaction");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "2");
    pair.at_source("XA COMMIT 'x'");
    pair.run("cutover", &[]).succeeds().says("everything was verified");
    pair.assert_same("*");
}

#[test]
fn the_position_of_one_instant_is_in_the_summary_and_the_report() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    let report = tempfile::NamedTempFile::new().unwrap();
    let outcome =
        pair.copy(&["--snapshot", "--report", report.path().to_str().unwrap()]).succeeds();
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(report.path()).unwrap()).unwrap();
    let at = &report["snapshots"][0];
    outcome.says(&format!(
        "is at binary log {} at position {}.",
        at["file"].as_str().unwrap(),
        at["position"]
    ));
}

#[test]
fn a_statement_that_hides_what_it_changes_is_not_passed_over() {
    let server = logging_server(Flavour::Mysql84, &[]);
    let (pair, other) = (DatabasePair::to_follow(&server, TABLE), server.database().unwrap());
    let trigger = format!(
        "CREATE TRIGGER far AFTER INSERT ON o FOR EACH ROW INSERT INTO {}.t VALUES (7, 7)",
        pair.source.name
    );
    other.run(&format!("CREATE TABLE o (n INT); {trigger}")).unwrap();
    pair.catch_up(&[]).succeeds();
    pair.at_source("TRUNCATE /*M! x */ t");
    pair.catch_up(&["--verify"]).succeeds();
    other
        .run(&format!(
            "USE mysql; SET binlog_format = STATEMENT; INSERT INTO {}.o VALUES (1)",
            other.name
        ))
        .unwrap();
    pair.run("cutover", &[]).fails().says("missing: id = '7'");
}

#[test]
fn changed_rows_are_found_again_by_keys_of_any_type() {
    let members = Vec::from_iter((0..64).map(|member| format!("'m{member}'"))).join(",");
    for (kind, keys) in [
        ("TIME(3)".to_owned(), ["'08:00:00'", "'-09:00:00.5'", "'10:00:00'", "'11:00:00.25'"]),
        (
            "DATETIME(3)".to_owned(),
            ["'2024-01-01'", "'2024-01-01 0:0:0.5'", "'2025-01-01'", "'2026-01-01'"],
        ),
        (format!("SET({members})"), ["'m63'", "'m0,m63'", "'m1,m63'", "'m0,m62'"]),
    ] {
        let rows =
            Vec::from_iter(keys.iter().zip(0..).map(|(key, v)| format!("({key}, {v})"))).join(",");
        let setup =
            format!("CREATE TABLE t (k {kind} PRIMARY KEY, v INT); INSERT INTO t VALUES {rows}");
        let pair = DatabasePair::to_follow(&SOURCE, &setup);
        pair.catch_up(&[]).succeeds();
        pair.at_source("DELETE FROM t WHERE v > 1");
        pair.catch_up(&["--verify"]).succeeds().never_says("repaired");
        pair.at_source("UPDATE t SET v = v + 10");
        pair.catch_up(&[]).succeeds().never_says("repaired");
        pair.at_target("UPDATE t SET v = 99");
        pair.run("cutover", &[]).fails().says("2 changed");
    }
}
