//! The target's triggers come back after a copy, and work on the target alone.

use datax_testdb::{Database, Flavour, Server};

use super::{copy, copy_between, kill};
use crate::support::{DatabasePair, INSERT, ProxiedJob, User};

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];
const SHOUT: &str = "CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW SET NEW.v = UPPER(NEW.v)";
const ROWS: &str = "SELECT GROUP_CONCAT(v ORDER BY v) FROM t";

fn with_triggers(pair: DatabasePair) -> DatabasePair {
    pair.create("v CHAR(1)");
    pair.at_source(&format!("INSERT INTO t VALUES ('a'); {SHOUT}"));
    pair.at_target(&format!("INSERT INTO t VALUES ('x'); {SHOUT}"));
    pair
}

#[test]
fn a_trigger_that_the_login_could_not_create_again_is_not_dropped() {
    let stock = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = with_triggers(DatabasePair::new(&stock, &stock, INSERT));
    let user = User::create(&pair.target, "ALL");
    let as_user = |flags: &[&str]| {
        copy_between(&pair.source.url(), &user.url(&pair.target), &[TRUNCATE, flags].concat())
    };
    for flags in [&[][..], &["--dry-run"]] {
        as_user(flags).fails().says("trigger shout: must be dropped until the rows are in");
    }
    pair.at_target("INSERT INTO t VALUES ('y')");
    assert_eq!(pair.at_target(ROWS), "x,Y");

    pair.at_target("SET GLOBAL log_bin_trust_function_creators = 1");
    as_user(&[]).succeeds();
    pair.at_target("INSERT INTO t VALUES ('b')");
    assert_eq!(pair.at_target(ROWS), "a,B");
}

#[test]
fn a_dropped_trigger_stays_on_record_until_it_is_back() {
    let proxied = ProxiedJob::over(with_triggers(DatabasePair::loading()));
    let pair = &proxied.pair;
    kill(proxied.copy_until("LOAD DATA", TRUNCATE));
    proxied.target.release();
    assert_eq!(pair.at_target("SHOW TRIGGERS"), "");
    pair.at_source("DROP TRIGGER shout");

    let user = User::create(&pair.target, "SELECT, INSERT, DELETE, CREATE, DROP");
    copy_between(&pair.source.url(), &user.url(&pair.target), TRUNCATE)
        .fails()
        .says("the triggers shout could not be created again");

    pair.copy(TRUNCATE).succeeds();
    pair.at_target("INSERT INTO t VALUES ('b')");
    assert_eq!((pair.at_target(ROWS), pair.copied_names()), ("a,B".into(), "t".into()));
}

#[test]
fn dropped_triggers_of_format_1_are_created_again() {
    let pair = DatabasePair::loading();
    pair.create("v CHAR(1)");
    pair.at_source("INSERT INTO t VALUES ('a')");
    let fixture = include_str!("../fixtures/dropped-triggers-format-1.sql");
    pair.at_target(&format!("{fixture} UPDATE _datax_rs_dropped_triggers SET format = 2"));
    pair.copy(&[]).fails().says("is in format 2");
    pair.at_target("UPDATE _datax_rs_dropped_triggers SET format = 1");
    pair.copy(&[]).succeeds();
    pair.at_target("INSERT INTO t VALUES ('b')");
    assert_eq!((pair.at_target(ROWS), pair.copied_names()), ("a,B".into(), "t".into()));
}

#[test]
fn names_from_a_server_that_ignores_case_work_in_the_new_database() {
    let ignoring = Server::local(Flavour::Mysql84, &["--lower-case-table-names=1"]).unwrap();
    let source = ignoring.database().unwrap();
    let upper = Database { name: source.name.to_uppercase(), address: source.address.clone() };
    source
        .run(&format!(
            "CREATE TABLE Orders (id INT); CREATE TABLE AuditLog (id INT); \
             CREATE TRIGGER qualified AFTER INSERT ON Orders FOR EACH ROW INSERT INTO {}.auditlog VALUES (NEW.id); \
             CREATE TRIGGER bare AFTER INSERT ON Orders FOR EACH ROW \
               INSERT INTO AuditLog SELECT -MAX(O.id) FROM ORDERS o",
            source.name
        ))
        .unwrap();
    for target in [ignoring.database().unwrap(), crate::support::LOADING.database().unwrap()] {
        copy(&upper, &target, &[]).succeeds();
        target.run("INSERT INTO orders VALUES (7)").unwrap();
        assert_eq!(target.value("SELECT id FROM auditlog ORDER BY id").unwrap(), "-7\n7");
        assert_eq!(source.value("SELECT COUNT(*) FROM auditlog").unwrap(), "0");
    }
}
