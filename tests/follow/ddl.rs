//! DDL is run as DDL, and a resync takes over where that would not be exact.

use std::process::Command;
use std::time::Duration;

use datax_testdb::{Application, Flavour, Proxy};

use super::{Follower, SOURCE, TABLE, contents, logging_server};
use crate::support::{DatabasePair, INSERTING, Outcome, User, datax, eventually, numbers};

const PARTS: &str = "CREATE TABLE parts (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id) \
    (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20)); INSERT INTO parts VALUES (1, 1), (11, 11)";

/// Each is followed by writes that need its result. All servers take them.
const EVERYDAY: [&str; 9] = [
    "ALTER TABLE t COMMENT 'it''s', ADD name VARCHAR(9) CHARACTER SET latin1 DEFAULT 'é' FIRST; INSERT INTO t (v) VALUES (3)",
    "SET time_zone = '+05:30'; ALTER TABLE t ADD seen DATETIME(6) NOT NULL DEFAULT NOW(6), ADD at TIMESTAMP NULL DEFAULT '2024-01-01 12:00:00'",
    "ALTER TABLE t CHANGE v V INT, ALGORITHM = INPLACE, LOCK = NONE; CREATE INDEX by_v ON t (v); UPDATE t SET v = id",
    "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; ALTER TABLE \"t\" ADD \"a.b\" CHAR(2) DEFAULT 'a\\'",
    "ALTER TABLE parts ADD PARTITION (PARTITION p2 VALUES LESS THAN (30)); INSERT INTO parts VALUES (21, 0); ALTER TABLE parts DROP PARTITION p0",
    "CREATE TABLE old (id INT PRIMARY KEY, v INT); INSERT INTO old VALUES (12, 5); ALTER TABLE parts EXCHANGE PARTITION p1 WITH TABLE old; UPDATE old SET v = 9",
    "CREATE TABLE child (t INT, note TEXT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE); INSERT INTO child VALUES (1, 'a'), (2, 'b'); \
     RENAME TABLE t TO spare, old TO t, spare TO old; DELETE FROM old WHERE id = 1",
    "CREATE TABLE made AS SELECT id FROM old; CREATE TABLE twin LIKE made; INSERT INTO twin VALUES (1); TRUNCATE made; ALTER TABLE twin RENAME TO Twin",
    "ALTER TABLE child DROP FOREIGN KEY child_ibfk_1; DELETE FROM old WHERE id = 2; DROP TABLE IF EXISTS made, never",
];

#[test]
fn everyday_ddl_needs_no_repair() {
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {PARTS}"));
    pair.catch_up(&[]).succeeds();
    EVERYDAY.iter().for_each(|change| pair.replays(change, &[]));
    assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM child"), "1");
}

#[test]
#[ignore = "needs MariaDB, and MySQL 5.7"]
fn a_backlog_of_ddl_is_replayed_between_releases() {
    let mariadb = logging_server(Flavour::MariaDb, &["--binlog-alter-two-phase"]);
    let old = logging_server(Flavour::Mysql57, &[]);
    for (source, target) in
        [(&mariadb, &mariadb), (&mariadb, &*INSERTING), (&old, &*INSERTING), (&*SOURCE, &mariadb)]
    {
        let pair = DatabasePair::new(source, target, "");
        pair.at_source(&format!("{TABLE}; {PARTS}"));
        pair.catch_up(&[]).succeeds();
        EVERYDAY.iter().for_each(|change| drop(pair.at_source(change)));
        pair.replays("INSERT INTO Twin VALUES (2)", &[]);
    }
}

#[test]
#[ignore = "needs MySQL 5.7"]
fn an_index_that_the_target_cannot_make_descend_does_not_block_the_cutover() {
    let old = logging_server(Flavour::Mysql57, &[]);
    let pair = DatabasePair::new(&SOURCE, &old, "");
    let writer = User::create(
        &pair.target,
        "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, TRIGGER",
    );
    let urls = [pair.source.url(), writer.url(&pair.target)];
    pair.at_source(TABLE);
    pair.catch_up(&[]).succeeds();
    pair.at_source("CREATE INDEX latest ON t (v DESC)");
    Outcome::from(datax().arg("cutover").args(urls).output().unwrap())
        .succeeds()
        .never_says("will be compared");
}

#[test]
fn ddl_follows_the_rules_and_stays_in_the_targets_database() {
    let pair = DatabasePair::new(&SOURCE, &SOURCE, "");
    let (name, flags) = (&pair.source.name, ["--rename", "t=u", "--exclude", "skip*"]);
    pair.at_source(&format!("{TABLE}; CREATE TABLE skipped (id INT)"));
    pair.at_target("CREATE TABLE skipped (own INT)");
    pair.catch_up(&flags).succeeds();
    let change = format!(
        "USE mysql; ALTER TABLE {name}.t ADD w INT DEFAULT 4; DROP TABLE {name}.skipped; \
         CREATE TABLE {name}.child (t INT, FOREIGN KEY (t) REFERENCES {name}.t (id) ON DELETE CASCADE); \
         USE {name}; INSERT INTO child VALUES (1), (2); DELETE FROM t WHERE id = 1"
    );
    pair.replays(&change, &flags);
    assert_eq!(pair.at_target("SELECT * FROM u, child; SELECT own FROM skipped"), "2|0|4|2");
    pair.at_source("ALTER DATABASE COLLATE utf8mb4_bin; CREATE TABLE later (name TEXT)");
    pair.catch_up(&flags).succeeds();
    assert_eq!(pair.at_target("SELECT @@collation_database"), "utf8mb4_bin");
    pair.run("cutover", &[]).succeeds();
}

#[test]
fn a_cascade_is_followed_into_a_target_that_lowers_names() {
    let target = logging_server(Flavour::Mysql84, &["--lower-case-table-names=1"]);
    let pair = DatabasePair::new(&SOURCE, &target, "");
    pair.at_source("CREATE TABLE Parent (id INT PRIMARY KEY); INSERT INTO Parent VALUES (1), (2)");
    pair.catch_up(&[]).succeeds();
    let child =
        "CREATE TABLE Child (id INT, FOREIGN KEY (id) REFERENCES Parent (id) ON DELETE CASCADE)";
    pair.replays(
        &format!("{child}; INSERT INTO Child VALUES (1), (2); DELETE FROM Parent WHERE id = 1"),
        &[],
    );
    assert_eq!(pair.at_target("SELECT id FROM child"), "2");
}

#[test]
fn ddl_that_makes_up_values_is_repaired() {
    let pair =
        DatabasePair::to_follow(&SOURCE, "CREATE TABLE t (v INT); INSERT INTO t VALUES (1), (2)");
    pair.catch_up(&[]).succeeds();
    pair.at_target("DELETE FROM t WHERE v = 1; INSERT INTO t VALUES (1)");
    for change in [
        "ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY",
        "SET div_precision_increment = 20; ALTER TABLE t ADD third DECIMAL(30,20) DEFAULT (1 / 3)",
        "ALTER TABLE t DROP id, ADD n INT, ADD KEY (n); SET auto_increment_increment = 3; ALTER TABLE t MODIFY n SERIAL",
        "ALTER TABLE t ADD who TEXT DEFAULT (CONCAT(DATABASE()))",
    ] {
        pair.at_source(change);
        pair.catch_up(&[]).succeeds().says("makes up values");
        pair.assert_same("*");
    }
}

#[test]
fn a_new_column_gets_the_sources_clock_and_charset() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (name VARCHAR(9)); INSERT INTO t VALUES ('é表')",
    );
    pair.at_target("ALTER DATABASE CHARACTER SET latin1");
    pair.catch_up(&[]).succeeds();
    let add = |n: u32| {
        format!(
            "SET timestamp = 1798989482.{}; ALTER TABLE t ADD c{n} DATETIME(6) DEFAULT NOW(6)",
            414_633 + n
        )
    };
    pair.replays(&Vec::from_iter((0..16).map(add)).join("; "), &[]);
    pair.at_source("SET sql_mode = ''; ALTER TABLE t CONVERT TO CHARSET DEFAULT; ALTER TABLE t CONVERT TO CHARSET utf8mb4");
    pair.catch_up(&[]).succeeds();
    pair.assert_same("*");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_column_that_mariadb_fills_in_another_way_is_repaired() {
    let mariadb = logging_server(Flavour::MariaDb, &[]);
    for (source, change) in [
        (&*SOURCE, "ADD c JSON NOT NULL"),
        (
            &*SOURCE,
            "ADD c DATETIME DEFAULT '2020-01-01 00:00:00.7'; ALTER TABLE t ALTER c DROP DEFAULT",
        ),
        (&mariadb, "ADD c CHAR(36), ALTER c SET DEFAULT UUID()"),
    ] {
        let pair = DatabasePair::new(source, &mariadb, "");
        pair.at_source(TABLE);
        pair.catch_up(&[]).succeeds();
        pair.at_source(&format!("SET sql_mode = ''; ALTER TABLE t {change}"));
        pair.catch_up(&[]).succeeds();
        pair.assert_same("*");
    }
}

#[test]
fn a_kill_on_either_side_of_a_statement_runs_it_once() {
    let setup = format!("{TABLE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (7, 7)");
    for (change, moments) in [
        (
            "ALTER TABLE t ADD INDEX (v), ADD w INT DEFAULT 3",
            ["ALTER TABLE `t`", "SET NAMES utf8mb4, sql_buffer_result = 0"],
        ),
        ("RENAME TABLE t TO x, u TO t, x TO u", ["RENAME TABLE", "SHOW CREATE TABLE"]),
    ] {
        for has_run in [false, true] {
            let pair = DatabasePair::to_follow(&SOURCE, &setup);
            pair.catch_up(&[]).succeeds();
            pair.at_source(&format!("{change}; INSERT INTO t (v) VALUES (5)"));
            let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
            proxy.hold(moments[0]);
            let follower =
                Follower::start(&pair.source.url(), &pair.target.url_at(&proxy.address), &[]);
            eventually("the statement is due", || proxy.is_holding());
            if has_run {
                proxy.hold(moments[1]);
                eventually("the statement has run", || proxy.is_holding());
            }
            drop((follower, proxy));
            let outcome = pair.catch_up(&[]).succeeds();
            assert_eq!(
                outcome.text.contains("cut short"),
                change.starts_with("RENAME"),
                "{}",
                outcome.text
            );
            assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
            pair.verify(&[]).succeeds();
        }
    }
}

#[test]
fn rows_before_a_statement_commit_only_with_their_position() {
    let child = "CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) ON UPDATE CASCADE)";
    let pair =
        DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {child}; CREATE TABLE u (n INT)"));
    pair.catch_up(&[]).succeeds();
    // The cascade has the first row sent at once.
    pair.at_source(
        "INSERT INTO child VALUES (2); UPDATE t SET id = 3 WHERE id = 1; ALTER TABLE u ADD w INT",
    );
    let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
    proxy.hold("SHOW CREATE TABLE `u`");
    let follower = Follower::start(&pair.source.url(), &pair.target.url_at(&proxy.address), &[]);
    eventually("the statement is due", || proxy.is_holding());
    drop((follower, proxy));
    pair.replays("DO 0", &[]);
}

#[test]
fn a_repair_holds_up_no_other_table_and_counts_as_lag() {
    let child = "CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)";
    let setup = format!(
        "{TABLE}; {child}; INSERT INTO child VALUES (1, 1), (2, 2); CREATE TABLE other (n INT)"
    );
    let pair = DatabasePair::to_follow(&SOURCE, &setup);
    let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
    let _follower = Follower::start(&pair.source.url(), &pair.target.url_at(&proxy.address), &[]);
    pair.await_no_lag();
    pair.at_target("DELETE FROM child WHERE id = 1");
    proxy.hold("INSERT INTO `child`");
    pair.at_source("SET binlog_row_image = MINIMAL; UPDATE child SET id = 3 WHERE id = 1");
    eventually("the repair writes", || proxy.is_holding());
    pair.at_source("INSERT INTO child VALUES (4, 2), (5, 1); DELETE FROM t WHERE id = 1; INSERT INTO other VALUES (1)");
    eventually("the other table is followed", || pair.at_target("SELECT n FROM other") == "1");
    assert!(pair.status()["lagSeconds"].as_f64() > Some(0.0));
    pair.run("status", &["--max-lag", "0s"]).fails().says("is more than");
    proxy.release();
    pair.await_no_lag();
    assert_eq!(pair.at_target("SELECT id FROM child ORDER BY id"), "2\n4");
    pair.run("status", &["--max-lag", "1m"]).succeeds();
}

#[test]
fn work_tables_come_and_go_under_a_running_follower() {
    let pair = DatabasePair::to_follow(&SOURCE, TABLE);
    let follower = pair.follower(&[]);
    for turn in 1..=60 {
        let last = turn - 1;
        pair.at_source(&format!("CREATE TABLE w{turn} LIKE t; INSERT INTO w{turn} VALUES (1, 1); DROP TABLE IF EXISTS w{last}; DO SLEEP(0.03)"));
    }
    pair.run("cutover", &[]).succeeds();
    follower.ends().succeeds().never_says("will be compared");
    assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
}

#[test]
#[ignore = "needs MySQL 5.7 and percona-toolkit"]
fn percona_toolkit_alters_and_checksums_a_busy_source() {
    let server = logging_server(Flavour::Mysql57, &[]);
    let pair = DatabasePair::to_follow(&server, Application::BANK);
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM {}",
        numbers(3000)
    ));
    let (follower, application) = (pair.follower(&[]), Application::banking(&pair.source));
    let (address, name) = (&server.address, &pair.source.name);
    let login = format!("h=127.0.0.1,P={},u={},p={}", address.port, address.user, address.password);
    for (tool, arguments) in [
        (
            "pt-online-schema-change",
            ["--execute", "--alter=ADD note TEXT", &format!("{login},D={name},t=checking")],
        ),
        ("pt-table-checksum", ["--no-check-binlog-format", &format!("--databases={name}"), &login]),
    ] {
        let output = Command::new(tool)
            .args(["--no-version-check", "--recursion-method=none"])
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    // The application's own statements may have met the tool's locks.
    let _ = application.stop();
    pair.run("cutover", &[]).succeeds();
    follower.ends().succeeds().says("Ran RENAME TABLE").never_says("will be compared");
    assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
}
