//! A job keeps each value, or says that the target has changed it.

use datax_testdb::{Flavour, Server};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, LOADING};

#[test]
fn a_renumbered_id_is_warned_of() {
    for pair in DatabasePair::both() {
        pair.create_unlike("id INT", "id INT AUTO_INCREMENT PRIMARY KEY");
        pair.at_source("INSERT INTO t VALUES (0)");
        pair.job().run().counts(1, 0).says("An id 0 in id is renumbered");
        let keeping = json!({"session": ["set sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"]});
        pair.job().writer(keeping).run().counts(1, 0).never_says("renumbered");
        assert_eq!(pair.at_target("SELECT id FROM t ORDER BY id"), "0\n1");
    }
}

#[test]
#[ignore = "needs MariaDB"]
fn an_empty_string_stays_where_mariadb_would_make_it_null() {
    let server = Server::local(Flavour::MariaDb, &["--sql-mode=EMPTY_STRING_IS_NULL"]).unwrap();
    for local_infile in [0, 1] {
        let pair = DatabasePair::new(&LOADING, &server, INSERT);
        pair.at_target(&format!("SET GLOBAL local_infile = {local_infile}"));
        pair.create("id INT, a VARCHAR(5), b VARBINARY(5), c TEXT NOT NULL");
        pair.at_source("INSERT INTO t VALUES (1, '', '', ''), (2, NULL, NULL, 'c')");
        pair.job().run().counts(2, 0);
        pair.assert_same("*");
    }
}

#[test]
fn a_zero_date_with_a_time_becomes_null_as_any_zero_date() {
    for pair in DatabasePair::both() {
        pair.create("at DATETIME");
        pair.fill(1, "'0000-00-00 12:00:00'");
        let strict = json!({"session": ["set sql_mode = 'TRADITIONAL'"]});
        pair.job().writer(strict).run().counts(1, 0).says("written as NULL");
        assert_eq!(pair.at_target("SELECT at FROM t"), "NULL");
    }
}

#[test]
fn a_source_that_buffers_results_keeps_its_partial_dates() {
    let options = ["--sql-mode=NO_ZERO_IN_DATE,STRICT_ALL_TABLES"];
    let source = Server::local(Flavour::Mysql84, &options).unwrap();
    let pair = DatabasePair::new(&source, &LOADING, INSERT);
    pair.create("d DATE NOT NULL");
    pair.fill(1, "'2024-00-15'");
    pair.at_source("SET GLOBAL sql_buffer_result = 1");
    pair.job().writer(json!({"session": ["set sql_mode = ''"]})).run().counts(1, 0);
    assert_eq!(pair.at_target("SELECT d FROM t"), "2024-00-15");
}
