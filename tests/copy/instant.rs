//! A copy of a source that takes writes is of one instant.

use std::time::Duration;

use datax_testdb::{Application, Direction, Fault, Flavour, Server};

use super::{copy_between, large_table};
use crate::support::{
    DatabasePair, LOAD_DATA, LOADING, Outcome, ProxiedJob, User, eventually, numbers,
};

/// Neither a transfer nor a swap of two unique values changes this.
const INVARIANT: &str = "SELECT (SELECT SUM(n) FROM a) + (SELECT SUM(n) FROM b), \
    (SELECT COUNT(*) FROM a) + (SELECT COUNT(*) FROM b), (SELECT SUM(n) FROM a WHERE id < 2) + (SELECT SUM(n) FROM trail)";
const AT_ANY_INSTANT: &str = "24000|24000|2";
const SLOWLY: [&str; 2] = ["--max-rows-per-second", "20000"];

fn bank(pair: DatabasePair) -> ProxiedJob {
    pair.at_source(&format!(
        "CREATE TABLE a (id INT PRIMARY KEY, n INT, pad VARCHAR(200)); CREATE TABLE b LIKE a; CREATE TABLE trail (n INT); \
         INSERT INTO a SELECT n, 1, RPAD(n, 190, '.') FROM {}; INSERT INTO b SELECT * FROM a; INSERT INTO trail VALUES (0); \
         ANALYZE TABLE a, b",
        numbers(12_000)
    ));
    ProxiedJob::over(pair)
}

/// Money goes from the start of `a` to the end of `b`, and rows from `b` to `a`.
fn transfers(pair: &DatabasePair) -> Application {
    Application::start(&pair.source, Duration::from_millis(2), |session, turn| {
        let moved = 2 * turn % 10_000 + session;
        format!(
            "UPDATE a SET n = n - 3 WHERE id = {session}; UPDATE b SET n = n + 3 WHERE id = 11999 - {session}; \
             INSERT INTO trail VALUES (3); DELETE FROM b WHERE id = {moved}; \
             INSERT INTO a SELECT 20000 + {moved}, 1, '' FROM DUAL WHERE ROW_COUNT() = 1"
        )
    })
}

#[test]
fn a_select_only_login_copies_one_instant_of_a_busy_source() {
    let ProxiedJob { pair, .. } = bank(DatabasePair::loading());
    let user = User::create(&pair.source, "SELECT");
    let application = transfers(&pair);
    let flags = [&SLOWLY[..], &["--verify"]].concat();
    copy_between(&user.url(&pair.source), &pair.target.url(), &flags).succeeds().says("Verified");
    assert_eq!(pair.at_target(INVARIANT), AT_ANY_INSTANT);

    let unbound = ["--no-snapshot", "--if-exists", "truncate", "--channels", "1"];
    pair.copy(&[&SLOWLY[..], &unbound].concat()).succeeds();
    assert_ne!(pair.at_target(INVARIANT), AT_ANY_INSTANT);
    assert!(application.stop().unwrap() > 0);
}

#[test]
fn a_cut_connection_and_resume_end_at_one_instant() {
    let proxied = bank(DatabasePair::inserting());
    let application = transfers(&proxied.pair);
    proxied.source.inject(Fault::Cut, Direction::ToClient, 3_000_000);
    proxied.copy(&["--channels", "1"]).succeeds().says("a new one is taken").says("Repaired");
    assert_eq!(proxied.pair.at_target(INVARIANT), AT_ANY_INSTANT);

    proxied.pair.at_target("DROP TABLE a, b, trail");
    proxied.kill_copy_midway(&[]);
    proxied.copy(&["--resume", "--verify"]).succeeds().says("Continuing").says("Verified");
    assert_eq!(proxied.pair.at_target(INVARIANT), AT_ANY_INSTANT);
    application.stop().unwrap();
}

#[test]
fn a_unique_value_that_moves_between_two_instants_is_repaired() {
    let proxied = large_table(DatabasePair::loading(), "id INT PRIMARY KEY, v VARCHAR(200) UNIQUE");
    // Otherwise the rows would be read in the order of `v`.
    proxied.pair.at_source("ALTER TABLE t ADD n INT");
    proxied.kill_copy_midway(&[]);
    proxied.pair.at_source(
        "DELETE FROM t WHERE id = 5; UPDATE t SET v = RPAD(5, 190, '.') WHERE id = 19999",
    );
    proxied.copy(&["--resume"]).succeeds().says("repaired instead");
    proxied.pair.assert_same("*");
}

#[test]
fn a_resumed_copy_deletes_no_row_of_the_targets_own() {
    for action in ["append", "upsert"] {
        let proxied = large_table(DatabasePair::loading(), crate::support::KEYED);
        proxied.pair.at_target(
            "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(200)); INSERT INTO t VALUES (-1, 'own')",
        );
        proxied.kill_copy_midway(&["--if-exists", action]);
        proxied.pair.at_source("UPDATE t SET id = 30000 WHERE id = 5");
        let resume = ["--if-exists", action, "--resume"];
        proxied.copy(&resume).fails().says("cannot be told from the target's own");
        proxied.pair.at_source("INSERT INTO t VALUES (5, 'back'), (-7, 'new')");
        proxied.copy(&resume).succeeds();
        let rows = proxied.pair.at_target("SELECT v FROM t WHERE id IN (-7, -1, 5) ORDER BY id");
        assert_eq!(rows, "new\nown\nback");
    }
}

#[test]
fn ddl_during_a_copy_neither_waits_for_it_nor_spoils_it() {
    let swap =
        "INSERT INTO ghost SELECT * FROM u; RENAME TABLE u TO old, ghost TO u; DROP TABLE old";
    let exchange =
        "INSERT INTO ghost SELECT * FROM u; ALTER TABLE u EXCHANGE PARTITION p0 WITH TABLE ghost";
    for ddl in ["ALTER TABLE t COMMENT 'read'", "ALTER TABLE u FORCE", swap, exchange] {
        let pair = DatabasePair::loading();
        pair.create("id INT PRIMARY KEY, v VARCHAR(200)");
        pair.fill(500, "n, RPAD(n, 190, '.')");
        pair.at_source("CREATE TABLE u (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 1; \
            CREATE TABLE ghost (id INT PRIMARY KEY); INSERT INTO u VALUES (1), (2); ANALYZE TABLE t");
        let proxied = ProxiedJob::over(pair);
        // The snapshot is open, `t` has been read, and `u` has not.
        let copy = proxied.copy_until("LOAD DATA", &["--tables", "t,u", "--channels", "1"]);
        proxied.pair.at_source(&format!("SET lock_wait_timeout = 20; {ddl}"));
        proxied.target.release();
        Outcome::from(copy).succeeds();
        assert_eq!(proxied.pair.at_target("SELECT COUNT(*) FROM u"), "2");
        proxied.pair.assert_same("*");
    }
}

#[test]
fn a_table_without_snapshots_is_named_and_is_not_locked_for_a_slow_copy() {
    let pair = DatabasePair::loading();
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(2000)) ENGINE=MyISAM; INSERT INTO t SELECT n, REPEAT('x', 2000) FROM {}",
        numbers(10_000)
    ));
    let proxied = ProxiedJob::over(pair);
    let copy = proxied.copy_until("INSERT INTO `t`", &["--channels", "1"]);
    proxied.pair.at_source("SET lock_wait_timeout = 5; UPDATE t SET v = 'late' WHERE id = 9999");
    proxied.target.release();
    Outcome::from(copy)
        .succeeds()
        .says(".t: not read at the copy's instant, as MyISAM has no snapshots");
    proxied.pair.assert_same("*");
}

#[test]
fn an_idle_source_is_read_through_several_connections() {
    let source = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&source, &LOADING, LOAD_DATA);
    pair.at_source("CREATE TABLE t (id INT); CREATE TABLE u (id INT); INSERT INTO t VALUES (1)");
    // The server's own work after those statements counts as writes.
    eventually("the source is still", || {
        !pair.copy(&["--if-exists", "truncate"]).succeeds().text.contains("one connection")
    });
    pair.assert_same("*");
}

#[test]
fn a_slow_consumer_keeps_no_lock_on_a_table_without_a_key() {
    let pair = DatabasePair::inserting();
    let columns = "id INT, v VARCHAR(2000)";
    pair.at_source(&format!(
        "CREATE TABLE t ({columns}) ENGINE=MyISAM; CREATE VIEW seen AS SELECT * FROM t; \
         INSERT INTO t SELECT n, REPEAT('x', 2000) FROM {}",
        numbers(20_000)
    ));
    pair.at_target(&format!("CREATE TABLE t ({columns})"));
    let proxied = ProxiedJob::over(pair).with(|job| job.queries(&["select id, v from seen"]));
    let update = "SET lock_wait_timeout = 20; UPDATE t SET v = REPEAT('x', 2000) WHERE id = 19999";
    let job = proxied.stuck(&[]);
    proxied.pair.at_source(update);
    proxied.target.release();
    Outcome::from(job).succeeds();
    proxied.pair.assert_same("*");

    proxied.target.inject(Fault::Silence, Direction::ToClient, 1_000_000);
    let verify = proxied.job.spawn(&["verify"]);
    eventually("the target's rows are held up", || proxied.target.has_injected());
    proxied.pair.at_source(update);
    proxied.target.release();
    Outcome::from(verify).succeeds().says("Verified");
}

#[test]
fn verify_reads_a_keyed_table_that_it_locks_in_ranges() {
    let pair = DatabasePair::loading();
    pair.at_source(&format!(
        "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b)) ENGINE=MyISAM; INSERT INTO t SELECT n DIV 7 * 1000, n FROM {}",
        numbers(35_000)
    ));
    pair.copy(&["--verify"]).succeeds().says("Verified");
    pair.at_target("DELETE FROM t WHERE b % 5000 = 0; INSERT INTO t VALUES (-1, 0), (99999999, 0)");
    pair.verify(&[]).fails().says("7 rows missing, 2 extra");
    pair.verify(&["--repair"]).succeeds();
    pair.assert_same("*");
}

#[test]
fn an_alter_does_not_wait_for_a_slow_copy_of_a_source_that_was_idle() {
    let source = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&source, &LOADING, LOAD_DATA);
    pair.create("id INT PRIMARY KEY, v VARCHAR(2000)");
    pair.fill(20_000, "n, REPEAT('x', 2000)");
    let proxied = ProxiedJob::over(pair);
    let copy = proxied.copy_until("LOAD DATA", &["--channels", "1"]);
    proxied.pair.at_source("SET lock_wait_timeout = 20; ALTER TABLE t COMMENT 'read'");
    proxied.target.release();
    Outcome::from(copy).succeeds().says("t: has been altered in the source since the copy began");
    proxied.pair.assert_same("*");
}
