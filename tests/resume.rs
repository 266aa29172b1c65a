//! `--resume` writes each row once, across kills and lost commits, even into a table with no key.

use datax_testdb::{Direction, Fault};
use serde_json::json;

use crate::support::{
    DatabasePair, INSERTING, Job, KEYED, KEYLESS, Outcome, ProxiedJob, ROWS, User, eventually,
    signal,
};

/// Counts the runs of preSql and postSql in the table `hooks`.
fn counting_hooks(proxied: ProxiedJob) -> ProxiedJob {
    proxied.pair.at_target("CREATE TABLE hooks (what VARCHAR(40))");
    let note = |what| [format!("insert into hooks values ('{what} @table')")];
    proxied.with(|job| job.writer(json!({"preSql": note("pre"), "postSql": note("post")})))
}

fn resume(job: &Job) -> Outcome {
    job.command(&["--resume"])
}

#[test]
fn a_killed_run_continues_where_its_rows_stopped() {
    for (channels, split_key) in [(1, None), (3, None), (3, Some("id"))] {
        for proxied in ProxiedJob::both(KEYED, KEYLESS) {
            let proxied = counting_hooks(proxied)
                .with(|job| job.channels(channels).reader(json!({"splitPk": split_key})));
            proxied.kill_midway(&[]);
            assert!((1..ROWS).contains(&proxied.target_rows()));
            let outcome = resume(&proxied.job)
                .counts(ROWS, 0)
                .says("Continuing the unfinished run of this job that began at 20");
            assert_eq!(
                outcome.text.contains("extra writers"),
                channels == 3 && split_key.is_none()
            );
            proxied.assert_exact();
            assert_eq!(
                proxied.pair.at_target("SELECT what FROM hooks ORDER BY 1"),
                "post t\npre t"
            );

            resume(&proxied.job).counts(ROWS, 0).never_says("Continuing");
            assert_eq!(proxied.target_rows(), 2 * ROWS);
        }
    }
}

#[test]
fn a_task_without_a_key_is_skipped_or_redone_whole() {
    for proxied in ProxiedJob::both(KEYLESS, "id INT, v VARCHAR(200) NOT NULL") {
        // A refused row in a later batch must not undo the earlier ones.
        proxied.pair.at_source("INSERT INTO t SELECT * FROM t WHERE id = 7");
        let query = |range| {
            format!("select id, if(id = 3000, repeat('x', 300), v) from t where id {range}")
        };
        let proxied =
            proxied.with(|job| job.tolerant().queries(&[query("< 1000"), query(">= 1000")]));
        proxied.kill_midway(&[]);
        assert_eq!(proxied.target_rows(), 1001);
        resume(&proxied.job).counts(ROWS + 1, 1).says("1 of 2 tasks are complete");
        proxied.pair.at_source("DELETE FROM t WHERE id = 3000");
        proxied.assert_exact();
    }
}

#[test]
fn a_task_without_a_key_outlasts_a_cut_on_either_side() {
    for arm in [ProxiedJob::fault_reader, ProxiedJob::fault_writer] {
        for proxied in ProxiedJob::both(KEYLESS, KEYLESS) {
            resume(&arm(&proxied, Fault::Cut).clone().channels(2))
                .counts(ROWS, 0)
                .says("will start again");
            proxied.assert_exact();
        }
    }
}

#[test]
fn the_ledger_settles_a_lost_commit() {
    for fault in [Fault::LoseCommit, Fault::LoseCommitReply] {
        for source_columns in [KEYED, KEYLESS] {
            for proxied in ProxiedJob::both(source_columns, KEYLESS) {
                resume(proxied.fault_writer(fault)).counts(ROWS, 0).never_says("Rewinding");
                proxied.assert_exact();
            }
        }
    }
}

#[test]
fn a_target_that_has_lost_commits_is_rewound_to_its_ledger() {
    for proxied in ProxiedJob::both(KEYED, KEYLESS) {
        let child = proxied.stuck(&["--resume"]);
        // What a replica that lags would hold. The open batch dies with its connection.
        let others = proxied.pair.at_target("SELECT ID FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()");
        signal(&child, "STOP");
        others.lines().for_each(|id| drop(proxied.pair.target.run(&format!("KILL {id}"))));
        proxied.pair.at_target(
            "DELETE FROM t; UPDATE _datax_rs_ledger task JOIN _datax_rs_ledger run ON run.task = -1 \
             SET task.commits = 0, task.standing = run.standing",
        );
        signal(&child, "CONT");
        Outcome::from(child).counts(ROWS, 0).says("Rewinding to the ledger");
        proxied.assert_exact();
    }
}

#[test]
fn dirty_records_are_carried_over_and_held_against_the_limit() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
    let proxied =
        proxied.with(|job| job.with("/job/setting", json!({"errorLimit": {"record": 1}})));
    proxied.pair.at_target("INSERT INTO t VALUES (3, ''), (4900, '')");
    proxied.kill_midway(&[]);
    resume(&proxied.job).fails().says("2 dirty records");
    resume(&proxied.job).fails().says("2 dirty records").says("--restart");
    resume(&proxied.job.clone().tolerant()).counts(ROWS, 2);
}

#[test]
fn a_task_in_one_transaction_stops_at_the_error_limit_and_shows_why() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYLESS, KEYED);
    proxied.pair.at_target("INSERT INTO t VALUES (3, '')");
    resume(&proxied.job).fails().says("errorLimit").says("Duplicate entry '3'");
    assert_eq!(proxied.target_rows(), 1);
}

#[test]
fn several_tables_get_each_pre_sql_and_post_sql_once() {
    let proxied = counting_hooks(ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS));
    proxied.pair.at_source("CREATE TABLE s LIKE t; INSERT INTO s VALUES (1, 'one')");
    let other = INSERTING.database().unwrap();
    other
        .run(&format!("CREATE TABLE s ({KEYLESS}); CREATE TABLE hooks (what VARCHAR(40))"))
        .unwrap();
    let user =
        [&other, &proxied.pair.target].map(|database| User::named(&other.name, database, "ALL"));
    let targets = json!({"connection": [
        {"jdbcUrl": other.jdbc_url(), "table": ["s"]},
        {"jdbcUrl": proxied.pair.target.jdbc_url_at(&proxied.target.address), "table": ["t"]},
    ]});
    let job = proxied
        .job
        .clone()
        .reading(json!({"table": ["s", "t"]}))
        .writer(targets)
        .writer(user[0].login());
    proxied.fault_writer(Fault::Silence);
    let mut child = job.spawn(&["--resume"]);
    eventually("the writer hangs", || proxied.target.has_injected());
    child.kill().and(child.wait()).unwrap();
    resume(&job).counts(ROWS + 1, 0).says("1 of 2 tasks are complete");
    proxied.assert_exact();
    assert_eq!(
        other.value("SELECT what FROM hooks UNION ALL SELECT v FROM s ORDER BY 1").unwrap(),
        "one\npost s\npre s"
    );
    assert_eq!(
        proxied.pair.at_target(
            "SELECT what FROM hooks UNION ALL SELECT job FROM _datax_rs_ledger ORDER BY 1"
        ),
        "post t\npre t"
    );
}

#[test]
fn a_finished_entry_of_the_content_is_not_run_again() {
    let proxied = counting_hooks(ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS));
    let part = |filter| {
        proxied.job.clone().reader(json!({"where": filter})).0["job"]["content"][0].clone()
    };
    let content = json!({"content": [part("id < 100"), part("id >= 100")]});
    let proxied = proxied.with(|job| job.with("/job", content));
    proxied.kill_midway(&["--all-content"]);
    proxied.job.command(&["--resume", "--all-content"]).counts(ROWS, 0);
    proxied.assert_exact();
    assert_eq!(
        proxied.pair.at_target(
            "SELECT COUNT(*) FROM hooks UNION ALL SELECT COUNT(*) FROM _datax_rs_ledger"
        ),
        "4\n0"
    );
}

#[test]
fn an_abandoned_run_leaves_no_later_entry_to_the_next() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let part = |filter, hooks| {
        proxied.job.clone().reader(json!({"where": filter})).writer(hooks).0["job"]["content"][0]
            .clone()
    };
    let content = json!({"content": [
        part("id < 1000", json!({"preSql": ["truncate table t"]})),
        part("id >= 1000 and id < 1100", json!({"postSql": ["do 'second'"]})),
        part("id >= 1100", json!({"preSql": ["do 'third'"]})),
    ]});
    let proxied = proxied.with(|job| job.with("/job", content));
    for (flag, last_statement) in [("--resume", "do 'third'"), ("--restart", "LOAD DATA")] {
        proxied.target.hold(last_statement);
        let mut child = proxied.job.spawn(&["--all-content", flag]);
        eventually("the statement is held", || proxied.target.is_holding());
        child.kill().unwrap();
        child.wait().unwrap();
        proxied.target.release();
    }
    proxied.job.command(&["--resume", "--all-content"]).counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn a_finished_entry_whose_table_was_emptied_is_refused() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    proxied.pair.at_target("CREATE TABLE u LIKE t");
    let first =
        proxied.job.clone().reader(json!({"where": "id < 9"})).writing(json!({"table": ["u"]}));
    let content =
        json!({"content": [first.0["job"]["content"][0], proxied.job.0["job"]["content"][0]]});
    let proxied = proxied.with(|job| job.with("/job", content));
    proxied.kill_midway(&["--all-content"]);
    proxied.pair.at_target("TRUNCATE u");
    proxied.job.command(&["--resume", "--all-content"]).fails().says("u has since been emptied");
}

#[test]
fn a_kill_inside_pre_sql_or_post_sql_repeats_that_list() {
    for hook in ["preSql", "postSql"] {
        let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
        let mut holder = proxied.pair.target.connect().unwrap();
        holder.run("CREATE TABLE hooks (n INT); DO GET_LOCK(DATABASE(), 0)").unwrap();
        let statements = [
            "insert into hooks values (1)",
            "do get_lock(database(), if((select count(*) from hooks) = 1, 600, 0))",
        ];
        let job = proxied.job.clone().writer(json!({hook: statements}));
        let mut child = job.spawn(&["--resume"]);
        let waiting = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'";
        eventually("the statement waits", || proxied.pair.at_target(waiting) == "1");
        child.kill().and(child.wait()).unwrap();
        resume(&job).counts(ROWS, 0);
        proxied.assert_exact();
        assert_eq!(proxied.pair.at_target("SELECT COUNT(*) FROM hooks"), "2");
    }
}

#[test]
fn generated_rows_continue_too() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let columns =
        json!([{"type": "long", "value": 1}, {"type": "string", "value": "x".repeat(190)}]);
    let reader = json!({"reader": {"name": "streamreader", "parameter": {"column": columns, "sliceRecordCount": ROWS}}});
    let proxied = proxied.with(|job| job.with("/job/content/0", reader));
    proxied.kill_midway(&[]);
    proxied.target.inject(Fault::Cut, Direction::ToServer, 100_000);
    resume(&proxied.job).counts(ROWS, 0);
    assert_eq!(proxied.target_rows(), ROWS);
}
