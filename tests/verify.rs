//! `verify` passes an exact copy, and names what differs in any other.

use serde_json::json;

use crate::support::{Job, Outcome, Scene};

const COLUMNS: &str = "id INT NOT NULL, at DATETIME(6), note VARCHAR(20), body TEXT";

fn copied(key: &str) -> Scene {
    let scene = Scene::loading();
    scene.create(&format!("{COLUMNS}{key}"));
    scene.fill(3000, "n, '2024-02-29 01:02:03.000004', IF(n = 20, '', 'word'), 'body'");
    scene
        .job()
        .command(&["--verify"])
        .counts(3000, 0)
        .says("Verified: the target holds all 3000 rows");
    scene
}

fn verify(job: &Job) -> Outcome {
    job.command(&["verify"])
}

const CHANGES: &str = "UPDATE t SET at = at + INTERVAL 1 MICROSECOND WHERE id = 10; \
    UPDATE t SET note = NULL WHERE id = 20; UPDATE t SET note = 'Word', body = 'body ' WHERE id = 30; \
    DELETE FROM t WHERE id = 40";

#[test]
fn a_mismatch_is_narrowed_to_its_keys_and_columns() {
    let scene = copied(", PRIMARY KEY (id)");
    let jobs = [
        scene.job(),
        scene.job().channels(3).reader(json!({"splitPk": "id"})),
        scene.job().queries(&["select id, at, concat(note), body as id from t order by 1; "]),
    ];
    jobs.iter().for_each(|job| drop(verify(job).succeeds()));
    scene.at_target(&format!("{CHANGES}; INSERT INTO t (id) VALUES (-1)"));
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
    let scene = copied("");
    scene
        .at_target("INSERT INTO t SELECT t.* FROM t, (SELECT 1 UNION SELECT 2) pair WHERE id = 50");
    verify(&scene.job())
        .fails()
        .says("0 rows missing, 2 extra")
        .says("id = '50'")
        .says("(doubled)");
    scene.job().command(&["verify", "--allow-extra"]).succeeds();
    scene.at_target(CHANGES);
    let outcome = verify(&scene.job()).fails().says("4 rows missing, 5 extra");
    outcome
        .says("extra: id = '10', at = '2024-02-29 01:02:03.000005'")
        .says("note = NULL")
        .says("note = 'Word'");
}

#[test]
fn other_rows_are_extra_only_if_the_target_began_empty() {
    let scene = Scene::loading();
    scene.create("id INT PRIMARY KEY");
    scene.fill(10, "n");
    scene.at_target("INSERT INTO t VALUES (-1)");
    scene.job().command(&["--verify"]).counts(10, 0).says("other rows were not looked at");

    scene.at_target("CREATE TABLE done (n INT)");
    let hooks = json!({"preSql": ["delete from t"], "session": ["insert ignore into t values (-2)"], "postSql": ["insert into done values (1)"]});
    scene
        .job()
        .writer(hooks)
        .command(&["--verify"])
        .fails()
        .says("extra: id = '-2'")
        .says("postSql has not run");
    assert_eq!(scene.at_target("SELECT COUNT(*) FROM done"), "0");
}

#[test]
fn a_row_that_the_target_alters_fails_even_among_other_rows() {
    let scene = Scene::loading();
    scene.create("id INT PRIMARY KEY, v CHAR(3)");
    scene.fill(10, "n, 'abc'");
    scene.at_target("INSERT INTO t VALUES (-1, ''); CREATE TRIGGER loud BEFORE INSERT ON t FOR EACH ROW SET NEW.v = IF(NEW.id = 4, 'ABC', NEW.v)");
    scene
        .job()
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
    let scene = Scene::loading();
    for (from, value, to, is_kept) in cases {
        scene.create_unlike(&format!("v {from}"), &format!("v {to}"));
        scene.at_source(&format!("INSERT INTO t VALUES ({value}), (NULL)"));
        let outcome = scene.job().command(&["--verify"]);
        assert_eq!(
            outcome.status == Some(0),
            is_kept,
            "{value} from {from} to {to}: {}",
            outcome.text
        );
        assert_eq!(outcome.text.contains("No proof is possible"), !is_kept);
        scene.at_source("DROP TABLE t");
        scene.at_target("DROP TABLE t");
    }
}

#[test]
fn what_cannot_be_proved_is_said_rather_than_passed() {
    let scene = Scene::loading();
    scene.create("v VARCHAR(9)");
    scene.at_source("CREATE PROCEDURE p() SELECT * FROM t");
    verify(&scene.job().queries(&["call p()"])).fails().says("no proof is possible");
    scene.fill(1, "'a'");
    scene
        .job()
        .queries(&["select left(uuid(), 8) from t"])
        .command(&["--verify"])
        .fails()
        .says("such as NOW() or UUID()");
    let transformer = json!({"transformer": [{"name": "dx_substr", "parameter": {"columnIndex": 0, "paras": ["0", "1"]}}]});
    let job = scene.job().with("/job/content/0", transformer);
    verify(&job).fails().says("no proof is possible with dx_substr");
    job.command(&["--verify"]).fails().says("no proof is possible with dx_substr");
}

#[test]
fn a_row_larger_than_a_packet_is_still_compared() {
    let scene = Scene::loading();
    scene.create_unlike("id INT", "id INT, a LONGBLOB, b LONGBLOB");
    scene.fill(1, "n");
    scene.at_target(
        "SET sql_log_bin = 0; INSERT INTO t VALUES (0, REPEAT('a', 40e6), REPEAT('b', 40e6))",
    );
    let job = |last| {
        scene.job().reader(json!({"column": ["id", "repeat(x'61', 40e6)", format!("concat(repeat(x'62', 40e6 - 1), x'{last}')")]}))
    };
    verify(&job("62")).succeeds();
    verify(&job("63")).fails().says("1 rows missing");
}

#[test]
fn entries_that_share_a_table_are_not_each_others_extra_rows() {
    let scene = copied("");
    let part = |filter| scene.job().reader(json!({"where": filter})).0["job"]["content"][0].clone();
    let job = scene.job().with("/job", json!({"content": [part("id < 100"), part("id >= 100")]}));
    job.command(&["verify", "--all-content"]).succeeds().says("all 100 rows").says("all 2900 rows");
}
