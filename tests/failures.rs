//! What is not a row's fault stops the job, loudly and before it does harm.

use serde_json::json;

use crate::support::{DatabasePair, Job, Outcome, User, eventually, signal};

fn pair_with_old_row() -> (DatabasePair, Job) {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(3, "n");
    pair.at_target("INSERT INTO t VALUES (9)");
    let job = pair.job().tolerant().writer(json!({"preSql": ["delete from @table"]}));
    (pair, job)
}

#[test]
fn a_bad_job_names_its_key_and_leaves_the_target_alone() {
    let (pair, job) = pair_with_old_row();
    let (reader, writer) = ("job.content[0].reader.parameter", "job.content[0].writer.parameter");
    let wrong_password = json!({"password": "hunter2"});
    for (bad, key, cause) in [
        (
            job.clone().reader(wrong_password.clone()),
            format!("{reader}.connection[0].jdbcUrl"),
            "check username and password",
        ),
        (
            job.clone().writer(wrong_password),
            format!("{writer}.connection[0].jdbcUrl"),
            "check username and password",
        ),
        (
            job.clone().reading(json!({"table": ["t", "gone"]})),
            format!("{reader}.connection[0].table (gone)"),
            "doesn't exist",
        ),
        (
            job.clone().queries(&["select 1", "selec 2"]),
            format!("{reader}.connection[0].querySql[1]"),
            "SQL syntax",
        ),
        (
            job.clone().queries(&["delete from t"]),
            format!("{reader}.connection[0].querySql[0]"),
            "give a SELECT",
        ),
        (
            job.clone().channels(2).reader(json!({"splitPk": "nope"})),
            format!("{reader}.splitPk"),
            "Unknown column",
        ),
        (
            job.clone().reader(json!({"session": ["set nope = 1"]})),
            format!("{reader}.session[0]"),
            "Unknown system variable",
        ),
        (
            job.clone().reader(json!({"column": ["id", "id"]})),
            format!("{writer}.column"),
            "yields 2 columns, but 1",
        ),
        (
            job.clone().writer(json!({"column": ["ids"]})),
            format!("{writer}.column"),
            "did you mean id?",
        ),
        (
            job.clone().writer(json!({"column": ["id", "`ID`"]})),
            format!("{writer}.column"),
            "twice",
        ),
        (
            job.clone().writer(json!({"batchSize": "2.5"})),
            format!("{writer}.batchSize"),
            "whole number of at least 1",
        ),
        (
            job.clone().writer(json!({"writeMode": "insert sideways"})),
            format!("{writer}.connection[0].table"),
            "SQL syntax",
        ),
    ] {
        bad.run().fails().says(&key).says(cause).never_says("hunter2");
        assert_eq!(
            (
                pair.at_target("SELECT * FROM t").as_str(),
                pair.at_source("SELECT COUNT(*) FROM t").as_str()
            ),
            ("9", "3")
        );
    }
}

#[test]
fn a_denied_privilege_fails_before_pre_sql() {
    let (pair, job) = pair_with_old_row();
    let user = User::create(&pair.target, "SELECT, DELETE");
    job.writer(user.login()).run().fails().says("INSERT command denied").never_says("脏数据");
    assert_eq!(pair.at_target("SELECT * FROM t"), "9");
}

#[test]
fn an_error_in_a_later_statement_of_one_pre_sql_fails_the_job() {
    let (pair, job) = pair_with_old_row();
    job.writer(json!({"preSql": ["select 1; delete from gone"]})).run().fails().says("preSql[0]");
    assert_eq!(pair.at_target("SELECT * FROM t"), "9");
}

/// A job of two tasks that has written its first row, and waits for the returned client to go.
fn paused_job(pair: &DatabasePair) -> (std::process::Child, datax_testdb::Client) {
    pair.create("id INT");
    let mut holder = pair.source.connect().unwrap();
    holder.run("DO GET_LOCK(DATABASE(), 0)").unwrap();
    let child = pair
        .job()
        .tolerant()
        .queries(&["select 1", "select 1 + get_lock(database(), 600)"])
        .start();
    let waiting = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'";
    eventually("the second task waits", || pair.at_source(waiting) == "1");
    (child, holder)
}

#[test]
fn a_dropped_table_makes_no_row_dirty() {
    for pair in DatabasePair::both() {
        let (child, holder) = paused_job(&pair);
        pair.at_target("DROP TABLE t");
        drop(holder);
        Outcome::from(child).fails().says("doesn't exist").says("Error 0 records");
    }
}

#[test]
fn a_writer_that_is_killed_while_idle_connects_again() {
    for pair in DatabasePair::both() {
        let (child, holder) = paused_job(&pair);
        let others = "SELECT ID FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()";
        pair.at_target(others).lines().for_each(|id| drop(pair.target.run(&format!("KILL {id}"))));
        drop(holder);
        Outcome::from(child).counts(2, 0);
        assert_eq!(pair.at_target("SELECT id FROM t ORDER BY id"), "1\n2");
    }
}

#[test]
fn a_signal_stops_the_job_and_its_queries() {
    let pair = DatabasePair::loading();
    let (child, _holder) = paused_job(&pair);
    signal(&child, "TERM");
    Outcome::from(child).exits(143).says("Total 1 records");
    let waiting = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'";
    eventually("the query is killed", || pair.at_source(waiting) == "0");
}
