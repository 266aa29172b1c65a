//! What a copy chooses, creates, and says that it has left out.

use super::{copy_between, large_table, remove};
use crate::support::{DatabasePair, KEYED, KEYLESS, Outcome, ProxiedJob, User, datax};

#[test]
fn patterns_choose_and_our_own_tables_stay_behind() {
    let pair = DatabasePair::loading();
    pair.at_source(
        "CREATE TABLE orders (a INT); CREATE TABLE order_log (a INT); CREATE TABLE users (a INT); \
         CREATE TABLE _datax_rs_ledger (a INT); CREATE VIEW order_view AS SELECT * FROM orders",
    );
    pair.copy(&["--tables", "ordres"]).fails().says("did you mean orders?");
    pair.copy(&["--tables", "*r*", "--exclude", "*_log,users", "--verify"])
        .succeeds()
        .says("order_log, users: not chosen")
        .never_says("_datax_rs_ledger");
    assert_eq!(pair.copied_names(), "order_view orders");
}

#[test]
fn a_database_is_not_copied_onto_itself() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.fill(3, "n, n");
    let proxied = ProxiedJob::over(pair);
    let (source, login) = (&proxied.pair.source, &proxied.pair.source.address);
    let other_spelling = format!(
        "{}&user={}&password={}",
        source.jdbc_url_at(&proxied.source.address),
        login.user,
        login.password
    );
    copy_between(&source.url(), &other_spelling, &["--if-exists", "truncate"])
        .fails()
        .says("onto itself")
        .never_says(&login.password);
    assert_eq!(proxied.pair.at_source("SELECT COUNT(*) FROM t"), "3");
}

#[test]
fn a_missing_definer_and_unseen_objects_are_listed() {
    let pair = DatabasePair::inserting();
    let user = User::create(&pair.source, "SELECT, SHOW VIEW");
    pair.at_source(&format!(
        "CREATE TABLE t (a INT); INSERT INTO t VALUES (7); CREATE DEFINER = {} VIEW v AS SELECT a FROM t; \
         CREATE TRIGGER unseen BEFORE INSERT ON t FOR EACH ROW SET NEW.a = 0",
        user.name
    ));
    let address = &pair.source.address;
    let url =
        format!("mysql://{}@{}:{}/{}", user.name, address.host, address.port, pair.source.name);
    let mut command = datax();
    command.args(["copy", &url, &pair.target.url()]).env("DATAX_READER_PASSWORD", User::PASSWORD);
    Outcome::from(command.output().unwrap())
        .succeeds()
        .says("view v: the definer is the copy's login, as the target lacks")
        .says("triggers: any that the source's login cannot see are left out")
        .never_says(User::PASSWORD);
    assert_eq!(pair.at_target("SELECT * FROM v"), "7");
}

#[test]
fn a_misplaced_url_is_not_repeated() {
    let url = "mysql://app:hunter2@127.0.0.1:1/shop";
    for arguments in
        [&[url, url][..], &[url], &["copy", url, url, url], &["copy", url, "--channels", url]]
    {
        let outcome = Outcome::from(datax().args(arguments).output().unwrap());
        assert_ne!(outcome.says("datax-rs copy").never_says("hunter2").status, Some(0));
    }
}

#[test]
fn a_killed_copy_is_continued_with_its_keys_and_triggers() {
    for columns in [KEYED, KEYLESS] {
        let proxied = large_table(DatabasePair::inserting(), &format!("{columns}, KEY by_v (v)"));
        proxied
            .pair
            .at_source("CREATE TRIGGER blank BEFORE INSERT ON t FOR EACH ROW SET NEW.v = ''");
        remove(&proxied.pair.target);
        proxied.kill_copy_midway(&[]);

        proxied.pair.at_target("INSERT INTO t VALUES (19999, 'as another copy would')");
        proxied.copy(&["--resume"]).fails().says("more rows than the run wrote");
        proxied.pair.at_target("DELETE FROM t WHERE id = 19999");

        proxied.copy(&["--resume", "--verify"]).succeeds().says("Continuing");
        proxied.pair.assert_same("*");
        assert!(proxied.pair.at_target("SHOW CREATE TABLE t").contains("by_v"));
        assert!(proxied.pair.at_target("SHOW TRIGGERS").starts_with("blank|"));
        assert_eq!(proxied.pair.copied_names(), "_datax_rs_ledger t");
    }
}

#[test]
fn the_pending_table_of_format_1_is_finished() {
    let pair = DatabasePair::loading();
    pair.create_unlike("id INT PRIMARY KEY, v INT, KEY by_v (v)", "id INT PRIMARY KEY, v INT");
    pair.fill(5, "n, n");
    pair.at_target(include_str!("../fixtures/pending-format-1.sql"));
    pair.copy(&["--snapshot"]).succeeds();
    assert!(pair.at_target("SHOW CREATE TABLE t").contains("by_v"));
    assert_eq!(pair.copied_names(), "t");
}

#[test]
fn routines_work_on_the_new_database_and_literals_keep_their_bytes() {
    let pair = DatabasePair::loading();
    let name = &pair.source.name;
    pair.at_source(&format!(
        "CREATE TABLE t (id INT, mood ENUM('ok', '😁'), facts JSON); INSERT INTO t VALUES (1, 'ok', '1'); \
         CREATE VIEW raw AS SELECT _binary 0xFF b FROM t; \
         CREATE PROCEDURE rebuild() BEGIN DROP TABLE IF EXISTS {name}.report; \
           CREATE TABLE {name}.report SELECT id FROM {name}.t; END; \
         CREATE PROCEDURE aliased() INSERT INTO {name}.report SELECT {name}.t FROM (SELECT 7 t) {name}"
    ));
    let outcome = pair.copy(&[]).succeeds();
    outcome
        .says("t.facts: travels as text")
        .says(&format!("procedure aliased: {name}.NAME is left"));
    pair.at_target("CALL rebuild(); CALL aliased()");
    assert_eq!(pair.at_target("SELECT GROUP_CONCAT(id ORDER BY id) FROM report"), "1,7");
    assert_eq!(pair.at_source("SHOW TABLES LIKE 'report'"), "");
    assert_eq!(pair.at_target("SELECT HEX(b) FROM raw"), "FF");
    pair.at_target("UPDATE t SET mood = 2");
    assert_eq!(pair.at_target("SELECT mood FROM t"), "😁");
}
