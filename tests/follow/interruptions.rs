//! A follower goes on from any point, or stops with the cause and the way on.

use datax_testdb::{Direction, Fault, Flavour, Proxy};

use super::{Follower, SOURCE, TABLE, logging_server};
use crate::support::{DatabasePair, User, eventually, numbers};

#[test]
fn lag_grows_while_the_follower_is_stopped_and_a_second_one_is_refused() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    pair.run("status", &[]).fails().says("is not followed");
    let directory = tempfile::tempdir().unwrap();
    let [metrics, report] = ["metrics", "report.json"]
        .map(|name| directory.path().join(name).to_str().unwrap().to_owned());
    let follower = pair.follower(&["--metrics-file", &metrics, "--report", &report]);
    pair.catch_up(&[]).fails().says("another copy --follow");
    pair.copy(&["--if-exists", "truncate"]).fails().says("kept up to date by copy --follow");
    follower.signal("STOP");
    pair.at_source("DELETE FROM t WHERE id = 1");
    eventually("the lag has grown", || pair.status()["lagSeconds"].as_f64() > Some(1.0));
    follower.signal("CONT");
    pair.await_no_lag();
    pair.run("status", &[]).succeeds().says("Phase: following").says("Lag: 0 s");
    follower.signal("TERM");
    follower.ends().exits(143).says("1 changes of rows applied");
    assert!(std::fs::read_to_string(metrics).unwrap().contains("datax_follow_lag_seconds{"));
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    assert_eq!(report["follow"]["rows"], 1);
    pair.assert_same("*");
}

#[test]
fn a_kill_in_the_copy_and_a_lost_commit_double_no_row() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!(
            "CREATE TABLE t (id INT, v TEXT); INSERT INTO t SELECT n, RPAD(n, 190, '.') FROM {}",
            numbers(20_000)
        ),
    );
    let proxy = Proxy::start(&pair.target.address, Default::default()).unwrap();
    let start = || {
        Follower::start(
            &pair.source.url(),
            &pair.target.url_at(&proxy.address),
            &["--channels", "1"],
        )
    };
    proxy.inject(Fault::Silence, Direction::ToServer, 2_500_000);
    let first = start();
    eventually("the copy hangs", || proxy.has_injected());
    drop(first);
    assert_eq!(pair.status()["phase"], "copying");
    pair.at_source("DELETE FROM t WHERE id % 1000 = 0; INSERT INTO t VALUES (-1, '')");
    let _second = start();
    pair.await_no_lag();
    for fault in [Fault::LoseCommitReply, Fault::LoseCommit] {
        proxy.inject(fault, Direction::ToServer, 0);
        pair.at_source("INSERT INTO t VALUES (-2, '')");
        eventually("the commit is cut", || proxy.has_injected());
        pair.await_no_lag();
    }
    pair.assert_same("*");
}

#[test]
fn a_frozen_follower_is_replaced_and_then_writes_nothing() {
    let pair = DatabasePair::to_follow(&SOURCE, "CREATE TABLE t (n INT)");
    let frozen = pair.follower(&[]);
    frozen.signal("STOP");
    pair.at_source("INSERT INTO t VALUES (1)");
    let _second = pair.follower(&[]);
    frozen.signal("CONT");
    frozen.ends().fails().says("another copy --follow");
    pair.assert_same("*");
}

#[test]
fn a_purged_or_reset_log_stops_it_and_restart_repairs_in_place() {
    let server = logging_server(Flavour::Mysql84, &[]);
    let pair = DatabasePair::to_follow(&server, TABLE);
    pair.catch_up(&[]).succeeds();
    let filler = format!(
        "CREATE TABLE filler (id INT PRIMARY KEY); INSERT INTO filler SELECT n FROM {}; DROP TABLE filler",
        numbers(5000)
    );
    for loss in [
        "FLUSH BINARY LOGS; DO SLEEP(1); PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY"
            .to_owned(),
        format!("RESET BINARY LOGS AND GTIDS; FLUSH BINARY LOGS; {filler}"),
    ] {
        pair.at_source(&format!("UPDATE t SET v = v + 1 WHERE id = 1; DO SLEEP(2); {loss}"));
        pair.catch_up(&[]).fails().says("cannot be followed").says("--restart");
        pair.run("cutover", &[]).fails();
        pair.catch_up(&["--restart"])
            .succeeds()
            .says("0 rows inserted, 1 updated, 0 deleted")
            .never_says("Moved");
        pair.assert_same("*");
    }
}

#[test]
fn every_missing_privilege_is_named_and_its_statement_is_enough() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    let reader = User::create(&pair.source, "SELECT");
    let follow = || {
        Follower::start(&reader.url(&pair.source), &pair.target.url(), &["--until-caught-up"])
            .ends()
    };
    let outcome = follow()
        .fails()
        .says("REPLICATION CLIENT")
        .says("REPLICATION SLAVE")
        .never_says("LOCK TABLES")
        .never_says(User::PASSWORD);
    assert_eq!(pair.at_target("SHOW TABLES"), "");
    outcome
        .text
        .lines()
        .filter_map(|line| line.strip_prefix("In the source: "))
        .for_each(|grant| drop(pair.at_source(grant)));
    follow().succeeds();
    pair.assert_same("*");
}

#[test]
fn a_selection_is_kept_and_a_cascading_child_needs_its_parent() {
    let child = "CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)";
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {child}"));
    pair.catch_up(&["--tables", "child"]).fails().says("cascading foreign key to t");
    pair.catch_up(&["--tables", "t*"]).succeeds();
    pair.at_source("CREATE TABLE two (n INT); CREATE TABLE other (n INT)");
    pair.catch_up(&[]).fails().says("give the same");
    pair.catch_up(&["--tables", "t*"]).succeeds();
    assert_eq!(pair.at_target("SHOW TABLES"), "_datax_rs_follow\n_datax_rs_ledger\nt\ntwo");
}

#[test]
fn a_row_that_is_missing_in_the_target_is_reported_and_repaired() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    pair.catch_up(&[]).succeeds();
    pair.at_target("DELETE FROM t");
    pair.at_source("UPDATE t SET v = 1 WHERE id = 1");
    pair.catch_up(&[]).succeeds().says("missing in the target");
    pair.assert_same("*");
}

#[test]
fn a_record_of_format_1_is_read_whole() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    pair.at_target(include_str!("../fixtures/follow-format-1.sql").trim_end());
    let status = pair.status();
    assert_eq!(
        (&status["phase"], &status["position"]["offset"], &status["staleTables"][0]),
        (&"cut over".into(), &900.into(), &"child".into())
    );
    pair.at_target(include_str!("../fixtures/follow-format-1-reversed.sql").trim_end());
    assert_eq!(pair.status()["verifiedAt"]["offset"], 600);
    pair.at_target("UPDATE _datax_rs_follow SET format = 2");
    pair.catch_up(&[]).fails().says("format 2");
}

#[test]
fn what_only_the_target_has_is_never_dropped() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    pair.at_target("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v BIGINT); CREATE VIEW report AS SELECT 'own' x");
    pair.catch_up(&[]).fails().says("t (column v)");
    pair.at_target("DROP TABLE t");
    pair.catch_up(&[]).succeeds();
    pair.at_source("CREATE VIEW report AS SELECT 'source' x");
    pair.catch_up(&[]).succeeds().says("left as the target has it");
    pair.at_target("ALTER TABLE t ADD note CHAR(4) DEFAULT 'mine'");
    pair.at_source("CREATE INDEX by_v ON t (v)");
    pair.catch_up(&[]).fails().says("only the target has its column note");
    assert_eq!(pair.at_target("SELECT x, note FROM report, t WHERE id = 1"), "own|mine");
}

#[test]
fn a_long_transaction_does_not_put_a_repair_off() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    pair.catch_up(&[]).succeeds();
    let mut open = pair.source.connect().unwrap();
    open.run("ALTER TABLE t ADD w INT DEFAULT 5; BEGIN; INSERT INTO t (v) VALUES (9)").unwrap();
    pair.catch_up(&[]).succeeds();
    assert_eq!(pair.at_target("SELECT COUNT(*), SUM(w) FROM t"), "2|10");
    open.run("COMMIT").unwrap();
    pair.catch_up(&[]).succeeds().never_says("Repaired");
    pair.assert_same("*");
}

#[test]
#[ignore = "needs MySQL 5.7"]
fn a_row_that_no_repair_makes_equal_stops_the_follower() {
    let target = datax_testdb::Server::local(Flavour::Mysql57, &[]).unwrap();
    let pair = DatabasePair::new(&SOURCE, &target, "");
    // MySQL 5.7 has no way to hold this number in a document.
    pair.at_source(
        "CREATE TABLE t (id INT PRIMARY KEY, d JSON); INSERT INTO t VALUES (1, '[-0.0]')",
    );
    pair.catch_up(&[]).fails().says("no repair makes these rows equal").says("id = '1' in d");
    pair.at_source("UPDATE t SET d = '[1]'");
    pair.catch_up(&[]).succeeds();
    pair.assert_same("*");
}

#[test]
fn a_follower_that_is_killed_among_its_first_tables_knows_them_after_ddl() {
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; CREATE TABLE u (id INT)"));
    let proxy = Proxy::start(&pair.target.address, std::time::Duration::ZERO).unwrap();
    proxy.hold("CREATE TABLE `u`");
    let follower = Follower::start(&pair.source.url(), &pair.target.url_at(&proxy.address), &[]);
    eventually("the first table is made", || {
        proxy.is_holding() && pair.at_target("SHOW TABLES LIKE 't'") == "t"
    });
    drop((follower, proxy));
    pair.at_source("ALTER TABLE t ADD w INT DEFAULT 7");
    pair.catch_up(&[]).succeeds();
    pair.assert_same("*");
}
