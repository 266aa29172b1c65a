//! `datax-rs check` and dryRun.

use serde_json::json;

use crate::support::{DatabasePair, Outcome, User, datax};

#[test]
fn one_pass_reports_the_problems_of_both_sides() {
    let pair = DatabasePair::loading();
    pair.create_unlike(
        "id BIGINT, name VARCHAR(50), at DATETIME(6), stamp TIMESTAMP NULL",
        "id INT, name VARCHAR(10), at DATETIME, stamp TIMESTAMP NULL",
    );
    pair.at_source("CREATE TABLE narrow (id INT PRIMARY KEY)");
    let user = User::create(&pair.target, "SELECT");
    let job = pair.job().channels(8).reading(json!({"table": ["t", "gone", "narrow"]}));
    let job = job.reader(
        json!({"splitPk": "id", "session": ["set time_zone = '+05:45'"], "wehre": "id > 0"}),
    );
    let job = job
        .writer(user.login())
        .writer(json!({"batchSize": 0, "preSql": ["delete from t"], "postSql": ["selec 1"]}));
    let mut outcome = job.command(&["check"]).fails().never_says(User::PASSWORD);
    for finding in [
        "NOT READY",
        "wehre: unknown key, whose value would be ignored; did you mean where?",
        "batchSize: is \"0\"",
        "table (gone): Table",
        "INSERT command denied",
        "preSql[0]: DELETE command denied",
        "postSql[0]: You have an error in your SQL syntax",
        "yields 1 columns, but 4 are written",
        "id is int",
        "name is varchar(10), so values that are too large",
        "at is datetime, so fractions of a second are rounded",
        "from time zone UTC+05:45",
        "no index of t starts with id",
    ] {
        outcome = outcome.says(finding);
    }
    outcome.never_says("no index of narrow");
}

#[test]
fn a_sound_job_is_ready_and_nothing_runs() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    pair.at_target("INSERT INTO t VALUES (9)");
    pair.at_source("CREATE FUNCTION touch() RETURNS INT MODIFIES SQL DATA BEGIN INSERT INTO t VALUES (1); RETURN 1; END");
    let job = pair
        .job()
        .queries(&["select touch()"])
        .writer(json!({"writeMode": "replace", "preSql": ["delete from t"]}));
    assert_eq!(job.command(&["check"]).succeeds().text, "standard input: ready\n");
    job.clone()
        .channels(4)
        .command(&["check"])
        .succeeds()
        .says("3 of the 4 channels would sit idle");
    let dry = job.with("/job/setting", json!({"dryRun": true}));
    dry.run().succeeds().says("PreCheck通过").never_says("读出记录总数");
    dry.writer(json!({"postSql": ["selec"]})).run().fails().says("postSql[0]");
    assert_eq!(
        (pair.at_source("SELECT * FROM t").as_str(), pair.at_target("SELECT * FROM t").as_str()),
        ("", "9")
    );
}

#[test]
fn offline_takes_many_files_and_needs_no_server() {
    let directory = tempfile::tempdir().unwrap();
    let good = include_str!("../configs/orders.json").replace("13306", "1").replace("13307", "1");
    for (name, text) in [
        ("good", good.clone()),
        ("oracle", good.replace("mysqlreader", "oraclereader")),
        ("cut", good[..100].to_owned()),
    ] {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let check = |files: &[&str]| {
        Outcome::from(
            datax()
                .current_dir(&directory)
                .args(["check", "--offline"])
                .args(files)
                .output()
                .unwrap(),
        )
    };
    check(&["good"]).succeeds();
    check(&["oracle", "good", "cut"])
        .fails()
        .says("good: ready")
        .says("oraclereader is not supported")
        .says("cut: NOT READY\n  error: line")
        .says("1 of 3 jobs are ready.");
}

#[test]
fn checking_runs_no_statement_that_writes() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(3, "n");
    pair.at_target("INSERT INTO t VALUES (9)");
    let deleting = json!(["set @a = 1", "delete from t"]);
    for command in ["check", "plan"] {
        pair.job()
            .reader(json!({"preSql": "delete from t"}))
            .command(&[command])
            .fails()
            .says("move any other to the writer");
        pair.job()
            .channels(2)
            .reader(json!({"session": deleting}))
            .writer(json!({"session": deleting}))
            .command(&[command])
            .succeeds();
    }
    assert_eq!(pair.at_source("SELECT COUNT(*) FROM t") + &pair.at_target("SELECT * FROM t"), "39");
}

#[test]
fn an_offline_check_counts_the_tables_of_both_sides() {
    let pair = DatabasePair::loading();
    let job = pair.job().reading(json!({"table": ["t[0-2]"]}));
    let check = |job: &crate::support::Job, tables: &str| {
        job.clone().writing(json!({"table": [tables]})).command(&["check", "--offline"])
    };
    check(&job, "u[0-1]").fails().says("names 2 tables, but the reader splits into 3 tasks");
    check(&job, "u[0-3]").fails().says("names 4 tables");
    check(&job, "u[0-2]").succeeds();
    check(&job, "u").succeeds();
    let split = job.reader(json!({"splitPk": "id"})).channels(8);
    check(&split, "u[0-1]").fails().says("at least 3 tasks");
    check(&split, "u[0-11]").succeeds();
}
