//! Following and verifying a source whose application never stops, and must not be disturbed.

use std::time::Duration;

use datax_testdb::{Application, Flavour, Server};

use super::{Follower, SOURCE, contents, logging_server};
use crate::support::{DatabasePair, Outcome, User, datax, numbers};

const KEYED: &str = "CREATE TABLE a (id INT PRIMARY KEY, n INT, code INT UNIQUE); \
    CREATE TABLE b (k VARCHAR(9), i INT, n INT, PRIMARY KEY (k, i)); \
    CREATE TABLE c (i INT, e ENUM('y', 'x'), s SET('q', 'p'), t TIME(3), d DATETIME(3), m DECIMAL(5, 2), b BIT(4), PRIMARY KEY (i, e, s, t, d, m, b))";

/// Takes the tables in either order, and moves unique values and keys.
fn keyed_writes(session: usize, turn: usize) -> String {
    let (id, next) = (2 * (turn % 50) + session, 1000 + 2 * turn + session);
    let mut statements = [
        format!("UPDATE a SET n = n + 1, code = {next} WHERE id = {id}"),
        format!(
            "INSERT INTO a VALUES ({next}, 0, NULL); DELETE FROM a WHERE id = {next} - 2 AND {turn} % 3 = 1"
        ),
        format!("UPDATE b SET k = IF(n % 2, 'é', 'É'), n = n + 1 WHERE k = 'é' AND i = {id}"),
        format!(
            "INSERT INTO c VALUES ({next}, 'y', 'p', '-1:02:03.5', '2024-01-02 03:04:05.6', 1.5, 5); DELETE FROM c WHERE i = {next} - 2 AND {turn} > 0"
        ),
    ];
    statements.rotate_left(turn % 4);
    statements.join("; ")
}

fn keyed_pair(source: &Server) -> DatabasePair {
    let fill = format!(
        "INSERT INTO a SELECT n, 0, n FROM {}; INSERT INTO b SELECT 'é', id, 0 FROM a",
        numbers(200)
    );
    DatabasePair::to_follow(source, &format!("{KEYED}; {fill}"))
}

/// The manual's least privileges, which have no LOCK TABLES.
fn mover(pair: &DatabasePair) -> User<'_> {
    let user = User::create(&pair.source, "SELECT, TRIGGER, EVENT, SHOW VIEW");
    pair.at_source(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {}", user.name));
    user
}

/// Follows, verifies and repairs under the `application`. No repair after it may hide a fault.
fn follow_under(pair: &DatabasePair, source: &str, application: Application, table: &str) {
    let run = |flags: &[&str]| -> Outcome {
        datax().args(["verify", source, &pair.target.url()]).args(flags).output().unwrap().into()
    };
    let follower = Follower::start(source, &pair.target.url(), &[]);
    crate::support::eventually("every table is resynced", || {
        // Each question starts a process, which competes with the follower.
        std::thread::sleep(Duration::from_millis(300));
        let status = pair.status();
        status["position"].is_object() && status["staleTables"] == serde_json::json!([])
    });
    run(&[]).succeeds().says("Verified");
    pair.at_target(&format!("DELETE FROM {table} WHERE id = 150"));
    run(&[]).fails().says("1 rows missing");
    run(&["--repair"]).succeeds().says("Repaired").says("Verified");
    assert!(application.stop().unwrap() > 0);
    pair.await_no_lag();
    assert_eq!(contents(&pair.target, ""), contents(&pair.source, ""));
    follower.signal("TERM");
    follower.ends().never_says("will be compared and repaired");
}

fn follow_keyed_tables(source: &Server) {
    let pair = keyed_pair(source);
    let (user, application) =
        (mover(&pair), Application::start(&pair.source, Duration::ZERO, keyed_writes));
    follow_under(&pair, &user.url(&pair.source), application, "a");
}

/// Some commit of each table is always under way.
fn follow_restless_tables(source: &Server) {
    let pair = DatabasePair::to_follow(
        source,
        &format!(
            "CREATE TABLE keyless (id INT, n INT); INSERT INTO keyless SELECT n, 0 FROM {}; CREATE TABLE parent (id INT PRIMARY KEY); \
             CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE)",
            numbers(200)
        ),
    );
    let application = Application::start(
        &pair.source,
        Duration::from_millis(3),
        |session, turn| match session {
            0 => format!("INSERT INTO keyless VALUES (-1, {turn} % 3)"),
            _ => format!(
                "INSERT INTO parent VALUES ({turn}); INSERT INTO child VALUES ({turn}, {turn}); DELETE FROM parent WHERE id = {turn} - 5"
            ),
        },
    );
    follow_under(&pair, &pair.source.url(), application, "keyless");
}

/// Each commit is in the log for 30 ms before it is visible.
const SLOW_COMMITS: [&str; 2] = ["--sync-binlog=1", "--binlog-group-commit-sync-delay=30000"];

#[test]
fn keyed_tables_need_no_lock_even_if_commits_are_slow_to_show() {
    let gtids = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"];
    follow_keyed_tables(&logging_server(Flavour::Mysql84, &[&SLOW_COMMITS[..], &gtids].concat()));
}

#[test]
fn a_table_without_a_key_and_a_cascades_child_are_followed_though_never_still() {
    let source = logging_server(Flavour::Mysql84, &SLOW_COMMITS);
    follow_keyed_tables(&source);
    follow_restless_tables(&source);
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn other_servers_are_followed_under_writes_too() {
    for (flavour, options) in [(Flavour::MariaDb, &[][..]), (Flavour::Mysql57, &SLOW_COMMITS)] {
        let source = logging_server(flavour, options);
        follow_keyed_tables(&source);
        follow_restless_tables(&source);
    }
}

#[test]
fn open_transactions_neither_stop_a_command_nor_are_rolled_back() {
    let pair = keyed_pair(&SOURCE);
    let mut client = pair.source.connect().unwrap();
    client.run("SET lock_wait_timeout = 1; BEGIN; UPDATE b SET n = 7").unwrap();
    let _follower = pair.follower(&[]);
    pair.run("verify", &[]).succeeds();
    let other = DatabasePair::new(&SOURCE, &crate::support::INSERTING, "");
    crate::copy::copy(&pair.source, &other.target, &["--snapshot"]).succeeds().says("binary log");
    client.run("UPDATE a SET n = 7; COMMIT").unwrap();
    pair.run("cutover", &[]).succeeds();
    assert_eq!(pair.at_target("SELECT MIN(n) FROM a UNION ALL SELECT MIN(n) FROM b"), "7\n7");
}
