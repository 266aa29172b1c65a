//! Spare channels serve as extra writers wherever order cannot change the result.

use std::time::Duration;

use datax_testdb::Proxy;
use serde_json::json;

use crate::support::{DatabasePair, Job, Outcome, eventually};

const ONE_WRITER: &str = "finishes on one writer";

fn in_order(pair: &DatabasePair, columns: &str) -> Job {
    pair.job()
        .channels(4)
        .queries(&[format!("select {columns} from t order by seq")])
        .writer(json!({"batchSize": 100}))
}

fn extra_writers(job: &Job) -> serde_json::Value {
    job.plan()["groups"][0]["tasks"][0]["extraWriters"].clone()
}

#[test]
fn one_query_feeds_all_channels_and_the_plan_stays_that_of_datax() {
    for pair in DatabasePair::both() {
        pair.create("seq INT PRIMARY KEY, v TEXT");
        pair.fill(5000, "n, MD5(CONCAT(n))");
        let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
        let job =
            in_order(&pair, "*").writer(json!({"session": ["set sql_mode = 'STRICT_ALL_TABLES'"]}));
        assert_eq!(extra_writers(&job), 3);
        job.command(&["plan"]).says("extra writers: 3");
        let job = job.writing(json!({"jdbcUrl": pair.target.jdbc_url_at(&proxy.address)}));
        job.run()
            .counts(5000, 0)
            .says("start [1] channels for [1] tasks")
            .says(pair.path)
            .never_says(ONE_WRITER);
        // The check's, the guard's, the plan's, and four writers.
        assert_eq!(proxy.connections(), 3 + 4);
        pair.assert_same("*");
    }
}

#[test]
fn the_first_row_for_a_key_stays() {
    for pair in DatabasePair::both() {
        pair.create_unlike("seq INT, k INT", "seq INT, k INT PRIMARY KEY");
        // Each batch opens with the key that closes the batch before, so it races to take it first.
        pair.fill(3000, "n, IF(n % 100 = 0, n - 1, n)");
        in_order(&pair, "*").tolerant().run().counts(3000, 29);
        assert_eq!(pair.at_target("SELECT COUNT(*), SUM(seq = k) FROM t"), "2971|2970");
    }
}

#[test]
fn a_later_batch_that_blocks_an_earlier_one_gives_way() {
    for pair in DatabasePair::both() {
        pair.create_unlike("seq INT, k INT", "seq INT, k INT PRIMARY KEY");
        pair.fill(1000, "n, IF(n = 150, 99, n)");
        // The first batch is held at its first row while the second takes key 99.
        let mut blocker = pair.target.connect().unwrap();
        blocker.run("BEGIN; INSERT INTO t VALUES (0, 0)").unwrap();
        let child = in_order(&pair, "*").tolerant().start();
        let mut watcher = pair.target.connect().unwrap();
        watcher.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").unwrap();
        eventually("the second batch holds the key", || {
            watcher.value("SELECT seq FROM t WHERE k = 99").unwrap() == "150"
        });
        drop(blocker);
        Outcome::from(child).counts(1000, 1).says(ONE_WRITER);
        assert_eq!(pair.at_target("SELECT COUNT(*), SUM(seq = k) FROM t"), "999|999");
    }
}

#[test]
fn ids_generated_midway_are_those_of_one_writer() {
    for pair in DatabasePair::both() {
        pair.create_unlike("seq INT, id INT", "seq INT, id INT AUTO_INCREMENT PRIMARY KEY");
        pair.fill(2000, "n, IF(n = 550, NULL, 1000 * (n + 1))");
        in_order(&pair, "*").run().counts(2000, 0).says(ONE_WRITER);
        assert_eq!(pair.at_target("SELECT id FROM t WHERE seq = 550"), "550001");
    }
}

#[test]
fn a_target_that_allows_few_connections_still_gets_every_row() {
    let pair = DatabasePair::loading();
    pair.create("seq INT PRIMARY KEY");
    pair.fill(2000, "n");
    let user = crate::support::User::create(&pair.target, "ALL");
    pair.at_target(&format!("ALTER USER {} WITH MAX_USER_CONNECTIONS 3", user.name));
    in_order(&pair, "*").channels(8).writer(user.login()).run().counts(2000, 0).says(ONE_WRITER);
    pair.assert_same("*");
}

#[test]
fn where_order_matters_there_is_one_writer() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (seq INT)");
    let plain = "CREATE TABLE t (seq INT PRIMARY KEY, other INT)";
    for (table, parameters, reason) in [
        (plain, json!({"writeMode": "replace"}), "writeMode"),
        (plain, json!({"writeMode": "update"}), "writeMode"),
        (plain, json!({"writeMode": "insert ignore"}), "writeMode"),
        (plain, json!({"session": ["set @n = 0"]}), "session"),
        (plain, json!({"session": ["lock tables t write"]}), "session"),
        ("CREATE TABLE t (seq INT) ENGINE = MyISAM", json!({}), "InnoDB"),
        ("CREATE TABLE t (seq INT, id INT AUTO_INCREMENT KEY)", json!({}), "generates"),
        (
            "CREATE TABLE t (seq INT KEY, up INT, FOREIGN KEY (up) REFERENCES t (seq))",
            json!({}),
            "itself",
        ),
        (
            "CREATE TABLE t (seq INT); CREATE TRIGGER r BEFORE INSERT ON t FOR EACH ROW SET @n = 1",
            json!({}),
            "triggers",
        ),
    ] {
        pair.at_target(&format!("DROP TABLE IF EXISTS t; {table}"));
        let job = in_order(&pair, "seq").writer(json!({"column": ["seq"]})).writer(parameters);
        assert_eq!(extra_writers(&job), 0, "{table}");
        job.command(&["plan"]).says("no extra writers, because").says(reason);
    }
}

#[test]
fn dirty_rows_do_not_make_the_writers_block_each_other() {
    for pair in DatabasePair::both() {
        pair.create_unlike("seq INT, v INT", "seq INT PRIMARY KEY, v INT NOT NULL");
        pair.fill(10_000, "n, NULLIF(n % 100, 50)");
        let job = in_order(&pair, "*").writer(json!({"batchSize": 1000})).tolerant();
        job.run().counts(10_000, 100).never_says(ONE_WRITER);
    }
}

#[test]
fn no_batch_commits_after_the_one_that_exceeds_the_error_limit() {
    let pair = DatabasePair::loading();
    pair.create_unlike("seq INT, v INT", "seq INT PRIMARY KEY, v INT NOT NULL");
    pair.fill(3000, "n, NULLIF(n, 1050)");
    in_order(&pair, "*").channels(8).run().fails().says("errorLimit");
    assert_eq!(pair.at_target("SELECT COUNT(*), MAX(seq) FROM t"), "1099|1099");
}

#[test]
fn a_hidden_generated_key_counts_as_a_generated_id() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (seq INT)");
    pair.fill(1000, "n");
    pair.at_target("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (seq INT)");
    let hidden = "set show_gipk_in_create_table_and_information_schema = OFF";
    in_order(&pair, "seq").writer(json!({"session": [hidden]})).run().counts(1000, 0);
    assert_eq!(pair.at_target("SELECT SUM(my_row_id = seq + 1) FROM t"), "1000");
}
