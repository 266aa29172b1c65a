//! Every column type is replayed from each server's log, with no repair to fall back on.

use datax_testdb::{Flavour, Server};

use super::{SOURCE, contents, logging_server};
use crate::kept_values::DOCUMENTS;
use crate::support::{DatabasePair, INSERT, INSERTING};
use crate::verify::mutations::{NEIGHBOURS, SESSION, flags_for};

/// A type and two of its values.
type Kind = (&'static str, &'static str, &'static str);

const MORE: &[Kind] = &[
    ("MEDIUMINT", "-1", "-8388608"),
    ("DECIMAL(20,11)", "-100000000.00000000001", "-0.5"),
    ("DECIMAL(9,9)", "-0.000000001", "0"),
    ("TIME(1)", "'-00:00:00.3'", "'-300:10:20.9'"),
    ("TIME(4)", "'-1:02:03.4567'", "'838:59:59'"),
    ("TIMESTAMP(3) NULL", "'0000-00-00'", "'2038-01-19 03:14:07.999'"),
    ("CHAR(100) CHARACTER SET utf8mb4", "REPEAT('🚢', 100)", "'a\\nb'"),
    ("CHAR(3) CHARACTER SET utf32", "'a'", "''"),
    ("BIT(9)", "256", "1"),
    (
        "JSON",
        "'[1e300, 1.5e-20, 0.25, -7, 70000, 18446744073709551615, true, {\"\\\\n\": \"\\\\u0001é\"}]'",
        "JSON_ARRAY(REPEAT('x', 70000), 1, 70000)",
    ),
    (
        "JSON",
        "JSON_OBJECT('', 1.10, 'b', JSON_ARRAY(1.0, 0.9999999999999999e0))",
        "JSON_ARRAY(-12345678901234567890.123456789)",
    ),
];

fn replay_all(source: &Server, target: &Server) {
    let pair = DatabasePair::new(source, target, INSERT);
    let kinds = || NEIGHBOURS.iter().chain(MORE).enumerate();
    let list = |part: &dyn Fn(usize, &Kind) -> String| {
        kinds().map(|(at, kind)| part(at, kind)).collect::<Vec<_>>().join(", ")
    };
    let columns = list(&|at, kind| format!("c{at} {}", kind.0));
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, {columns}); CREATE TABLE keyless (id INT, {columns})"
    ));
    let flags = flags_for(&pair.source, &pair.target);
    pair.catch_up(flags).succeeds();
    let (first, second) = (list(&|_, kind| kind.1.to_owned()), list(&|_, kind| kind.2.to_owned()));
    let to_second = list(&|at, kind| format!("c{at} = {}", kind.2));
    for change in [
        format!("INSERT INTO @ VALUES (1, {first}), (2, {first}), (3, {second}), (4, {second})"),
        format!(
            "UPDATE @ SET {to_second} WHERE id = 1; XA START 'x'; DELETE FROM @ WHERE id = 3; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'; FLUSH BINARY LOGS"
        ),
    ] {
        for table in ["t", "keyless"] {
            pair.at_source(&format!(
                "{SESSION}; {}",
                change.replace('@', table).replace("'x';", &format!("'{}';", pair.source.name))
            ));
        }
        pair.catch_up(flags).succeeds().never_says("will be compared");
        let copied = target.database().unwrap();
        crate::copy::copy(&pair.source, &copied, flags).succeeds();
        assert_eq!(contents(&pair.target, ""), contents(&copied, ""));
    }
}

#[test]
fn every_kind_of_value_is_replayed_as_a_copy_would_write_it() {
    // An open XA transaction would cost another test's new follower a repair.
    replay_all(&logging_server(Flavour::Mysql84, &[]), &INSERTING);
}

#[test]
#[ignore = "needs MariaDB, and MySQL 5.7 and 9"]
fn every_server_is_a_source_and_a_target() {
    let servers = std::thread::scope(|scope| {
        [
            (Flavour::Mysql57, &["--binlog-checksum=NONE"][..]),
            (Flavour::MariaDb, &["--log-bin-compress", "--log-bin-compress-min-len=600"]),
            (
                Flavour::Mysql9,
                &[
                    "--gtid-mode=ON",
                    "--enforce-gtid-consistency=ON",
                    "--binlog-transaction-compression=ON",
                ],
            ),
        ]
        .map(|(flavour, options)| scope.spawn(move || logging_server(flavour, options)))
        .map(|starting| starting.join().unwrap())
    });
    for (from, to) in [(0, 0), (0, 2), (1, 1), (1, 0), (2, 1), (2, 0)] {
        println!("from server {from} to server {to}");
        replay_all(&servers[from], &servers[to]);
    }
    replay_error_values(&servers[0], &servers[1]);
    let pair = DatabasePair::new(&servers[1], &servers[1], INSERT);
    pair.at_source("CREATE TABLE t (id UUID PRIMARY KEY, six INET6, four INET4)");
    pair.catch_up(&[]).succeeds();
    pair.at_source(
        "INSERT INTO t VALUES ('123e4567-e89b-12d3-a456-426614174000', 'fe80::', '10.0.0.0')",
    );
    pair.catch_up(&[]).succeeds().never_says("will be compared");
    pair.assert_same("*");
}

fn replay_error_values(source: &Server, target: &Server) {
    let pair = DatabasePair::new(source, target, INSERT);
    let columns = "e ENUM('', 'y') NOT NULL, v INT";
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, {columns}); CREATE TABLE keyless (id INT, {columns}); \
         CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON UPDATE CASCADE)"
    ));
    pair.catch_up(&[]).succeeds();
    for change in [
        "INSERT INTO @ VALUES (1, 'z', 0), (2, '', 0), (3, 'y', 0), (4, 'z', 0), (5, 'z', 0)",
        "UPDATE @ SET e = 'z', v = 1 WHERE id IN (1, 3); DELETE FROM @ WHERE id = 4; UPDATE @ SET id = 6 WHERE id = 5",
    ] {
        for table in ["t", "keyless"] {
            pair.at_source(&format!("SET sql_mode = ''; {}", change.replace('@', table)));
        }
        pair.catch_up(&[]).succeeds().never_says("will be compared");
    }
    for table in ["t", "keyless"] {
        let positions = pair.at_target(&format!("SELECT id, e + 0 FROM {table} ORDER BY id"));
        assert_eq!(positions, "1|0\n2|1\n3|0\n6|0");
    }
}

#[test]
fn an_enums_error_value_is_replayed() {
    replay_error_values(&SOURCE, &INSERTING);
}

#[test]
fn a_replayed_document_prints_as_in_the_source() {
    for key in ["PRIMARY KEY", ""] {
        let pair =
            DatabasePair::to_follow(&SOURCE, &format!("CREATE TABLE t (id INT {key}, doc JSON)"));
        pair.catch_up(&[]).succeeds();
        let rows = DOCUMENTS.iter().enumerate().map(|(id, document)| format!("({id}, {document})"));
        let insert = format!("INSERT INTO t VALUES {}", rows.collect::<Vec<_>>().join(","));
        for change in [&insert, "UPDATE t SET doc = JSON_ARRAY(doc, 2.20)"] {
            pair.at_source(change);
            pair.catch_up(&[]).succeeds().never_says("will be compared");
            pair.assert_same("*");
        }
    }
}

#[test]
fn a_follower_stops_at_a_day_that_the_target_computes_otherwise() {
    for key in ["PRIMARY KEY", ""] {
        let table = format!(
            "CREATE TABLE t (local_day DATE AS (DATE(at)) STORED, id INT {key}, at TIMESTAMP NULL)"
        );
        let pair = DatabasePair::to_follow(&SOURCE, &table);
        pair.catch_up(&[]).succeeds();
        let insert = |rows| {
            pair.at_source(&format!(
                "SET time_zone = '+08:00'; INSERT INTO t (id, at) VALUES {rows}"
            ))
        };
        insert("(1, '2024-03-01 12:00:00'), (2, NULL)");
        pair.catch_up(&[]).succeeds().never_says("will be compared");
        insert("(3, '2024-03-01 02:00:00')");
        pair.catch_up(&[]).fails().says("t.local_day depends on the session's time zone");
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "2");
        pair.at_target("ALTER TABLE t MODIFY local_day DATE");
        pair.catch_up(&[]).succeeds();
        pair.assert_same("local_day, id");
    }
}

#[test]
fn the_empty_member_of_a_set_is_copied_followed_compared_and_repaired() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, s SET('', 'a'), v INT);
        INSERT INTO t VALUES (0, 0, 0), (1, 1, 0), (2, 2, 0), (3, 3, 0), (4, NULL, 0)",
    );
    let bits = || pair.at_target("SELECT GROUP_CONCAT(IFNULL(s + 0, 'null') ORDER BY id) FROM t");
    pair.copy(&["--verify"]).succeeds();
    assert_eq!(bits(), "0,1,2,3,null");
    pair.at_target("UPDATE t SET s = 2 WHERE id = 3; UPDATE t SET s = 1 WHERE id = 0");
    pair.verify(&[]).fails().says("2 changed");
    pair.verify(&["--repair"]).succeeds();
    assert_eq!(bits(), "0,1,2,3,null");
    pair.catch_up(&["--if-exists", "truncate"]).succeeds();
    pair.at_source("UPDATE t SET v = 1");
    pair.catch_up(&[]).succeeds().never_says("repaired");
    assert_eq!(bits(), "0,1,2,3,null");
}
