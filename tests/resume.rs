//! `--resume` writes each row once, across kills and lost commits, even into a table with no key.

use datax_testdb::{Direction, Fault};
use serde_json::json;

use crate::support::{
    Drill, INSERTING, Job, KEYED, KEYLESS, Outcome, ROWS, Scene, User, eventually, signal,
};

/// Counts the runs of preSql and postSql in the table `hooks`.
fn counting_hooks(drill: Drill) -> Drill {
    drill.scene.at_target("CREATE TABLE hooks (what VARCHAR(40))");
    let note = |what| [format!("insert into hooks values ('{what} @table')")];
    drill.with(|job| job.writer(json!({"preSql": note("pre"), "postSql": note("post")})))
}

fn resume(job: &Job) -> Outcome {
    job.command(&["--resume"])
}

#[test]
fn a_killed_run_continues_where_its_rows_stopped() {
    for (channels, split_key) in [(1, None), (3, None), (3, Some("id"))] {
        for drill in Drill::both(KEYED, KEYLESS) {
            let drill = counting_hooks(drill)
                .with(|job| job.channels(channels).reader(json!({"splitPk": split_key})));
            drill.kill_midway(&[]);
            assert!((1..ROWS).contains(&drill.target_rows()));
            let outcome = resume(&drill.job)
                .counts(ROWS, 0)
                .says("Continuing the unfinished run of this job that began at 20");
            assert_eq!(
                outcome.text.contains("extra writers"),
                channels == 3 && split_key.is_none()
            );
            drill.assert_exact();
            assert_eq!(drill.scene.at_target("SELECT what FROM hooks ORDER BY 1"), "post t\npre t");

            resume(&drill.job).counts(ROWS, 0).never_says("Continuing");
            assert_eq!(drill.target_rows(), 2 * ROWS);
        }
    }
}

#[test]
fn a_task_without_a_key_is_skipped_or_redone_whole() {
    for drill in Drill::both(KEYLESS, "id INT, v VARCHAR(200) NOT NULL") {
        // A refused row in a later batch must not undo the earlier ones.
        drill.scene.at_source("INSERT INTO t SELECT * FROM t WHERE id = 7");
        let query = |range| {
            format!("select id, if(id = 3000, repeat('x', 300), v) from t where id {range}")
        };
        let drill = drill.with(|job| job.tolerant().queries(&[query("< 1000"), query(">= 1000")]));
        drill.kill_midway(&[]);
        assert_eq!(drill.target_rows(), 1001);
        resume(&drill.job).counts(ROWS + 1, 1).says("1 of 2 tasks are complete");
        drill.scene.at_source("DELETE FROM t WHERE id = 3000");
        drill.assert_exact();
    }
}

#[test]
fn a_task_without_a_key_outlasts_a_cut_on_either_side() {
    for arm in [Drill::fault_reader, Drill::fault_writer] {
        for drill in Drill::both(KEYLESS, KEYLESS) {
            resume(&arm(&drill, Fault::Cut).clone().channels(2))
                .counts(ROWS, 0)
                .says("will start again");
            drill.assert_exact();
        }
    }
}

#[test]
fn the_ledger_settles_a_lost_commit() {
    for fault in [Fault::LoseCommit, Fault::LoseCommitReply] {
        for source_columns in [KEYED, KEYLESS] {
            for drill in Drill::both(source_columns, KEYLESS) {
                resume(drill.fault_writer(fault)).counts(ROWS, 0).never_says("Rewinding");
                drill.assert_exact();
            }
        }
    }
}

#[test]
fn a_target_that_has_lost_commits_is_rewound_to_its_ledger() {
    for drill in Drill::both(KEYED, KEYLESS) {
        let child = drill.stuck(&["--resume"]);
        // What a replica that lags would hold. The open batch dies with its connection.
        let others = drill.scene.at_target("SELECT ID FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()");
        signal(&child, "STOP");
        others.lines().for_each(|id| drop(drill.scene.target.run(&format!("KILL {id}"))));
        drill.scene.at_target(
            "DELETE FROM t; UPDATE _datax_rs_ledger task JOIN _datax_rs_ledger run ON run.task = -1 \
             SET task.commits = 0, task.standing = run.standing",
        );
        signal(&child, "CONT");
        Outcome::from(child).counts(ROWS, 0).says("Rewinding to the ledger");
        drill.assert_exact();
    }
}

#[test]
fn dirty_records_are_carried_over_and_held_against_the_limit() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYED);
    let drill = drill.with(|job| job.with("/job/setting", json!({"errorLimit": {"record": 1}})));
    drill.scene.at_target("INSERT INTO t VALUES (3, ''), (4900, '')");
    drill.kill_midway(&[]);
    resume(&drill.job).fails().says("2 dirty records");
    resume(&drill.job).fails().says("2 dirty records").says("--restart");
    resume(&drill.job.clone().tolerant()).counts(ROWS, 2);
}

#[test]
fn a_task_in_one_transaction_stops_at_the_error_limit_and_shows_why() {
    let drill = Drill::new(Scene::loading(), KEYLESS, KEYED);
    drill.scene.at_target("INSERT INTO t VALUES (3, '')");
    resume(&drill.job).fails().says("errorLimit").says("Duplicate entry '3'");
    assert_eq!(drill.target_rows(), 1);
}

#[test]
fn several_tables_get_each_pre_sql_and_post_sql_once() {
    let drill = counting_hooks(Drill::new(Scene::loading(), KEYED, KEYLESS));
    drill.scene.at_source("CREATE TABLE s LIKE t; INSERT INTO s VALUES (1, 'one')");
    let other = INSERTING.database().unwrap();
    other
        .run(&format!("CREATE TABLE s ({KEYLESS}); CREATE TABLE hooks (what VARCHAR(40))"))
        .unwrap();
    let user =
        [&other, &drill.scene.target].map(|database| User::named(&other.name, database, "ALL"));
    let targets = json!({"connection": [
        {"jdbcUrl": other.jdbc_url(), "table": ["s"]},
        {"jdbcUrl": drill.scene.target.jdbc_url_at(&drill.target.address), "table": ["t"]},
    ]});
    let job = drill
        .job
        .clone()
        .reading(json!({"table": ["s", "t"]}))
        .writer(targets)
        .writer(user[0].login());
    drill.fault_writer(Fault::Silence);
    let mut child = job.spawn(&["--resume"]);
    eventually("the writer hangs", || drill.target.has_injected());
    child.kill().and(child.wait()).unwrap();
    resume(&job).counts(ROWS + 1, 0).says("1 of 2 tasks are complete");
    drill.assert_exact();
    assert_eq!(
        other.value("SELECT what FROM hooks UNION ALL SELECT v FROM s ORDER BY 1").unwrap(),
        "one\npost s\npre s"
    );
    assert_eq!(
        drill.scene.at_target(
            "SELECT what FROM hooks UNION ALL SELECT job FROM _datax_rs_ledger ORDER BY 1"
        ),
        "post t\npre t"
    );
}

#[test]
fn a_finished_entry_of_the_content_is_not_run_again() {
    let drill = counting_hooks(Drill::new(Scene::loading(), KEYED, KEYLESS));
    let part =
        |filter| drill.job.clone().reader(json!({"where": filter})).0["job"]["content"][0].clone();
    let content = json!({"content": [part("id < 100"), part("id >= 100")]});
    let drill = drill.with(|job| job.with("/job", content));
    drill.kill_midway(&["--all-content"]);
    drill.job.command(&["--resume", "--all-content"]).counts(ROWS, 0);
    drill.assert_exact();
    assert_eq!(
        drill.scene.at_target(
            "SELECT COUNT(*) FROM hooks UNION ALL SELECT COUNT(*) FROM _datax_rs_ledger"
        ),
        "4\n0"
    );
}

#[test]
fn an_abandoned_run_leaves_no_later_entry_to_the_next() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
    let part = |filter, hooks| {
        drill.job.clone().reader(json!({"where": filter})).writer(hooks).0["job"]["content"][0]
            .clone()
    };
    let content = json!({"content": [
        part("id < 1000", json!({"preSql": ["truncate table t"]})),
        part("id >= 1000 and id < 1100", json!({"postSql": ["do 'second'"]})),
        part("id >= 1100", json!({"preSql": ["do 'third'"]})),
    ]});
    let drill = drill.with(|job| job.with("/job", content));
    for (flag, last_statement) in [("--resume", "do 'third'"), ("--restart", "LOAD DATA")] {
        drill.target.hold(last_statement);
        let mut child = drill.job.spawn(&["--all-content", flag]);
        eventually("the statement is held", || drill.target.is_holding());
        child.kill().unwrap();
        child.wait().unwrap();
        drill.target.release();
    }
    drill.job.command(&["--resume", "--all-content"]).counts(ROWS, 0);
    drill.assert_exact();
}

#[test]
fn a_finished_entry_whose_table_was_emptied_is_refused() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
    drill.scene.at_target("CREATE TABLE u LIKE t");
    let first =
        drill.job.clone().reader(json!({"where": "id < 9"})).writing(json!({"table": ["u"]}));
    let content =
        json!({"content": [first.0["job"]["content"][0], drill.job.0["job"]["content"][0]]});
    let drill = drill.with(|job| job.with("/job", content));
    drill.kill_midway(&["--all-content"]);
    drill.scene.at_target("TRUNCATE u");
    drill.job.command(&["--resume", "--all-content"]).fails().says("u has since been emptied");
}

#[test]
fn a_kill_inside_pre_sql_or_post_sql_repeats_that_list() {
    for hook in ["preSql", "postSql"] {
        let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
        let mut holder = drill.scene.target.connect().unwrap();
        holder.run("CREATE TABLE hooks (n INT); DO GET_LOCK(DATABASE(), 0)").unwrap();
        let statements = [
            "insert into hooks values (1)",
            "do get_lock(database(), if((select count(*) from hooks) = 1, 600, 0))",
        ];
        let job = drill.job.clone().writer(json!({hook: statements}));
        let mut child = job.spawn(&["--resume"]);
        let waiting = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'";
        eventually("the statement waits", || drill.scene.at_target(waiting) == "1");
        child.kill().and(child.wait()).unwrap();
        resume(&job).counts(ROWS, 0);
        drill.assert_exact();
        assert_eq!(drill.scene.at_target("SELECT COUNT(*) FROM hooks"), "2");
    }
}

#[test]
fn generated_rows_continue_too() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
    let columns =
        json!([{"type": "long", "value": 1}, {"type": "string", "value": "x".repeat(190)}]);
    let reader = json!({"reader": {"name": "streamreader", "parameter": {"column": columns, "sliceRecordCount": ROWS}}});
    let drill = drill.with(|job| job.with("/job/content/0", reader));
    drill.kill_midway(&[]);
    drill.target.inject(Fault::Cut, Direction::ToServer, 100_000);
    resume(&drill.job).counts(ROWS, 0);
    assert_eq!(drill.target_rows(), ROWS);
}
