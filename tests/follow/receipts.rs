//! A receipt means that the two sides are equal, and that the writes had stopped.

use datax_testdb::{Flavour, Server};

use super::{Follower, SOURCE, TABLE, logging_server};
use crate::support::{DatabasePair, Outcome, User, datax};

const OTHER: &str = "CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO other VALUES (1)";

fn verified(source: &Server, target: &Server) -> DatabasePair {
    let pair = DatabasePair::new(source, target, "");
    pair.at_source(&format!("{TABLE}; {OTHER}"));
    pair.catch_up(&[]).succeeds();
    // A table that was written in the second of the verify is compared anyway.
    std::thread::sleep(std::time::Duration::from_secs(1));
    pair.catch_up(&["--verify"]).succeeds();
    pair
}

#[test]
fn a_write_that_bypassed_the_follower_is_found() {
    let [source, target] = [(); 2].map(|()| logging_server(Flavour::Mysql84, &[]));
    for (in_source, in_target) in [
        ("UPDATE t SET v = 1 WHERE id = 1", "UPDATE t SET v = 9 WHERE id = 2"),
        (
            "UPDATE t SET v = 1 WHERE id = 1",
            "SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 2",
        ),
        ("UPDATE t SET v = 1 WHERE id = 1", "TRUNCATE other"),
        ("DO 0", "SET sql_log_bin = 0; TRUNCATE other"),
        (
            "SET sql_log_bin = 0; DELETE FROM t WHERE id = 1; SET sql_log_bin = 1; OPTIMIZE TABLE t",
            "DO 0",
        ),
        ("SET sql_log_bin = 0; DELETE FROM other", "DO 0"),
    ] {
        let pair = verified(&source, &target);
        pair.at_source(in_source);
        pair.at_target(in_target);
        pair.run("cutover", &[]).fails().says("the target differs");
    }
}

#[test]
fn a_trigger_in_the_target_stops_the_follower_and_its_effects_are_repaired() {
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {OTHER}"));
    let follower = pair.follower(&[]);
    pair.at_target(
        "CREATE TRIGGER own AFTER INSERT ON t FOR EACH ROW INSERT INTO other VALUES (NEW.id)",
    );
    pair.at_source("INSERT INTO t VALUES (3, 0)");
    follower.ends().fails().says("t has triggers in the target");
    pair.run("cutover", &[]).fails().says("has triggers in the target");
    pair.at_target("DROP TRIGGER own");
    pair.run("cutover", &[]).succeeds();
    assert_eq!(pair.at_target("SELECT id FROM other"), "1");
}

#[test]
fn a_verify_is_relied_on_only_while_both_logs_are_whole() {
    let source = logging_server(Flavour::Mysql84, &[]);
    let unlogged = Server::local(Flavour::Mysql84, &["--skip-log-bin"]).unwrap();
    let outcome = verified(&source, &unlogged).run("cutover", &[]).succeeds();
    outcome
        .says("the target has no binary log")
        .says("everything was verified")
        .says("cannot be followed from here");
    let outcome = verified(&source, &unlogged).run("cutover", &["--trust-target"]).succeeds();
    outcome.says("verify found all tables equal").says("a direct write to the target");

    let filtered = logging_server(Flavour::Mysql84, &["--binlog-ignore-db=mysql"]);
    let pair = verified(&filtered, &source);
    pair.at_source(&format!("USE mysql; TRUNCATE {}.t", pair.source.name));
    pair.run("cutover", &[]).fails().says("filters its binary log").says("the target differs");
}

#[test]
fn an_open_transaction_holds_the_cutover_up_and_a_later_write_is_reported() {
    let server = logging_server(Flavour::Mysql84, &[]);
    let pair = DatabasePair::to_follow(&server, &format!("{TABLE}; CREATE TABLE skipped (n INT)"));
    let reader = User::create(&pair.source, "SELECT, TRIGGER, LOCK TABLES");
    pair.at_source(&format!(
        "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}",
        reader.name
    ));
    let run = |command: &str, flags: &[&str]| -> Outcome {
        datax()
            .args([command, &reader.url(&pair.source), &pair.target.url()])
            .args(flags)
            .output()
            .unwrap()
            .into()
    };
    pair.catch_up(&["--exclude", "skipped"]).succeeds();
    let [mut writer, mut bystander] = [(); 2].map(|()| pair.source.connect().unwrap());
    bystander.run("BEGIN; SELECT * FROM t; INSERT INTO skipped VALUES (1)").unwrap();
    writer.run("BEGIN; UPDATE t SET v = 1").unwrap();
    run("cutover", &["--timeout", "1s"]).fails().says("is still open in the source");
    writer.run("COMMIT").unwrap();
    run("cutover", &[]).succeeds().says("no open transaction had written one");
    bystander.run("COMMIT").unwrap();
    run("status", &["--max-lag", "1s"]).succeeds().says("has logged no change");
    writer.run("UPDATE t SET v = 2").unwrap();
    run("status", &[]).fails().says("the old source has changed");
    run("cutover", &[]).fails().says("the old source has changed");
    assert_eq!(pair.status()["sourceChanged"], true);
}

#[test]
fn accounts_are_created_or_named_at_the_cutover() {
    let [source, target] = [(); 2].map(|()| logging_server(Flavour::Mysql84, &[]));
    let pair = DatabasePair::new(&source, &target, "");
    let grant = |user: &str| {
        format!(
            "CREATE USER {user} IDENTIFIED BY 'x'; GRANT SELECT, DELETE ON {}.* TO {user}",
            pair.source.name
        )
    };
    pair.at_source(&format!(
        "{TABLE}; {}",
        ["steady", "leaver", "changer", "demoted"].map(grant).join("; ")
    ));
    pair.catch_up(&["--users"]).succeeds();
    pair.at_source(&format!(
        "DROP USER leaver; ALTER USER changer IDENTIFIED BY 'y'; REVOKE DELETE ON {}.* FROM demoted; {}",
        pair.source.name,
        grant("joiner")
    ));
    pair.run("cutover", &[])
        .succeeds()
        .says("joiner@%: created")
        .says("leaver@%: has grants on the database only in the target")
        .says("changer@%: has another password")
        .says("demoted@%: has DELETE on the database only in the target")
        .never_says("steady");
    assert!(pair.at_target("SHOW GRANTS FOR joiner").contains("SELECT, DELETE"));
}

#[test]
#[ignore = "needs MariaDB"]
fn mariadbs_ways_around_the_log_give_no_false_receipt() {
    let primary = logging_server(Flavour::MariaDb, &[]);
    let replica = primary
        .replica(Flavour::MariaDb, &["--log-bin=binlog", "--binlog-format=ROW", "--server-id=2"])
        .unwrap();
    let pair = DatabasePair::to_follow(&primary, &format!("{TABLE}; {OTHER}"));
    let reader = User::create(&pair.source, "SELECT, TRIGGER, LOCK TABLES");
    pair.at_source(&format!(
        "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}",
        reader.name
    ));
    replica.await_primary(&primary).unwrap();
    let mirror = pair.source.on(&replica.address);
    let follow =
        || Follower::start(&reader.url(&mirror), &pair.target.url(), &["--until-caught-up"]).ends();
    follow().fails().says("log_slave_updates");
    // A stopped replica looks like a primary, until it has applied more.
    mirror.run("STOP REPLICA").unwrap();
    follow().succeeds();
    pair.at_source("UPDATE t SET v = 5");
    mirror.run("START REPLICA").and_then(|()| replica.await_primary(&primary)).unwrap();
    mirror.run("STOP REPLICA").unwrap();
    follow().succeeds().says("does not log");
    pair.assert_same("*");

    pair.catch_up(&["--restart", "--verify"]).succeeds();
    pair.at_source("SET sql_mode = MSSQL; TRUNCATE [other]");
    let mut open = pair.source.connect().unwrap();
    open.run("BEGIN; DELETE FROM t WHERE id = 1").unwrap();
    pair.run("cutover", &["--timeout", "1s"]).fails().says("is still open");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM other"), "0");
    drop(open);
    pair.at_source(&format!("CREATE OR REPLACE DATABASE {}", pair.source.name));
    pair.run("cutover", &[]).fails().says("has been dropped");
}
