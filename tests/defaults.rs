//! With default settings, a job that exits 0 has lost nothing.

use serde_json::{Value, json};

use crate::support::{DatabasePair, Job, Outcome, datax};

/// Row 2 of `t` does not fit the target, where postSql leaves its table's name in `published`.
fn with_a_dirty_row() -> (DatabasePair, Job) {
    let pair = DatabasePair::loading();
    pair.at_source(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); CREATE TABLE u LIKE t;
         INSERT INTO t VALUES (1, 'a'), (2, 'too long'), (3, 'c'); INSERT INTO u VALUES (4, 'd')",
    );
    pair.at_target(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(2)); CREATE TABLE u LIKE t;
         CREATE TABLE published (name TEXT)",
    );
    let hooks = json!({"preSql": ["DELETE FROM @table"], "postSql": ["INSERT INTO published VALUES ('@table')"]});
    let job = pair.job().writer(hooks).without_error_limit();
    (pair, job)
}

/// The ids in the target's `t`, and the tables that postSql has run for.
fn arrived(pair: &DatabasePair) -> String {
    pair.at_target(
        "SELECT (SELECT GROUP_CONCAT(id ORDER BY id) FROM t),
                (SELECT GROUP_CONCAT(name ORDER BY name) FROM published)",
    )
}

#[test]
fn dirty_rows_fail_a_job_without_a_limit() {
    let (pair, job) = with_a_dirty_row();
    let report = tempfile::NamedTempFile::new().unwrap();
    for limit in [json!(null), json!({}), json!({"record": ""})] {
        let job = job.clone().with("/job/setting", json!({"errorLimit": limit}));
        job.command(&["--report", report.path().to_str().unwrap()])
            .fails()
            .says("errorLimit: 1 of 3 records are dirty")
            .never_says("completed successfully")
            .never_says("读出记录总数");
        assert_eq!(arrived(&pair), "1,3|NULL");
    }
    let report: Value = serde_json::from_slice(&std::fs::read(report.path()).unwrap()).unwrap();
    assert_eq!((&report["status"], &report["totals"]["dirty"]), (&json!("failed"), &json!(1)));
    job.tolerant().run().counts(3, 1);
    assert_eq!(arrived(&pair), "1,3|t");
}

#[test]
fn a_dirty_row_in_the_last_table_skips_the_post_sql_of_all() {
    let (pair, job) = with_a_dirty_row();
    let tables = json!({"table": ["u", "t"]});
    let job = job.reading(tables.clone()).writing(tables);
    job.run().fails().says("errorLimit");
    assert_eq!(arrived(&pair), "1,3|NULL");
    job.reader(json!({"where": "id <> 2"})).run().counts(3, 0);
    assert_eq!(arrived(&pair), "1,3|t,u");
}

#[test]
fn a_table_that_is_listed_twice_publishes_each_clean_task() {
    let (pair, job) = with_a_dirty_row();
    let job = job.reading(json!({"table": ["u", "t"]})).writing(json!({"table": ["t", "t"]}));
    let job = job.writer(json!({"postSql": ["INSERT INTO published SELECT id FROM t"]}));
    job.run().fails().says("errorLimit");
    assert_eq!(arrived(&pair), "1,3|4");
}

#[test]
fn a_continued_run_remembers_its_dirty_rows() {
    let (pair, job) = with_a_dirty_row();
    job.command(&["--resume"]).fails().says("errorLimit");
    job.command(&["--resume"]).fails().says("errorLimit").says("Continuing");
    assert_eq!(arrived(&pair), "1,3|NULL");
    job.tolerant().command(&["--resume"]).counts(3, 1).says("Continuing");
    assert_eq!(arrived(&pair), "1,3|t");
}

#[test]
fn a_cluster_run_with_dirty_rows_does_not_finish() {
    let (pair, job) = with_a_dirty_row();
    job.command(&["cluster", "prepare", "--run-id", "1"]).succeeds();
    job.command(&["cluster", "work", "--run-id", "1", "--index", "0"]).succeeds();
    let finish = ["cluster", "finish", "--run-id", "1"];
    job.command(&finish).fails().says("errorLimit");
    assert_eq!(arrived(&pair), "1,3|NULL");
    job.tolerant().command(&finish).counts(3, 1);
    assert_eq!(arrived(&pair), "1,3|t");
}

#[test]
fn a_second_entry_needs_the_flag_and_follows_only_a_clean_first() {
    let (pair, job) = with_a_dirty_row();
    let table = json!({"table": ["u"]});
    let second = job.clone().reading(table.clone()).writing(table);
    let entries = [&job, &second].map(|job| job.0["job"]["content"][0].clone());
    let job = job.with("/job", json!({"content": entries}));
    assert_refused(&pair, &job, "--all-content");
    job.command(&["--all-content"]).fails().says("errorLimit");
    assert_eq!(arrived(&pair), "1,3|NULL");
    job.tolerant().command(&["--all-content"]).counts(4, 1);
    assert_eq!(arrived(&pair), "1,3|t,u");
}

#[test]
fn streamwriter_fills_its_file_only_after_success() {
    let (pair, directory) = (DatabasePair::loading(), tempfile::tempdir().unwrap());
    let writer =
        json!({"name": "streamwriter", "parameter": {"path": directory.path(), "fileName": "out"}});
    let job = pair.job().without_error_limit().with("/job/content/0", json!({"writer": writer}));
    let run = |query: &str| job.clone().queries(&[query]).run();
    let contents = || -> Vec<_> {
        let entries = directory.path().read_dir().unwrap();
        entries.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()).collect()
    };
    let dirty = "SELECT X'61' UNION SELECT X'FF'";
    run(dirty).fails().says("errorLimit");
    assert_eq!(contents(), [""; 0]);
    run("SELECT 'first'").counts(1, 0);
    run(dirty).fails().says("errorLimit");
    assert_eq!(contents(), ["first\n"]);
    run("SELECT 'next'").counts(1, 0);
    assert_eq!(contents(), ["next\n"]);
}

/// By `check` too, and before preSql.
#[track_caller]
fn assert_refused(pair: &DatabasePair, job: &Job, remedy: &str) {
    pair.at_target("REPLACE INTO t VALUES (7, '')");
    job.command(&["check", "--offline"]).fails().says(remedy);
    job.run().fails().says(remedy);
    assert_eq!(arrived(pair), "7|NULL");
}

#[test]
fn an_unset_variable_is_refused() {
    let (pair, job) = with_a_dirty_row();
    let filtered = |filter| job.clone().reader(json!({"where": filter}));
    for filter in ["v = '${day}'", "v = '$day'", "v = 'a_${day}'", "id > 0 --\n$day"] {
        assert_refused(&pair, &filtered(filter), "-Dday");
    }
    filtered("v = '${day}'").command(&["-p", "-Dday="]).fails().says("-Dday");
    assert_refused(&pair, &filtered("v = '${biz.day}'"), "-Dbiz.day");
    filtered("v = '${biz.day}'").command(&["-p", "-Dbiz.day=c"]).counts(1, 0);
    assert_eq!(arrived(&pair), "3|t");
}

#[test]
fn a_dollar_that_is_no_variable_stays() {
    let job = r#"// Run it with -Dday, which sets ${day}.
        {"job": {"content": [{"writer": {"name": "streamwriter"}, "reader": {"name": "streamreader",
        "parameter": {"sliceRecordCount": 1, "column": [{"value": "\u0024{day} \u0024x a$b $.a $5"}]}}}]}}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, job).unwrap();
    let output = datax().args(["-p", "-Dx=1"]).arg(file.path()).output();
    Outcome::from(output.unwrap()).counts(1, 0).says("\n${day} $x a$b $.a $5\n");
}

const READER: &str = "/job/content/0/reader/parameter";
const WRITER: &str = "/job/content/0/writer/parameter";

#[test]
fn a_misspelt_or_misplaced_key_that_would_matter_is_refused() {
    let (pair, job) = with_a_dirty_row();
    let (limit, setting) = (json!({"record": 0}), "/job/setting");
    for (place, keys, meant) in [
        (READER, json!({"were": "id = 1"}), "where?"),
        (READER, json!({"where": "", "WHERE": "id = 1"}), "where?"),
        (READER, json!({"whereClause": "id = 1"}), "where?"),
        (READER, json!({"postSql": ["DO 1"]}), "postSql, in job.content[0].writer.parameter?"),
        (&format!("{READER}/connection/0"), json!({"where": "id = 1"}), "where, in"),
        (WRITER, json!({"where": "id = 1"}), "where, in job.content[0].reader.parameter?"),
        (WRITER, json!({"write_mode": "replace"}), "writeMode?"),
        (WRITER, json!({"preSQL": "DO 1"}), "preSql?"),
        (WRITER, json!({"post-sqls": ["", "DO 1"]}), "postSql?"),
        ("/job/content/0/writer", json!({"pre_sql": ["DO 1"]}), "preSql, in job.content[0].writer"),
        (setting, json!({"errorlimit": limit}), "errorLimit?"),
        (setting, json!({"errorLimit": {"records": 0}}), "record?"),
        (setting, json!({"errorLimit": {"percent": 0.1}}), "percentage?"),
        ("/job/setting/speed", json!({"errorLimit": limit}), "errorLimit, in job.setting?"),
        ("/job", json!({"settings": {"errorLimit": limit}}), "errorLimit, in job.setting?"),
    ] {
        assert_refused(&pair, &job.clone().with(place, keys), &format!("did you mean {meant}"));
    }
}

#[test]
fn a_misspelt_key_that_would_change_nothing_is_a_warning() {
    let (_pair, job) = with_a_dirty_row();
    let printing = json!({"writer": {"name": "streamwriter", "parameter": {"postSql": ["DO 1"]}}});
    for job in [
        job.clone().with(READER, json!({"were": " "})),
        job.clone().with(READER, json!({"where": "id = 1", "where_old": "id = 2"})),
        job.clone().queries(&["SELECT 1, 'a'"]).with(READER, json!({"were": "id = 1"})),
        job.clone().with(WRITER, json!({"writerMode": "INSERT", "postSQL": [""]})),
        job.clone().with("/job", json!({"errorLimit": {}})),
        job.clone().with("/job/content/0", printing),
    ] {
        job.command(&["check", "--offline"]).succeeds().says("unknown key, ignored");
    }
}

#[test]
fn an_emitted_job_has_no_variables() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY, `$price` INT");
    pair.fill(3, "n, n");
    let job = tempfile::NamedTempFile::new().unwrap();
    let emitted = pair.copy(&["--emit-job", "--where", "t: `$price` > 0"]).succeeds();
    std::fs::write(&job, emitted.stdout).unwrap();
    let mut command = datax();
    command.env("DATAX_READER_PASSWORD", &pair.source.address.password);
    command.env("DATAX_WRITER_PASSWORD", &pair.target.address.password);
    Outcome::from(command.arg(job.path()).output().unwrap()).counts(2, 0);
}
