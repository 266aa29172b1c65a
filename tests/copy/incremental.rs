//! `--incremental`.

use datax_testdb::{Flavour, Server};

use crate::support::{DatabasePair, LOAD_DATA, LOADING};

const FLAGS: [&str; 2] = ["--incremental", "changed"];
const COLUMNS: &str = "id INT PRIMARY KEY, v INT, changed DATETIME";
const MARK: &str = "SELECT mark FROM _datax_rs_watermarks WHERE table_name = 't'";

/// Row n has changed on the (n + 1)th of January.
fn pair() -> DatabasePair {
    let pair = DatabasePair::loading();
    pair.at_source(&format!("CREATE TABLE t ({COLUMNS})"));
    pair.fill(10, "n, 0, '2024-01-01' + INTERVAL n DAY");
    pair
}

#[test]
fn changed_tied_late_and_undated_rows_are_copied_again() {
    let pair = pair();
    pair.at_source("INSERT INTO t VALUES (20, 0, NULL), (21, 0, '2999-01-01')");
    pair.copy(&FLAGS).succeeds().says("Moved 12 rows");
    assert_eq!(pair.at_target(MARK), "2024-01-10 00:00:00");

    pair.at_source(
        "UPDATE t SET v = 1 WHERE id IN (9, 20); UPDATE t SET v = 2, changed = '2024-02-01' WHERE id = 0; \
         INSERT INTO t VALUES (30, 0, '2024-01-09 23:56:00')",
    );
    pair.copy(&[&FLAGS[..], &["--verify"]].concat()).succeeds().says("Moved 5 rows");
    pair.assert_same("*");
    assert_eq!(pair.at_target(MARK), "2024-02-01 00:00:00");
}

#[test]
fn a_failed_run_leaves_the_watermark() {
    let pair = pair();
    pair.copy(&FLAGS).succeeds();
    pair.at_source(
        "UPDATE t SET v = 999, changed = '2024-02-01' WHERE id = 0; UPDATE t SET changed = '2024-03-01' WHERE id = 1",
    );
    pair.at_target("ALTER TABLE t MODIFY v TINYINT");
    pair.copy(&FLAGS).fails();
    assert_eq!(pair.at_target(MARK), "2024-01-10 00:00:00");
    pair.at_target("ALTER TABLE t MODIFY v INT");
    pair.copy(&FLAGS).succeeds();
    pair.assert_same("*");
}

#[test]
fn tables_without_the_column_or_a_key_are_named_and_copied_whole() {
    let pair = pair();
    pair.at_source(
        "CREATE TABLE undated (id INT PRIMARY KEY); CREATE TABLE keyless (changed DATE); \
         INSERT INTO undated VALUES (1); INSERT INTO keyless VALUES ('2020-01-01'); \
         CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 5",
    );
    pair.copy(&["--incremental", "chagned"]).fails().says("check its name");
    for _ in 0..2 {
        pair.copy(&FLAGS)
            .succeeds()
            .says("undated: upserted whole each time")
            .says("keyless: emptied and copied whole each time")
            .says("trigger stamp: left out");
    }
    let counts = "SELECT (SELECT COUNT(*) FROM undated), (SELECT COUNT(*) FROM keyless)";
    assert_eq!(
        (pair.at_target(counts), pair.at_target("SHOW TRIGGERS")),
        ("1|1".into(), String::new())
    );

    pair.at_target("CREATE TRIGGER own BEFORE UPDATE ON t FOR EACH ROW SET NEW.v = 6");
    pair.copy(&FLAGS).fails().says("--fire-triggers");
}

#[test]
fn an_emptied_target_gets_every_row_again() {
    let pair = pair();
    pair.copy(&FLAGS).succeeds();
    pair.at_target("TRUNCATE t");
    pair.copy(&FLAGS).succeeds();
    pair.assert_same("*");
}

#[test]
fn watermarks_of_format_1_are_continued() {
    let pair = pair();
    let source = &pair.source;
    let fixture = include_str!("../fixtures/watermarks-format-1.sql")
        .replace("{{host}}", &source.address.host)
        .replace("{{port}}", &source.address.port.to_string())
        .replace("{{database}}", &source.name);
    pair.at_target(&format!(
        "{fixture} CREATE TABLE t ({COLUMNS}); INSERT INTO t VALUES (0, 0, NULL)"
    ));
    pair.copy(&FLAGS).succeeds();
    assert_eq!(pair.at_target("SELECT GROUP_CONCAT(id ORDER BY id) FROM t"), "0,4,5,6,7,8,9");

    pair.at_target("UPDATE _datax_rs_watermarks SET format = 2");
    pair.copy(&FLAGS).fails().says("is in format 2");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_row_from_the_hour_that_a_clock_repeats_is_copied() {
    let server = Server::local(Flavour::MariaDb, &[]).unwrap();
    // New York's offsets around 3 November 2024, 06:00 UTC.
    let zone = "USE mysql; INSERT INTO time_zone VALUES (1, 'N'); INSERT INTO time_zone_name VALUES ('Eastern', 1); \
        INSERT INTO time_zone_transition_type VALUES (1, 0, -14400, 1, 'EDT'), (1, 1, -18000, 0, 'EST'); \
        INSERT INTO time_zone_transition VALUES (1, 1710054000, 0), (1, 1730613600, 1); \
        SET GLOBAL time_zone = 'Eastern'";
    server.connect().unwrap().run(zone).unwrap();
    let pair = DatabasePair::new(&server, &LOADING, LOAD_DATA);
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, changed DATETIME DEFAULT NOW())");
    for (id, instant) in [(1, 1_730_613_540), (2, 1_730_614_200)] {
        pair.at_source(&format!("SET timestamp = {instant}; INSERT INTO t (id) VALUES ({id})"));
        pair.copy(&FLAGS).succeeds();
    }
    assert_eq!(pair.at_target("SELECT TIME(changed) FROM t ORDER BY id"), "01:59:00\n01:10:00");
}

#[test]
fn unique_values_may_be_swapped_moved_and_taken_from_a_deleted_row() {
    for pair in DatabasePair::both() {
        let columns = "id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, changed DATETIME";
        pair.create_unlike(columns, &format!("{columns}, own INT"));
        pair.fill(6, "n, CONCAT('e', n), '2024-01-01' + INTERVAL n DAY");
        pair.copy(&FLAGS).succeeds();
        pair.at_target(
            "UPDATE t SET own = id; INSERT INTO t VALUES (99, 'own', NULL, 99); \
             CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); \
             INSERT INTO child VALUES (0), (1), (3)",
        );
        let give = |id, email| {
            format!("UPDATE t SET email = '{email}', changed = '2024-02-01' WHERE id = {id}")
        };
        let swap = [give(0, "-"), give(1, "e0"), give(0, "e1")].join(";");
        let move_down = [give(3, "new"), give(2, "e3")].join(";");
        let reuse = "DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (7, 'e4', '2024-02-01')";
        pair.at_source(&format!("{swap}; {move_down}; {reuse}"));
        pair.copy(&FLAGS).succeeds().says("rows that the source lacks were deleted");
        assert_eq!(
            pair.at_target(
                "SELECT GROUP_CONCAT(CONCAT_WS(':', id, email, own) ORDER BY id) FROM t"
            ),
            "0:e1:0,1:e0:1,2:e3:2,3:new:3,5:e5:5,7:e4,99:own:99"
        );
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM child"), "3");
    }
}
