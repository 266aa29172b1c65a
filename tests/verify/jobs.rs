//! `verify JOB` passes an exact copy, and names what differs in any other.

use serde_json::json;

use crate::support::{DatabasePair, Job, Outcome};

const COLUMNS: &str = "id INT NOT NULL, at DATETIME(6), note VARCHAR(20), body TEXT";

fn copied(key: &str) -> DatabasePair {
    let pair = DatabasePair::loading();
    pair.create(&format!("{COLUMNS}{key}"));
    pair.fill(3000, "n, '2024-02-29 01:02:03.000004', IF(n = 20, '', 'word'), 'body'");
    pair.job()
        .command(&["--verify"])
        .counts(3000, 0)
        .says("Verified: the target holds all 3000 rows");
    pair
}

fn verify(job: &Job) -> Outcome {
    job.command(&["verify"])
}

const CHANGES: &str = "UPDATE t SET at = at + INTERVAL 1 MICROSECOND WHERE id = 10; \
    UPDATE t SET note = NULL WHERE id = 20; UPDATE t SET note = 'Word', body = 'body ' WHERE id = 30; \
    DELETE FROM t WHERE id = 40";

#[test]
fn a_mismatch_is_narrowed_to_its_keys_and_columns() {
    let pair = copied(", PRIMARY KEY (id)");
    let jobs = [
        pair.job(),
        pair.job().channels(3).reader(json!({"splitPk": "id"})),
        pair.job().queries(&["select id, at, concat(note), body as id from t order by 1; "]),
    ];
    jobs.iter().for_each(|job| drop(verify(job).succeeds()));
    pair.at_target(&format!("{CHANGES}; INSERT INTO t (id) VALUES (-1)"));
    for job in &jobs {
        verify(job)
            .fails()
            .says("1 rows missing, 1 extra, 3 changed")
            .says("changed: id = '10' in at\n")
            .says("changed: id = '20' in note\n")
            .says("changed: id = '30' in note, body\n")
            .says("missing: id = '40'")
            .says("extra: id = '-1'");
    }
}

#[test]
fn a_table_without_a_key_is_compared_as_a_multiset() {
    let pair = copied("");
    pair.at_target("INSERT INTO t SELECT t.* FROM t, (SELECT 1 UNION SELECT 2) pair WHERE id = 50");
    verify(&pair.job()).fails().says("0 rows missing, 2 extra").says("id = '50'").says("(doubled)");
    pair.job().command(&["verify", "--allow-extra"]).succeeds();
    pair.at_target(CHANGES);
    let outcome = verify(&pair.job()).fails().says("4 rows missing, 5 extra");
    outcome
        .says("extra: id = '10', at = '2024-02-29 01:02:03.000005'")
        .says("note = NULL")
        .says("note = 'Word'");
}

#[test]
fn other_rows_are_extra_only_if_the_target_began_empty() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    pair.fill(10, "n");
    pair.at_target("INSERT INTO t VALUES (-1)");
    pair.job().command(&["--verify"]).counts(10, 0).says("other rows were not looked at");

    pair.at_target("CREATE TABLE done (n INT)");
    let hooks = json!({"preSql": ["delete from t"], "session": ["insert ignore into t values (-2)"], "postSql": ["insert into done values (1)"]});
    pair.job()
        .writer(hooks)
        .command(&["--verify"])
        .fails()
        .says("extra: id = '-2'")
        .says("postSql has not run");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM done"), "0");
}

#[test]
fn a_row_that_the_target_alters_fails_even_among_other_rows() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY, v CHAR(3)");
    pair.fill(10, "n, 'abc'");
    pair.at_target("INSERT INTO t VALUES (-1, ''); CREATE TRIGGER loud BEFORE INSERT ON t FOR EACH ROW SET NEW.v = IF(NEW.id = 4, 'ABC', NEW.v)");
    pair.job()
        .command(&["--verify"])
        .fails()
        .says("0 rows missing, 0 extra, 1 changed")
        .says("id = '4' in v");
}

#[test]
fn a_conversion_passes_only_if_it_keeps_the_value() {
    let cases = [
        ("INT(5) ZEROFILL", "7", "BIGINT", true),
        ("INT", "7", "DECIMAL(9,2)", true),
        ("INT", "7", "VARCHAR(9)", true),
        ("DECIMAL(9,3)", "1.5", "DECIMAL(9,1)", true),
        ("DECIMAL(9,3)", "1.55", "DECIMAL(9,1)", false),
        ("DECIMAL(9,3)", "1.5", "INT", false),
        ("BIGINT", "9007199254740993", "DOUBLE", false),
        ("DECIMAL(30,10)", "12345678901234567890.0123456789", "DOUBLE", false),
        ("DECIMAL(9,3)", "0.1", "DOUBLE", true),
        ("FLOAT", "1234567", "INT", true),
        ("FLOAT", "100000.4", "INT", false),
        ("FLOAT", "1.1", "DOUBLE", true),
        ("DOUBLE", "1.1", "FLOAT", false),
        ("DATE", "'2024-02-29'", "DATETIME(3)", true),
        ("DATETIME(6)", "'2024-02-29 01:02:03.4'", "DATETIME", false),
        ("DATETIME", "'2024-02-29 01:02:03'", "DATE", false),
        ("VARCHAR(30)", "'2024-02-29 01:02:03'", "DATETIME", true),
        ("VARCHAR(9) CHARACTER SET gbk", "'中'", "TEXT", true),
        ("VARCHAR(9)", "'é'", "VARCHAR(9) CHARACTER SET latin1", true),
        ("BIGINT", "1709210096123", "DATETIME(3)", false),
    ];
    let pair = DatabasePair::loading();
    for (from, value, to, is_kept) in cases {
        pair.create_unlike(&format!("v {from}"), &format!("v {to}"));
        pair.at_source(&format!("INSERT INTO t VALUES ({value}), (NULL)"));
        let outcome = pair.job().command(&["--verify"]);
        assert_eq!(
            outcome.status == Some(0),
            is_kept,
            "{value} from {from} to {to}: {}",
            outcome.text
        );
        assert_eq!(outcome.text.contains("No proof is possible"), !is_kept);
        pair.at_source("DROP TABLE t");
        pair.at_target("DROP TABLE t");
    }
}

#[test]
fn what_cannot_be_proved_is_said_rather_than_passed() {
    let pair = DatabasePair::loading();
    pair.create("v VARCHAR(9)");
    pair.at_source("CREATE PROCEDURE p() SELECT * FROM t");
    verify(&pair.job().queries(&["call p()"])).fails().says("no proof is possible");
    pair.fill(1, "'a'");
    pair.job()
        .queries(&["select left(uuid(), 8) from t"])
        .command(&["--verify"])
        .fails()
        .says("such as NOW() or UUID()");
    let transformer = json!({"transformer": [{"name": "dx_substr", "parameter": {"columnIndex": 0, "paras": ["0", "1"]}}]});
    let job = pair.job().with("/job/content/0", transformer);
    verify(&job).fails().says("no proof is possible with dx_substr");
    job.command(&["--verify"]).fails().says("no proof is possible with dx_substr");
}

#[test]
fn a_row_larger_than_a_packet_is_still_compared() {
    let pair = DatabasePair::loading();
    pair.create_unlike("id INT", "id INT, a LONGBLOB, b LONGBLOB");
    pair.fill(1, "n");
    pair.at_target(
        "SET sql_log_bin = 0; INSERT INTO t VALUES (0, REPEAT('a', 40e6), REPEAT('b', 40e6))",
    );
    let job = |last| {
        pair.job().reader(json!({"column": ["id", "repeat(x'61', 40e6)", format!("concat(repeat(x'62', 40e6 - 1), x'{last}')")]}))
    };
    verify(&job("62")).succeeds();
    verify(&job("63")).fails().says("1 rows missing");
}

#[test]
fn entries_that_share_a_table_are_not_each_others_extra_rows() {
    let pair = copied("");
    let part = |filter| pair.job().reader(json!({"where": filter})).0["job"]["content"][0].clone();
    let job = pair.job().with("/job", json!({"content": [part("id < 100"), part("id >= 100")]}));
    job.command(&["verify", "--all-content"]).succeeds().says("all 100 rows").says("all 2900 rows");
}
