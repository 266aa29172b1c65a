//! The choice between LOAD DATA and INSERT, and the traps of each.

use std::time::Duration;

use datax_testdb::{Direction, Flavour, Proxy, Server};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, LOAD_DATA, LOADING, User};

#[test]
fn each_kind_of_bad_row_is_dirty_alone() {
    for pair in DatabasePair::both() {
        pair.at_target("CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1)");
        pair.create_unlike(
            "id INT, parent INT, small INT, name TEXT, stamp DATETIME",
            "id INT PRIMARY KEY, parent INT, small TINYINT CHECK (small <> 13), name VARCHAR(3), \
             stamp TIMESTAMP NOT NULL, FOREIGN KEY (parent) REFERENCES parent (id)",
        );
        pair.fill(3000, "IF(n = 2900, 7, n), IF(n = 100, 2, 1), CASE n WHEN 700 THEN 300 WHEN 701 THEN 13 ELSE 0 END, IF(n IN (1300, 2999), 'long', n % 999), IF(n = 1900, NULL, '2024-01-01')");
        pair.job()
            .tolerant()
            .writer(json!({"batchSize": 500}))
            .run()
            .counts(3000, 7)
            .says(pair.path)
            .says(r#""rawData":"long""#);
        pair.at_source(
            "DELETE FROM t WHERE id IN (100, 700, 701, 1300, 1900, 2999) OR id = 7 AND name <> '7'",
        );
        pair.assert_same("*");
    }
}

#[test]
fn a_null_timestamp_is_not_replaced_by_the_clock() {
    let pair = DatabasePair::loading();
    pair.create_unlike("v DATETIME", "v TIMESTAMP NOT NULL");
    pair.fill(2, "IF(n = 0, NULL, '2024-01-01')");
    pair.job().tolerant().run().counts(2, 1);
    assert_eq!(pair.at_target("SELECT * FROM t"), "2024-01-01 00:00:00");
}

#[test]
fn triggers_rule_load_data_out_and_their_signal_is_dirty() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(10, "n");
    pair.at_target("CREATE TRIGGER picky BEFORE INSERT ON t FOR EACH ROW BEGIN IF NEW.id = 4 THEN SIGNAL SQLSTATE '45000'; END IF; END");
    pair.job().tolerant().run().counts(10, 1).says("because the table has triggers");
    assert_eq!(pair.at_target("SELECT COUNT(*), SUM(id) FROM t"), "9|41");
}

#[test]
fn the_privileges_that_java_needs_suffice() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    pair.fill(100, "n");
    let (reader, writer) =
        (User::create(&pair.source, "SELECT"), User::create(&pair.target, "SELECT, INSERT"));
    let job = pair
        .job()
        .channels(2)
        .reader(reader.login())
        .reader(json!({"splitPk": "id"}))
        .writer(writer.login());
    job.run().counts(100, 0).says("triggers cannot be ruled out");
    pair.at_target(&format!("DELETE FROM t; GRANT TRIGGER ON t TO {}", writer.name));
    job.run().counts(100, 0).says(LOAD_DATA);
    pair.assert_same("*");
}

#[test]
fn generated_ids_have_no_gaps() {
    for pair in DatabasePair::both() {
        pair.create_unlike("id INT, v INT", "id INT AUTO_INCREMENT PRIMARY KEY, v INT");
        pair.fill(100, "IF(n % 2, NULL, 0), n");
        let job = pair.job().writer(json!({"batchSize": 10}));
        job.run().counts(100, 0);
        job.reader(json!({"column": ["v + 100"]}))
            .writer(json!({"column": ["v"]}))
            .run()
            .counts(100, 0)
            .says(INSERT);
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM t WHERE id = v + 1"), "200");
    }
}

#[test]
fn odd_names_stay_names() {
    for pair in DatabasePair::both() {
        let table = "`表 ``x`` :y`";
        let create = format!(
            "CREATE TABLE {table} (`a``); --` INT, `:b ?` TEXT CHARACTER SET gbk, `100% 中` JSON, hidden INT INVISIBLE)"
        );
        pair.at_source(&format!("{create}; INSERT INTO {table} VALUES (1, '中', '[2]')"));
        pair.at_target(&create);
        pair.job()
            .reading(json!({"table": table}))
            .writing(json!({"table": table}))
            .run()
            .counts(1, 0)
            .says(pair.path);
        assert_eq!(pair.at_target(&format!("SELECT * FROM {table}")), "1|中|[2]");
    }
}

#[test]
fn a_sessions_set_names_does_not_garble_text() {
    for pair in DatabasePair::both() {
        pair.create("v TEXT, b BLOB");
        pair.fill(1, "'é中😀', X'FF5C'");
        let session = json!({"session": ["set names latin1"]});
        pair.job()
            .reader(session.clone())
            .reader(json!({"where": "v like 'é中%'"}))
            .writer(session)
            .run()
            .counts(1, 0);
        pair.assert_same("*");
    }
}

#[test]
fn a_thousand_columns_stay_under_the_placeholder_limit() {
    for pair in DatabasePair::both() {
        pair.create(
            &(0..1000).map(|index| format!("c{index} SMALLINT")).collect::<Vec<_>>().join(","),
        );
        pair.fill(
            150,
            &(0..1000).map(|index| format!("n + {index}")).collect::<Vec<_>>().join(","),
        );
        pair.job().run().counts(150, 0).says(pair.path);
        pair.assert_same("*");
    }
}

/// mysql_async would, by default, leave a loopback address for the server's socket file.
#[test]
fn rows_go_to_the_address_that_the_job_names() {
    let pair = DatabasePair::loading();
    pair.create("v TEXT");
    pair.fill(100, "REPEAT('x', 1000)");
    let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
    pair.job()
        .writing(json!({"jdbcUrl": pair.target.jdbc_url_at(&proxy.address)}))
        .run()
        .counts(100, 0);
    assert!(proxy.bytes(Direction::ToServer) > 100_000);
}

#[test]
fn a_server_with_small_packets_a_lenient_mode_and_a_statement_log() {
    let options = [
        "--local-infile=1",
        "--max-allowed-packet=64K",
        "--sql-mode=",
        "--binlog-format=STATEMENT",
    ];
    let server = Server::local(Flavour::Mysql84, &options).unwrap();
    for (session, path) in
        [("set sql_log_bin = 0", LOAD_DATA), ("", "because the binary log is in statement format")]
    {
        let pair = DatabasePair::new(&LOADING, &server, path);
        pair.create_unlike("id INT, v LONGBLOB, name TEXT", "id INT, v LONGBLOB, name VARCHAR(2)");
        pair.fill(200, "n, REPEAT(X'5C', IF(n = 77, 70000, n * 300)), 'ok'");
        let job = pair.job().tolerant().writer(json!({"session": [session]}));
        job.run().counts(200, 1).says(path).says("max_allowed_packet of 65536");
        pair.at_source("DELETE FROM t WHERE id = 77");
        pair.assert_same("*");

        // Connector/J makes the session strict unless told not to; then the cut is at least logged.
        let job = job.queries(&["select 500, null, 'long'"]);
        job.run().counts(1, 1);
        let lenient = format!("{}&jdbcCompliantTruncation=false", pair.target.jdbc_url());
        job.writing(json!({"jdbcUrl": lenient}))
            .run()
            .counts(1, 0)
            .says("Data truncated for column 'name'");
        assert_eq!(pair.at_target("SELECT name FROM t WHERE id = 500"), "lo");
    }
}

#[test]
fn the_server_prepares_each_insert_once() {
    let server = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    let columns = "day DATE, at DATETIME(6), stamp TIMESTAMP NULL, time TIME, year YEAR, bits BIT(9), single FLOAT, exact DECIMAL(9, 2)";
    pair.create_unlike(
        &format!("a INT, b INT UNSIGNED, {columns}"),
        &format!("a INT UNSIGNED, b INT, {columns}"),
    );
    pair.fill(1000, "n, n, '2024-01-01', NOW(), NOW(), n % 60, 2000, n % 512, n, n");
    pair.job().run().counts(1000, 0);
    pair.assert_same("*");
    assert_eq!(
        pair.at_target("SHOW GLOBAL STATUS LIKE 'Com_stmt_reprepare'"),
        "Com_stmt_reprepare|0"
    );
}

#[test]
fn star_means_the_columns_from_before_pre_sql() {
    let pair = DatabasePair::loading();
    pair.create("id INT, v TEXT");
    pair.fill(1, "1, 'a'");
    pair.job()
        .writer(json!({"preSql": ["drop table t", "create table t (v text, more int, id text)"]}))
        .run()
        .counts(1, 0);
    pair.assert_same("id, v");
}

#[test]
fn pre_sql_commits_and_takes_jdbcs_call_syntax() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(1, "1");
    pair.at_target("INSERT INTO t VALUES (9); CREATE PROCEDURE wipe() DELETE FROM t");
    let url = format!("{}&sessionVariables=autocommit=0", pair.target.jdbc_url());
    pair.job()
        .writing(json!({"jdbcUrl": url}))
        .writer(json!({"preSql": "{call wipe()}"}))
        .run()
        .counts(1, 0);
    pair.assert_same("*");
}

#[test]
fn backslashes_keep_their_meaning_in_rows_and_in_the_tables_expressions() {
    let pair = DatabasePair::inserting();
    pair.create("v TEXT, pattern TEXT");
    pair.fill(300, "CONCAT('a_', REPEAT(X'5C27', 500)), X'615C5F25'");
    pair.at_target("CREATE TABLE u (v TEXT, pattern TEXT, hit BOOL AS (v LIKE pattern) STORED)");
    let job = pair.job().queries(&["select * from t"; 2]).writing(json!({"table": ["t", "u"]}));
    job.run().counts(600, 0);
    pair.assert_same("*");
    assert_eq!(pair.at_target("SELECT SUM(hit) FROM u"), "300");
}

#[test]
fn many_alike_tables_keep_their_own_triggers_and_charsets() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (id INT, v TEXT); INSERT INTO t VALUES (1, 'é'), (1, 'é')");
    for number in 0..12 {
        let charset = if number == 7 { "latin1" } else { "utf8mb4" };
        pair.at_target(&format!(
            "CREATE TABLE t_{number} (id INT PRIMARY KEY, v TEXT) CHARSET {charset}"
        ));
    }
    pair.at_target("CREATE TRIGGER noted BEFORE INSERT ON t_9 FOR EACH ROW SET @n = 1");
    let job = pair
        .job()
        .tolerant()
        .queries(&["select * from t"; 12])
        .writing(json!({"table": "t_[0-11]"}));
    job.run().counts(24, 12).says(LOAD_DATA).says("because the table has triggers");
    assert_eq!(pair.at_target("SELECT HEX(a.v), HEX(b.v) FROM t_7 a, t_8 b"), "E9|C3A9");
}
