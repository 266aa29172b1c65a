//! Two copies into one database.

use datax_testdb::{Direction, Fault};

use super::{copy, copy_between, large_table};
use crate::support::{DatabasePair, INSERTING, KEYLESS, Outcome, User, eventually, signal};

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];
const APPEND: &[&str] = &["--if-exists", "append"];
const BUSY: &str = "another copy has its table t";

#[test]
fn a_table_has_one_copy_however_the_commands_are_spelt() {
    let proxied = large_table(DatabasePair::loading(), KEYLESS);
    let DatabasePair { source, target, .. } = &proxied.pair;
    let user = User::create(target, "SELECT, INSERT, CREATE, DROP");
    let first = proxied.copy_until("COMMIT", TRUNCATE);
    let by_name = |url: String| url.replace("127.0.0.1", "localhost");
    std::thread::scope(|scope| {
        for (from, to, flags) in [
            (by_name(source.url()), by_name(user.url(target)), TRUNCATE),
            (source.url(), target.url(), &["--if-exists", "truncate", "--tables", "t"]),
            (source.url(), target.url(), &["--if-exists", "truncate", "--resume"]),
            (source.url(), target.url(), APPEND),
        ] {
            scope.spawn(move || copy_between(&from, &to, flags).fails().says(BUSY));
        }
    });
    proxied.target.release();
    Outcome::from(first).succeeds();
    proxied.pair.assert_same("*");

    copy_between(&source.url(), &user.url(target), TRUNCATE).succeeds();
    proxied.pair.assert_same("*");
    assert_eq!(proxied.pair.copied_names(), "t");
}

#[test]
fn a_frozen_copy_commits_nothing_once_another_has_had_its_table() {
    std::thread::scope(|scope| {
        for (pair, engine) in [
            (DatabasePair::loading(), "InnoDB"),
            (DatabasePair::inserting(), "InnoDB"),
            (DatabasePair::inserting(), "MyISAM"),
        ] {
            scope.spawn(move || {
                let proxied = large_table(pair, KEYLESS);
                proxied.pair.at_target(&format!("CREATE TABLE t ({KEYLESS}) ENGINE={engine}"));
                proxied.target.inject(
                    Fault::Stall(std::time::Duration::from_secs(1)),
                    Direction::ToServer,
                    2_000_000,
                );
                let frozen = proxied.start_copy(TRUNCATE);
                eventually("the copy is midway", || proxied.target.has_injected());
                signal(&frozen, "STOP");
                proxied.pair.copy(TRUNCATE).succeeds();
                signal(&frozen, "CONT");
                Outcome::from(frozen).fails();
                proxied.pair.assert_same("*");
            });
        }
    });
}

#[test]
fn a_frozen_copy_goes_on_if_nobody_has_come() {
    let proxied = large_table(DatabasePair::loading(), KEYLESS);
    let frozen = proxied.copy_until("COMMIT", &["--channels", "1"]);
    signal(&frozen, "STOP");
    let sessions = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND = 'Sleep'";
    let waited = format!("{sessions} AND TIME > 6 AND DB = DATABASE()");
    eventually("the locks have lapsed", || proxied.pair.at_target(&waited) != "0");
    proxied.target.release();
    signal(&frozen, "CONT");
    Outcome::from(frozen).succeeds().says("are held again");
    proxied.pair.assert_same("*");
}

#[test]
fn copies_of_other_tables_and_appends_from_other_sources_run_side_by_side() {
    let proxied = large_table(DatabasePair::loading(), KEYLESS);
    let other = INSERTING.database().unwrap();
    other.run(&format!("CREATE TABLE t ({KEYLESS}); INSERT INTO t VALUES (-1, 'other')")).unwrap();
    proxied.pair.at_source("CREATE TABLE u (a INT); INSERT INTO u VALUES (1)");
    let first = proxied.copy_until("LOAD DATA", &["--tables", "t", "--if-exists", "append"]);
    proxied.pair.copy(&["--tables", "u", "--if-exists", "truncate"]).succeeds();
    copy(&other, &proxied.pair.target, APPEND).succeeds();
    copy(&other, &proxied.pair.target, TRUNCATE).fails().says(BUSY);
    proxied.target.release();
    Outcome::from(first).succeeds();
    let counts = "SELECT COUNT(*), COUNT(DISTINCT id), (SELECT COUNT(*) FROM u) FROM t";
    assert_eq!(proxied.pair.at_target(counts), "20001|20001|1");
}
