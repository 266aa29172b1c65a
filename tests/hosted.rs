//! Jobs on clusters, behind proxies, and on the newest servers.

use datax_testdb::{Flavour, Server};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, INSERTING, KEYED, KEYLESS, ProxiedJob, ROWS};

#[test]
fn what_a_cluster_or_a_proxy_refuses_for_now_is_tried_again() {
    for (code, text) in [(1047, "\x03COMMIT"), (3100, "\x03COMMIT"), (9001, "3000.....")] {
        let proxied = ProxiedJob::new(DatabasePair::inserting(), KEYED, KEYLESS);
        proxied.target.refuse(text, code);
        proxied.job.run().counts(ROWS, 0).says(&format!("MySQL error {code}"));
        proxied.assert_exact();
    }
}

#[test]
fn a_proxy_that_does_not_know_load_data_gets_inserts() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    proxied.target.refuse("LOAD DATA", 1047);
    proxied.job.run().counts(ROWS, 0).says("the target refused LOAD DATA LOCAL");
    proxied.assert_exact();
}

#[test]
fn a_login_that_cannot_read_fails_before_pre_sql() {
    let server = Server::local(Flavour::Mysql84, &["--mysql-native-password=ON"]).unwrap();
    let pair = DatabasePair::new(&server, &INSERTING, INSERT);
    pair.create(KEYED);
    pair.at_source(
        "CREATE USER bare IDENTIFIED WITH mysql_native_password; GRANT SELECT ON *.* TO bare",
    );
    pair.at_target("INSERT INTO t VALUES (1, 'kept')");
    let job = pair
        .job()
        .reader(json!({"username": "bare", "password": ""}))
        .writer(json!({"preSql": ["delete from t"]}));
    job.run().fails().says("needs a password that is not empty");
    assert_eq!(pair.at_target("SELECT v FROM t"), "kept");
}

#[test]
fn a_dirty_record_shows_no_value_that_a_digest_hides() {
    let pair = DatabasePair::inserting();
    pair.create("a VARCHAR(40), b VARCHAR(40), c VARCHAR(40)");
    pair.at_source("INSERT INTO t VALUES (CONCAT('sec', 'ret1'), 'x', 'secret2')");
    let step = |name, column, paras| json!({"name": name, "parameter": {"columnIndex": column, "paras": paras}});
    let digest = |column| step("dx_digest", column, json!(["md5", "toLowerCase"]));
    let steps = [digest(0), step("dx_replace", 1, json!(["5", "1", "*"])), digest(2)];
    let outcome = pair.job().tolerant().with("/job/content/0", json!({"transformer": steps})).run();
    outcome
        .succeeds()
        .says("past the end")
        .says("e52d98c459819a11775936d8dfbb7929")
        .never_says("secret");
}

#[test]
#[ignore = "needs MySQL 9"]
fn vectors_arrive_as_vectors_or_as_their_bytes() {
    let server = Server::local(Flavour::Mysql9, &["--local-infile=1"]).unwrap();
    for target in [&server, &*INSERTING] {
        let pair = DatabasePair::new(&server, target, INSERT);
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(3)); INSERT INTO t VALUES (1, STRING_TO_VECTOR('[1.5, -2, 9]')), (2, NULL)");
        pair.copy(&["--verify"]).succeeds().says("all 2 rows");
        pair.assert_same("id, HEX(v)");
        pair.job().writer(json!({"preSql": ["delete from t"]})).command(&["--verify"]).counts(2, 0);
        pair.assert_same("id, HEX(v)");
        pair.job().queries(&["select * from t"]).run().fails().says("CAST(... AS BINARY)");
    }
}
