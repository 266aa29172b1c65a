//! Forms of the log and of its rows that must cost neither a stop nor a repair.

use std::time::Duration;

use datax_testdb::{Flavour, Server};

use super::{SOURCE, TABLE, contents, logging_server};
use crate::support::{DatabasePair, INSERTING, numbers};

#[test]
fn partial_json_is_applied_to_the_document() {
    let document = r#"JSON_OBJECT('a', 1.10, 'list', JSON_ARRAY(1, 2, JSON_OBJECT('é "x', 'long enough')), 'pad', REPEAT('x', 200))"#;
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, one JSON, n INT, two JSON); INSERT INTO t VALUES (1, NULL, 0, {document}), (2, {document}, 0, {document})"
    );
    let pair = DatabasePair::to_follow(&SOURCE, &setup);
    pair.catch_up(&[]).succeeds();
    let edits = [
        "JSON_SET(@, '$.list[last-1]', 1e300, '$.pad', 'short')",
        r#"JSON_REPLACE(@, '$.list[2]."é \\"x"', 'new')"#,
        "JSON_REMOVE(@, '$.list[0]', '$.a')",
        "JSON_SET(@, '$.b', JSON_ARRAY(2.50), '$.list[7]', NULL)",
    ];
    let updates = edits.map(|edit| {
        format!(
            "UPDATE t SET n = n + 1, one = {}, two = {}",
            edit.replace('@', "one"),
            edit.replace('@', "two")
        )
    });
    pair.replays(
        &format!("SET binlog_row_value_options = PARTIAL_JSON; {}", updates.join("; ")),
        &[],
    );
    pair.assert_same("*");
}

#[test]
fn many_rows_of_a_table_without_a_key_change_at_once() {
    let columns = "n INT, f FLOAT, d DOUBLE, m DECIMAL(6,2), at DATETIME(3), span TIME(2), e ENUM('a', 'b'), name VARCHAR(9) CHARSET latin1";
    let values = "NULLIF(n % 700, 5), n % 700 / 7, n % 700 * 1e18, n % 700 / -3, '2024-01-01 00:00:00.5', '-1:00:00', 'b', ELT(1 + n % 3, 'é', 'É ')";
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!(
            "CREATE TABLE t ({columns}); INSERT INTO t SELECT {values} FROM {}",
            numbers(6300)
        ),
    );
    pair.catch_up(&[]).succeeds();
    pair.replays("DELETE FROM t WHERE name = _latin1 X'E9' LIMIT 1000; UPDATE t SET e = 'a' WHERE n < 400 OR n IS NULL LIMIT 2500", &[]);
    pair.assert_same("*");
}

#[test]
fn a_few_columns_of_many_rows_change_at_once() {
    let columns = "n BIGINT UNSIGNED, m DECIMAL(40,20), name VARCHAR(9), day DATE, f DOUBLE, at TIMESTAMP(3) NULL ON UPDATE NOW(3), twice INT AS (id * 2)";
    let rows = format!(
        "INSERT INTO t (id, f, at) SELECT n - 2500, 0, '2020-01-01' FROM {}",
        numbers(5000)
    );
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!("CREATE TABLE t (id INT PRIMARY KEY, {columns}); {rows}"),
    );
    pair.catch_up(&[]).succeeds();
    for change in [
        "n = 18446744073709551615 - ABS(id), m = id / 7e-9, at = at",
        "name = ELT(1 + ABS(id) % 5, 'a ', CHAR(39), CHAR(92), 'é'), day = IF(id > 0, '0000-00-00', NULL) WHERE id % 3 = 0",
        "n = IF(id = 5, n, 1), f = IF(id = 5, 1e-300, f), at = at",
    ] {
        pair.replays(&format!("SET sql_mode = ''; UPDATE t SET {change}"), &[]);
        assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
    }
}

#[test]
fn events_of_any_size_arrive_plain_and_compressed() {
    let pair = DatabasePair::to_follow(&SOURCE, "CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)");
    pair.catch_up(&[]).succeeds();
    let random = format!("SELECT n, RANDOM_BYTES(1024) FROM {}", numbers(18_000));
    for compression in ["OFF", "ON"] {
        let rows = format!(
            "TRUNCATE t; INSERT INTO t VALUES (-1, REPEAT('x', 17 << 20)); INSERT INTO t {random}"
        );
        pair.replays(&format!("SET binlog_transaction_compression = {compression}; {rows}"), &[]);
        pair.catch_up(&[]).succeeds().says(" 0 changes of rows applied");
    }
}

#[test]
fn cascading_deletes_keep_their_place_among_other_changes() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE, kind INT, KEY (kind)); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 4, 4); \
         CREATE TABLE child (id INT PRIMARY KEY, code INT, FOREIGN KEY (code) REFERENCES t (code) ON DELETE CASCADE); \
         CREATE TABLE loose (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE SET NULL); \
         INSERT INTO child SELECT id, code FROM t; INSERT INTO loose SELECT id FROM t",
    );
    pair.catch_up(&[]).succeeds();
    for change in [
        "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (5, 1, 0); INSERT INTO child VALUES (5, 1)",
        "DELETE FROM t WHERE id = 2; INSERT INTO child VALUES (2, 3); DELETE FROM loose WHERE t IS NULL",
        "DELETE FROM t WHERE id = 3; SET foreign_key_checks = 0; INSERT INTO child VALUES (6, 3)",
        "UPDATE child SET code = 1 WHERE id = 4; DELETE FROM t WHERE id = 4",
        "INSERT INTO t VALUES (8, 8, 0)",
        "DELETE FROM t WHERE id = 8; INSERT INTO t VALUES (8, 8, 0); INSERT INTO child VALUES (8, 8); \
         SET foreign_key_checks = 0; DELETE FROM t WHERE id = 8",
        "CREATE TABLE z (id INT PRIMARY KEY); INSERT INTO z VALUES (9); INSERT INTO t VALUES (9, 9, 0); INSERT INTO child VALUES (9, 9); \
         SET foreign_key_checks = 0; ALTER TABLE child ADD FOREIGN KEY (code) REFERENCES z (id) ON DELETE SET NULL",
        "DELETE FROM z; DELETE FROM t WHERE id = 9",
    ] {
        pair.replays(change, &[]);
    }
    assert_eq!(pair.at_target("SELECT id FROM child ORDER BY id"), "4\n5\n6\n8\n9");
}

#[test]
#[ignore = "needs MySQL 9"]
fn cascades_that_the_source_logs_are_not_run_again() {
    let server = logging_server(Flavour::Mysql9, &[]);
    let child = "CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE ON UPDATE CASCADE)";
    let pair = DatabasePair::to_follow(
        &server,
        &format!("{TABLE}; {child}; INSERT INTO child VALUES (1, 1), (2, 2)"),
    );
    pair.catch_up(&[]).succeeds();
    pair.replays("REPLACE INTO t VALUES (1, 10); UPDATE t SET id = 3 WHERE id = 2", &[]);
    pair.replays("DELETE FROM t WHERE id = 3", &[]);
}

#[test]
#[ignore = "needs MariaDB and its plugin file_key_management"]
fn mariadbs_own_columns_are_read_from_its_encrypted_log() {
    let keys = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&keys, format!("1;{}\n", "ab".repeat(32))).unwrap();
    let plugins =
        std::env::var("DATAX_TEST_MARIADB_PLUGINS").unwrap_or("/usr/lib/mysql/plugin".to_owned());
    let options = [
        &format!("--plugin-dir={plugins}"),
        "--plugin-load-add=file_key_management",
        &format!("--file-key-management-filename={}", keys.path().display()),
        "--encrypt-binlog",
        "--mysql56-temporal-format=OFF",
    ];
    let server = logging_server(Flavour::MariaDb, &options);
    let times = Vec::from_iter(
        (1..=6).map(|n| format!("t{n} TIME({n}), d{n} DATETIME({n}), s{n} TIMESTAMP({n}) NULL")),
    )
    .join(", ");
    let values =
        ["'-838:59:58.654321', '9999-12-31 23:59:58.123456', '2038-01-01 01:02:03.987654'"; 6]
            .join(", ");
    let addresses = [
        "::",
        "::1",
        "1:0:2:3:4:5:6:7",
        "1:0:0:2:0:0:3:0",
        "::1.2.3.4",
        "::ffff:1.2.3.0",
        "1:2:3:4:5:6:7:8",
        "fe80::",
    ];
    let rows = Vec::from_iter(
        addresses.map(|address| format!("(UUID(), '{address}', '10.0.0.0', {values})")),
    )
    .join(", ");
    for target in [&server, &INSERTING] {
        let pair = DatabasePair::new(&server, target, "");
        pair.at_source(&format!("CREATE TABLE t (id UUID, six INET6, four INET4, {times})"));
        pair.catch_up(&[]).succeeds();
        pair.replays(&format!("INSERT INTO t VALUES {rows}, {rows}; FLUSH BINARY LOGS"), &[]);
        pair.replays(
            "UPDATE t SET id = '00000000-0000-4000-8000-000000000000', t3 = '0:0:0.001'",
            &[],
        );
        pair.assert_same("*");
    }
    let pair = DatabasePair::new(&server, &server, "");
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, name TEXT UNIQUE, other BLOB UNIQUE)");
    pair.catch_up(&[]).succeeds();
    pair.replays(
        "INSERT INTO t VALUES (1, 'a', NULL), (2, NULL, 'b'); UPDATE t SET name = CONCAT('c', id)",
        &[],
    );
}

#[test]
#[ignore = "needs MariaDB"]
fn a_log_that_a_crash_has_torn_is_passed_and_its_tables_compared() {
    let mut server = logging_server(Flavour::MariaDb, &[]);
    let pair = DatabasePair::to_follow(&server, "CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)");
    pair.catch_up(&[]).succeeds();
    // The first cut falls inside an event, and the second takes just the commit.
    for (id, cut) in [(1, 50_000), (3, 31)] {
        pair.at_source(&format!(
            "INSERT INTO t VALUES ({id}, REPEAT('x', 100000)), ({id} + 1, REPEAT('y', 100000))"
        ));
        let name =
            pair.source.connect().unwrap().rows("SHOW MASTER STATUS").unwrap().remove(0).remove(0);
        let log = std::fs::OpenOptions::new()
            .write(true)
            .open(pair.at_source("SELECT @@datadir") + &name)
            .unwrap();
        log.set_len(log.metadata().unwrap().len() - cut).unwrap();
        server.crash(Duration::ZERO).unwrap();
        pair.at_source(&format!("INSERT INTO t VALUES (-{id}, '')"));
        pair.catch_up(&[]).succeeds().says("the source has crashed");
        assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
    }
}

#[test]
fn a_refusal_names_its_cause_and_a_short_retention_is_told() {
    let server =
        Server::local(Flavour::Mysql84, &["--server-id=0", "--binlog-expire-logs-seconds=600"])
            .unwrap();
    let pair = DatabasePair::to_follow(&server, TABLE);
    pair.catch_up(&[]).fails().says("SET GLOBAL server_id").never_says("GRANT");
    pair.at_source("SET GLOBAL server_id = 1");
    pair.catch_up(&[]).succeeds().says("keeps its binary log for only 10m");
}
