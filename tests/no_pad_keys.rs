//! Under a NO PAD collation, a CHAR key can sort in its index otherwise than it compares.

use datax_testdb::{Fault, Flavour, Server};
use serde_json::json;

use crate::support::{DatabasePair, LOAD_DATA, ProxiedJob};

/// In the index, `00001<TAB>a` comes before `00001`.
const KEYS: &str =
    "CONCAT(LPAD(n DIV 2, 5, '0'), IF(n % 2, CONCAT(CHAR(9), 'a'), '')), RPAD(n, 600, '.')";

#[test]
#[ignore = "needs MariaDB"]
fn every_row_is_read_once_when_split_and_when_cut() {
    let server = Server::local(Flavour::MariaDb, &[]).unwrap();
    for collation in ["utf8mb4_nopad_bin", "utf8mb4_uca1400_nopad_ai_ci"] {
        let pair = DatabasePair::new(&server, &server, LOAD_DATA);
        pair.at_source(&format!(
            "CREATE TABLE t (k CHAR(9) COLLATE {collation} PRIMARY KEY, v TEXT)"
        ));
        pair.fill(20_000, KEYS);
        pair.at_source("ANALYZE TABLE t");
        pair.copy(&[]).succeeds();
        pair.assert_same("*");

        let proxied = ProxiedJob::over(pair).with(|job| {
            job.writer(json!({"preSql": ["truncate t"]}))
                .reader(json!({"splitPk": "k"}))
                .channels(3)
        });
        proxied.job.run().counts(20_000, 0);
        proxied.pair.assert_same("*");
        proxied.fault_reader(Fault::Cut).command(&["--resume"]).counts(20_000, 0);
        proxied.assert_exact();
    }
}

#[test]
fn a_mode_that_pads_char_keys_loses_no_row() {
    let server = Server::local(Flavour::Mysql84, &["--sql-mode=PAD_CHAR_TO_FULL_LENGTH"]).unwrap();
    let pair = DatabasePair::new(&server, &server, LOAD_DATA);
    pair.create("k CHAR(9) COLLATE utf8mb4_0900_bin PRIMARY KEY, v TEXT");
    pair.fill(5000, KEYS);
    let job = pair.job().reader(json!({"splitPk": "k"})).channels(8);
    job.run().counts(5000, 0).says("is read as one task");
    pair.assert_same("*");
}

#[test]
#[ignore = "needs MariaDB"]
fn no_table_is_created_whose_key_would_merge_replaced_rows() {
    let server = Server::local(Flavour::MariaDb, &[]).unwrap();
    let pair = DatabasePair::new(&server, &crate::support::LOADING, LOAD_DATA);
    pair.at_source("CREATE TABLE t (k VARCHAR(9) COLLATE cp1257_general_nopad_ci PRIMARY KEY); INSERT INTO t VALUES (''), (' ')");
    let job = pair.job().writer(json!({"writeMode": "replace"}));
    job.command(&["--create-table"]).fails().says("could merge rows");
    assert_eq!(pair.at_target("SHOW TABLES"), "");
}
