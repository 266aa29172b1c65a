//! `verify SRC_URL DST_URL --repair` writes only the rows that differ.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use super::verify;
use crate::support::{DatabasePair, Outcome, ProxiedJob, User, datax, eventually};

const AUDITED: &str = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); CREATE TABLE audit (what VARCHAR(9)); \
    CREATE TRIGGER loud BEFORE INSERT ON t FOR EACH ROW BEGIN SET NEW.v = CONCAT(NEW.v, '!'); INSERT INTO audit VALUES (NEW.v); END; \
    INSERT INTO t VALUES (1, 'a'), (2, 'b')";

fn repair_until(job: &ProxiedJob, text: &'static str) -> Child {
    job.target.hold(text);
    let urls = [job.pair.source.url(), job.pair.target.url_at(&job.target.address)];
    let child =
        datax().arg("verify").args(urls).arg("--repair").stdout(Stdio::null()).spawn().unwrap();
    eventually(text, || job.target.is_holding());
    child
}

#[test]
fn swapped_unique_values_are_repaired_and_no_cascade_fires() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, n INT, \
           at TIMESTAMP NOT NULL DEFAULT '2020-01-01 00:00:00' ON UPDATE CURRENT_TIMESTAMP); \
         CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE); \
         INSERT INTO t (id, email, n) VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0), (4, 'd', 0); INSERT INTO child VALUES (1, 1), (2, 2)",
    );
    pair.at_target(
        "UPDATE t SET email = NULL WHERE id = 1; UPDATE t SET email = 'a' WHERE id = 2; UPDATE t SET email = 'b' WHERE id = 1; \
         UPDATE t SET id = 9 WHERE id = 3; UPDATE t SET n = 1, at = at WHERE id = 4",
    );
    pair.verify(&["--repair"])
        .succeeds()
        .says("Repaired t: 1 rows inserted, 3 updated, 1 deleted.")
        .never_says("Repaired child");
    pair.assert_same("*");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM child"), "2");
}

#[test]
fn text_keys_and_duplicates_without_a_key_are_repaired() {
    for (key, rows, damage, counts) in [
        (
            ", PRIMARY KEY (k, n)",
            "('a', 1), ('b', 1), ('it''s', 2)",
            "UPDATE t SET k = 'A' WHERE k = 'a'; UPDATE t SET n = 3 WHERE n = 2",
            "2 rows inserted, 0 updated, 2 deleted",
        ),
        (
            "",
            "('a', 1), ('a', 1), ('a', 1), ('A', 1), ('b', NULL), ('c', 2), ('c', 2)",
            "INSERT INTO t VALUES ('A', 1), ('a ', 1), ('b', NULL), ('b', NULL); DELETE FROM t WHERE k = 'c'",
            "2 rows inserted, 0 updated, 4 deleted",
        ),
    ] {
        let pair = DatabasePair::copy_of(&format!(
            "CREATE TABLE t (k VARCHAR(9), n INT{key}); INSERT INTO t VALUES {rows}"
        ));
        pair.at_target(damage);
        pair.verify(&["--repair"]).succeeds().says(counts);
        pair.assert_same("*");
    }
}

#[test]
fn a_value_of_more_than_half_a_packet_is_repaired() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB, note MEDIUMTEXT CHARACTER SET utf8mb4)",
    );
    pair.at_source("INSERT INTO t VALUES (1, REPEAT(X'00FF', 17000000), REPEAT('晚', 200000)), (2, REPEAT('a', 50000), '')");
    pair.verify(&["--repair"]).succeeds().says("2 rows inserted");
    pair.assert_same("id, MD5(body), MD5(note)");
}

#[test]
fn the_sources_triggers_do_not_fire_and_any_other_is_refused() {
    let pair = DatabasePair::copy_of(AUDITED);
    pair.at_target("DELETE FROM t WHERE id = 1");
    pair.verify(&["--repair"]).succeeds().says("1 rows inserted");
    pair.assert_same("*");
    pair.at_target("INSERT INTO t VALUES (3, 'c')");
    assert_eq!(pair.at_target("SELECT GROUP_CONCAT(what ORDER BY 1) FROM audit"), "a!,b!,c!");
    assert_eq!(pair.at_target("SHOW TABLES"), "audit\nt");

    pair.at_target(
        "CREATE TRIGGER own AFTER DELETE ON t FOR EACH ROW INSERT INTO audit VALUES ('gone')",
    );
    pair.verify(&["--repair"])
        .fails()
        .says("Nothing was repaired")
        .says("t: has triggers")
        .never_says("--fire-triggers");
    assert_eq!(
        pair.at_target("SELECT COUNT(*) FROM t UNION ALL SELECT COUNT(*) FROM audit"),
        "3\n3"
    );
}

#[test]
fn a_repair_that_is_killed_is_finished_by_the_next_with_its_triggers() {
    let job = ProxiedJob::over(DatabasePair::copy_of(AUDITED));
    job.pair.at_target("DELETE FROM t");
    let mut child = repair_until(&job, "INSERT INTO `t`");
    job.pair.copy(&["--if-exists", "truncate"]).fails().says("another copy has its table");
    child.kill().unwrap();
    child.wait().unwrap();
    job.target.release();
    job.pair.verify(&[]).fails().says("trigger loud: missing");
    job.pair.verify(&["--repair"]).succeeds().says("has its triggers again");
    job.pair.assert_same("*");
    assert_eq!(
        ["SHOW TABLES", "SELECT COUNT(*) FROM audit"].map(|query| job.pair.at_target(query)),
        ["audit\nt", "2"]
    );
}

#[test]
fn a_script_changes_nothing_until_it_is_run() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE `a``;\nb` (n INT); CREATE TABLE t (id INT PRIMARY KEY, v TEXT, at TIMESTAMP NULL); \
         INSERT INTO t VALUES (1, '''; DROP TABLE t; -- \\\\', '2024-01-01'), (2, '', NULL); INSERT INTO `a``;\nb` VALUES (1)",
    );
    pair.at_target(
        "DELETE FROM t WHERE id = 1; UPDATE t SET v = NULL; INSERT INTO `a``;\nb` VALUES (1)",
    );
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("repair.sql");
    let flags = ["--repair", "--sql", path.to_str().unwrap()];
    pair.verify(&flags).fails().says("nothing was changed");
    assert_eq!(pair.at_target("SELECT COUNT(*), COUNT(v) FROM t"), "1|0");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let script = std::fs::read_to_string(&path).unwrap();
    pair.at_target(&format!(
        "SET time_zone = '+05:00', sql_mode = 'NO_BACKSLASH_ESCAPES'; {}",
        script.trim_end()
    ));
    pair.verify(&flags).succeeds();
    pair.assert_same("*");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "");
}

#[test]
fn a_repair_refuses_its_own_source_and_values_that_do_not_fit() {
    let pair = DatabasePair::copy_of(
        "CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(5,2)); INSERT INTO t VALUES (1, 1.25)",
    );
    verify(&pair.source, &pair.source, &["--repair"]).fails().says("onto itself");
    pair.at_target("ALTER TABLE t MODIFY v DECIMAL(5,1); UPDATE t SET v = 7");
    pair.verify(&["--repair"]).fails().says("v (decimal(5,1)) cannot hold exactly");
    assert_eq!(pair.at_target("SELECT v FROM t"), "7.0");
}

#[test]
fn a_repair_refuses_a_document_of_which_json_would_drop_a_value() {
    let pair = DatabasePair::copy_of(
        r#"CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, '{"a": 1, "a": 2}')"#,
    );
    pair.at_target("DELETE FROM t; ALTER TABLE t MODIFY v JSON");
    pair.verify(&["--repair"]).fails().says(r#"v: an object has the key "a" twice"#);
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn more_changed_rows_than_memory_holds_are_counted_and_repaired() {
    // With the keys in another order on each side, no row meets its counterpart in time.
    for order in ["id", "id DESC"] {
        let pair = DatabasePair::inserting();
        pair.at_source("CREATE TABLE t (id INT, n INT, v TEXT, PRIMARY KEY (id))");
        pair.fill(12_000, "n, n, REPEAT(MD5(n), 40)");
        pair.copy(&[]).succeeds();
        pair.at_target(&format!(
            "UPDATE t SET n = -1 WHERE id % 10 > 0; DELETE FROM t WHERE id % 1000 = 0; \
             ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY ({order})"
        ));
        pair.verify(&["--repair", "--channels", "8"])
            .says("12 rows inserted, 10800 updated, 0 deleted");
        pair.assert_same("*");
    }
}

#[test]
fn a_repair_in_bulk_needs_no_insert_and_fires_no_insert_trigger() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE t (id CHAR(9) PRIMARY KEY, v INT)");
    pair.fill(200, "n, n");
    pair.copy(&[]).succeeds();
    pair.at_target("UPDATE t SET v = -5");
    let writer = User::create(&pair.target, "SELECT, UPDATE, TRIGGER");
    let arguments = ["verify", &pair.source.url(), &writer.url(&pair.target), "--repair"];
    Outcome::from(datax().args(arguments).output().unwrap()).succeeds().says("200 updated");
    pair.assert_same("*");

    pair.at_target(
        "UPDATE t SET v = -5; CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.v = -1",
    );
    pair.verify(&["--repair"]).says("200 updated");
    pair.assert_same("*");
}

#[test]
fn an_upsert_in_bulk_keeps_the_dates_in_equal_json_and_the_empty_member_of_a_set() {
    let pair = DatabasePair::inserting();
    let members = String::from_iter((2..64).map(|number| format!(",'m{number}'")));
    pair.create(&format!("id CHAR(9) PRIMARY KEY, w FLOAT, j JSON, s SET('a',''{members})"));
    let rows = |w: u8| {
        format!(
            "INSERT INTO t SELECT n, {w}, JSON_OBJECT('d', DATE'2024-01-02', 'b', IF(n = 0, {w}, 0)), IF(n % 2, 2, (1 << 63) + 3) FROM {}",
            crate::support::numbers(100)
        )
    };
    pair.at_source(&rows(1));
    pair.at_target(&rows(2));
    pair.verify(&["--repair"]).succeeds().says("100 updated");
    pair.assert_same(
        "id, w, j, CAST(s AS UNSIGNED), IF(id = '0', '', JSON_TYPE(JSON_EXTRACT(j, '$.d')))",
    );
    pair.at_target("UPDATE t SET w = 3, s = 1");
    pair.copy(&["--if-exists", "upsert"]).succeeds();
    pair.assert_same("id, w, CAST(s AS UNSIGNED)");
}

#[test]
fn several_connections_update_a_table_beside_its_deletes_and_inserts() {
    for key in ["INT", "CHAR(9)"] {
        let pair = DatabasePair::inserting();
        pair.at_source(&format!(
            "CREATE TABLE t (id {key} PRIMARY KEY, u INT UNIQUE, v INT, KEY (v))"
        ));
        pair.fill(45_000, "n, n, n");
        pair.copy(&[]).succeeds();
        pair.at_target("UPDATE t SET v = -1; DELETE FROM t WHERE u < 10; INSERT INTO t VALUES (-1, 5, 0); UPDATE t SET u = 6 WHERE u = 20");
        pair.verify(&["--repair", "--channels", "4"])
            .succeeds()
            .says("10 rows inserted, 44990 updated, 1 deleted");
        pair.assert_same("*");
    }
}
