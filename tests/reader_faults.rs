//! A reader that loses its connection continues after its last row, or says why it cannot.

use std::time::Duration;

use datax_testdb::{Direction, Fault};
use serde_json::json;

use crate::support::{DatabasePair, KEYED, KEYLESS, Outcome, ProxiedJob, ROWS, User};

const CONTINUES: &str = "continues after its last row";

#[test]
fn a_keyed_table_continues_with_or_without_split_pk() {
    for channels in [1, 3] {
        for proxied in ProxiedJob::both(KEYED, KEYLESS) {
            let user = User::create(&proxied.pair.source, "SELECT");
            let job =
                proxied.fault_reader(Fault::Cut).clone().channels(channels).reader(user.login());
            job.reader(json!({"splitPk": "id"})).run().counts(ROWS, 0).says(CONTINUES);
            proxied.assert_exact();
        }
    }
}

#[test]
fn a_source_that_is_silent_or_away_is_asked_again() {
    for fault in [Fault::Silence, Fault::Outage(Duration::from_secs(1))] {
        for proxied in ProxiedJob::both(KEYED, KEYLESS) {
            let url =
                proxied.pair.source.jdbc_url_at(&proxied.source.address) + "&socketTimeout=2000";
            proxied
                .fault_reader(fault)
                .clone()
                .reading(json!({"jdbcUrl": url}))
                .run()
                .counts(ROWS, 0)
                .says(CONTINUES);
            proxied.assert_exact();
        }
    }
}

#[test]
fn every_usable_kind_of_key_marks_its_place_exactly() {
    let keys = [
        (
            "a VARCHAR(20), b INT, PRIMARY KEY (a, b)",
            "ELT(1 + n % 5, 'a', 'A ', 'ä', 'b\\\\''', ''), n",
            None,
        ),
        (
            "a VARCHAR(20) CHARACTER SET gbk NOT NULL UNIQUE, b INT",
            "CONCAT('中', CRC32(n)), n",
            None,
        ),
        ("a VARBINARY(20) PRIMARY KEY, b INT", "UNHEX(HEX(CRC32(n))), n", None),
        (
            "a DECIMAL(40,20) PRIMARY KEY, b INT",
            "1000000000000000000 + n * 0.00000000000000000001, n",
            None,
        ),
        (
            "a BIGINT UNSIGNED, b INT, PRIMARY KEY (a DESC)",
            "18446744073709551615 - CAST(n AS UNSIGNED), n",
            None,
        ),
        (
            "a DATETIME(6), b INT, PRIMARY KEY (a, b)",
            "ELT(1 + n % 3, '0000-00-00', '2024-02-00', '2024-02-29 01:02:03.000004'), n",
            None,
        ),
        (
            "a DATE, b TIME(6), PRIMARY KEY (a, b)",
            "ELT(1 + n % 2, '0000-00-00', '2024-02-29'), SEC_TO_TIME(n * 100.000001 - 200000)",
            None,
        ),
        ("a INT, b INT PRIMARY KEY, KEY (a)", "IF(n % 2, NULL, n % 7), n", Some("a")),
    ];
    for (columns, values, split_key) in keys {
        let pair = DatabasePair::loading();
        pair.at_source(&format!("CREATE TABLE t (v VARCHAR(200), {columns})"));
        pair.at_target("CREATE TABLE t (v VARCHAR(200))");
        pair.fill(ROWS, &format!("RPAD(n, 190, '.'), {values}"));
        let reader = json!({"column": ["v"], "splitPk": split_key});
        let proxied = ProxiedJob::over(pair)
            .with(|job| job.channels(1 + usize::from(split_key.is_some())).reader(reader));
        for bytes in [200_000, 600_000, 950_000] {
            proxied.pair.at_target("DELETE FROM t");
            proxied.source.inject(Fault::Cut, Direction::ToClient, bytes);
            proxied.job.run().counts(ROWS, 0).says(CONTINUES);
            proxied.pair.assert_same("v");
        }
    }
}

#[test]
fn an_alias_that_hides_the_key_does_not_change_the_order() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let columns = json!({"column": ["crc32(id) % 1000 as id", "v"], "where": "v not like '%@%'"});
    proxied.fault_reader(Fault::Cut).clone().reader(columns).run().counts(ROWS, 0).says(CONTINUES);
    proxied.pair.assert_same("v");
}

#[test]
fn a_task_without_a_usable_key_fails_and_says_why() {
    let cases = [
        (KEYLESS, json!({}), "has no unique key"),
        ("id INT UNIQUE, v VARCHAR(200)", json!({}), "has no unique key"),
        ("id FLOAT PRIMARY KEY, v VARCHAR(200)", json!({}), "floating-point"),
        ("id INT, v VARCHAR(200), PRIMARY KEY (v(20))", json!({}), "prefix"),
        (KEYED, json!({"column": ["distinct id", "v"]}), "DISTINCT"),
        (KEYED, json!({"column": ["@n := id", "v"]}), "variable"),
    ];
    for (columns, reader, why) in cases {
        for proxied in ProxiedJob::both(columns, KEYLESS) {
            let job = proxied.fault_reader(Fault::Cut).clone().tolerant().reader(reader.clone());
            job.run().fails().says("could double rows").says(why);
            job.command(&["plan"]).says(why);
        }
    }
}

#[test]
fn a_query_starts_again_only_where_that_doubles_nothing() {
    for proxied in ProxiedJob::both(KEYED, KEYED) {
        let proxied = proxied.with(|job| job.queries(&["select * from t"]));
        proxied.fault_reader(Fault::Cut).run().fails().says("it is a querySql");

        let replacing =
            proxied.fault_reader(Fault::Cut).clone().writer(json!({"writeMode": "replace"}));
        replacing.run().counts(ROWS, 0).says("will start again");
        proxied.assert_exact();

        proxied.fault_reader(Fault::Cut);
        replacing
            .queries(&["select 5000 + floor(rand() * 1e9), v from t"])
            .run()
            .fails()
            .says("could double rows");

        // Before its first batch, a task has handed nothing on.
        proxied.pair.at_target("DELETE FROM t");
        proxied
            .fault_reader(Fault::Cut)
            .clone()
            .writer(json!({"batchSize": ROWS}))
            .run()
            .counts(ROWS, 0);
        proxied.assert_exact();
    }
}

#[test]
fn a_query_does_not_start_again_if_a_view_or_a_function_may_change_its_keys() {
    let proxied = ProxiedJob::new(
        DatabasePair::loading(),
        KEYED,
        "id VARCHAR(36) PRIMARY KEY, v VARCHAR(200)",
    );
    proxied.pair.at_source(
        "CREATE VIEW fresh AS SELECT uuid() id, v FROM t; CREATE VIEW nested AS SELECT * FROM fresh; \
         CREATE VIEW steady AS SELECT * FROM t WHERE id < unix_timestamp(); \
         CREATE FUNCTION new_id() RETURNS CHAR(36) NO SQL RETURN uuid()",
    );
    let replacing = |query: &str| {
        proxied.pair.at_target("DELETE FROM t");
        proxied
            .fault_reader(Fault::Cut)
            .clone()
            .queries(&[query])
            .writer(json!({"writeMode": "replace"}))
    };
    for query in ["select * from fresh", "select * from `nested`", "select NEW_ID(), v from t"] {
        replacing(query).run().fails().says("a view or a stored function");
        assert_eq!(proxied.pair.at_target("SELECT COUNT(*) - COUNT(DISTINCT v) FROM t"), "0");
    }
    let unable_to_look = User::create(&proxied.pair.source, "SELECT");
    replacing("select * from fresh").reader(unable_to_look.login()).run().fails().says("a view");

    replacing("select * from steady").run().counts(ROWS, 0).says("will start again");
    proxied.pair.assert_same("v");
}

#[test]
fn an_apostrophe_in_a_comment_does_not_hide_a_changing_key() {
    let proxied = ProxiedJob::new(
        DatabasePair::loading(),
        KEYED,
        "id VARCHAR(36) PRIMARY KEY, v VARCHAR(200)",
    );
    for query in [
        "select /* user's id */ uuid(), v /* don't cache */ from t",
        "select -- user's id\n uuid(), v # don't cache\n from t",
        "select /*!50000 uuid() */, v from t",
    ] {
        proxied.pair.at_target("DELETE FROM t");
        let job = proxied.fault_reader(Fault::Cut).clone().queries(&[query]);
        job.writer(json!({"writeMode": "replace"})).run().fails();
        assert_eq!(proxied.pair.at_target("SELECT COUNT(*) - COUNT(DISTINCT v) FROM t"), "0");
    }
}

#[test]
fn a_cut_anywhere_before_the_rows_is_outlasted_on_either_side() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    proxied.pair.at_source("DELETE FROM t WHERE id > 0");
    for proxy in [&proxied.source, &proxied.target] {
        let before = proxy.bytes(Direction::ToClient);
        proxied.job.run().counts(1, 0);
        // The last bytes answer the COMMIT, which is never guessed at.
        let opening = (proxy.bytes(Direction::ToClient) - before) * 4 / 5;
        let mut has_checked_again = false;
        for step in 0..12 {
            proxied.pair.at_target("DELETE FROM t");
            proxy.inject(Fault::Cut, Direction::ToClient, opening * step / 12);
            has_checked_again |= proxied.job.run().counts(1, 0).text.contains("Checking again");
            proxied.assert_exact();
        }
        assert!(has_checked_again);
    }
}

#[test]
fn a_merge_table_that_repeats_a_key_at_a_turns_end_arrives_whole() {
    let pair = DatabasePair::loading();
    pair.at_source(&format!(
        "CREATE TABLE a (id INT PRIMARY KEY) ENGINE=MyISAM; CREATE TABLE b LIKE a; INSERT INTO a SELECT n FROM {}; \
         INSERT INTO b VALUES (999); CREATE TABLE t (id INT PRIMARY KEY) ENGINE=MERGE UNION=(a, b)",
        crate::support::numbers(2000)
    ));
    pair.at_target("CREATE TABLE t (id INT)");
    pair.job().run().succeeds().counts(2001, 0);
}

#[test]
fn a_key_that_changes_its_order_between_two_turns_fails_the_job() {
    let pair = DatabasePair::inserting();
    let columns = "id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v VARCHAR(2000)";
    pair.at_source(&format!("CREATE TABLE t ({columns}) ENGINE=MyISAM"));
    pair.at_target(&format!("CREATE TABLE t ({columns})"));
    pair.fill(20_000, "CONCAT(IF(n < 15000, 'a', 'B'), n), REPEAT('x', 2000)");
    let proxied = ProxiedJob::over(pair);
    let job = proxied.stuck(&[]);
    proxied.pair.at_source("ALTER TABLE t MODIFY id VARCHAR(9) COLLATE utf8mb4_bin NOT NULL");
    proxied.target.release();
    Outcome::from(job).fails().says("changed its type or collation");
}
