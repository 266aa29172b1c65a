//! Every column type is replayed from each server's log, with no repair to fall back on.

use datax_testdb::{Flavour, Server};

use super::{SOURCE, contents, logging_server};
use crate::support::{DatabasePair, INSERT, INSERTING};
use crate::verify::mutations::{NEIGHBOURS, SESSION};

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
    pair.catch_up(&[]).succeeds();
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
        pair.catch_up(&[]).succeeds().never_says("will be compared");
        let copied = target.database().unwrap();
        crate::copy::copy(&pair.source, &copied, &[]).succeeds();
        assert_eq!(contents(&pair.target, ""), contents(&copied, ""));
    }
}

#[test]
fn every_kind_of_value_is_replayed_as_a_copy_would_write_it() {
    replay_all(&SOURCE, &INSERTING);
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
    let pair = DatabasePair::new(&servers[1], &servers[1], INSERT);
    pair.at_source("CREATE TABLE t (id UUID PRIMARY KEY, six INET6, four INET4)");
    pair.catch_up(&[]).succeeds();
    pair.at_source(
        "INSERT INTO t VALUES ('123e4567-e89b-12d3-a456-426614174000', 'fe80::', '10.0.0.0')",
    );
    pair.catch_up(&[]).succeeds().never_says("will be compared");
    pair.assert_same("*");
}
