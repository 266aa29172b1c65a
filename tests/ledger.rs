//! Which run `--resume` continues, and which it refuses.

use datax_testdb::Fault;
use serde_json::json;

use crate::support::{
    Drill, Job, KEYED, KEYLESS, Outcome, ROWS, Scene, User, eventually, numbers, signal,
};

fn killed_drill(pre_sql: &[&str]) -> Drill {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS)
        .with(|job| job.writer(json!({"preSql": pre_sql})));
    drill.kill_midway(&[]);
    drill
}

#[test]
fn a_live_run_keeps_a_second_out_and_a_frozen_one_is_fenced_off() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYED);
    let first = drill.stuck(&["--resume"]);
    let written = drill.target_rows();
    let rivals = [&["--resume"][..], &["--restart"], &[]].map(|flags| drill.job.spawn(flags));
    for rival in rivals {
        Outcome::from(rival).fails().says("another run of this job");
    }
    assert_eq!(drill.target_rows(), written);

    signal(&first, "STOP");
    drill.job.command(&["--resume"]).counts(ROWS, 0);
    signal(&first, "CONT");
    Outcome::from(first).fails().says("another run has finished the job");
    drill.assert_exact();
}

#[test]
fn a_job_is_known_by_its_content_without_passwords() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
    let user = User::create(&drill.scene.target, "SELECT, INSERT, UPDATE, DELETE, CREATE");
    let job = drill.job.clone().writer(user.login()).reader(json!({"where": "id >= ${least}"}));
    let mut child = drill
        .fault_writer(Fault::Silence)
        .clone()
        .writer(user.login())
        .reader(json!({"where": "id >= 0"}))
        .spawn(&["--resume"]);
    eventually("the writer hangs", || drill.target.has_injected());
    child.kill().and(child.wait()).unwrap();
    let ledger = drill.scene.at_target("SELECT * FROM _datax_rs_ledger");
    assert!(
        !ledger.contains(User::PASSWORD) && !ledger.contains(&drill.scene.source.address.password)
    );

    drill.scene.at_target(&format!("ALTER USER {} IDENTIFIED BY 'rotated'", user.name));
    let job = job.writer(json!({"password": "rotated"}));
    job.command(&["--resume", "-p", "-Dleast=5000"]).counts(0, 0).never_says("Continuing");
    job.command(&["--resume", "-p", "-Dleast=0"]).counts(ROWS, 0).says("Continuing");
    drill.assert_exact();
}

#[test]
fn an_old_run_is_refused_until_it_is_allowed_or_abandoned() {
    for remedy in [&["--resume", "--resume-max-age", "2d"][..], &["--restart"]] {
        let drill = killed_drill(&["delete from t"]);
        let age =
            "JSON_SET(CONVERT(definition USING utf8mb4), '$.began', UNIX_TIMESTAMP() - 86400)";
        drill
            .scene
            .at_target(&format!("UPDATE _datax_rs_ledger SET definition = {age} WHERE task = -1"));
        drill.job.command(&["--resume"]).fails().says("--resume-max-age").says("--restart");
        drill.job.command(remedy).counts(ROWS, 0);
        drill.assert_exact();
    }
}

#[test]
fn a_target_that_was_emptied_or_recreated_is_refused() {
    let changes = [
        ("TRUNCATE t", "emptied"),
        ("DELETE FROM t WHERE id > 0", "emptied"),
        (
            "DO SLEEP(1); CREATE TABLE u AS SELECT * FROM t; DROP TABLE t; RENAME TABLE u TO t",
            "recreated",
        ),
    ];
    for (change, cause) in changes {
        let drill = killed_drill(&[]);
        drill.scene.at_target(change);
        let rows = drill.target_rows();
        drill.job.command(&["--resume"]).fails().says(cause).says("--restart");
        assert_eq!(drill.target_rows(), rows);
    }
}

#[test]
fn a_keyed_target_may_be_altered_but_not_emptied_and_refilled() {
    for mode in ["insert", "replace"] {
        let drill = Drill::new(Scene::loading(), KEYED, KEYED)
            .with(|job| job.writer(json!({"writeMode": mode})));
        drill.kill_midway(&[]);
        drill.scene.at_target("UPDATE t SET id = -1 - id");
        drill.job.command(&["--resume"]).fails().says("a row that the run wrote is gone");
        drill.scene.at_target(
            "UPDATE t SET id = -1 - id; DO SLEEP(1); ALTER TABLE t ADD INDEX (v(9)), FORCE",
        );
        drill.job.command(&["--resume"]).counts(ROWS, 0);
        drill.assert_exact();
    }
}

#[test]
fn other_settings_continue_a_run_and_other_content_is_warned_of() {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS).with(|job| job.channels(3));
    drill.kill_midway(&[]);
    let edited = drill.job.clone().reader(json!({"where": "id < 0"}));
    edited.command(&["--resume"]).counts(0, 0).says("Another job has an unfinished run into t");
    drill
        .job
        .clone()
        .channels(1)
        .tolerant()
        .command(&["--resume"])
        .counts(ROWS, 0)
        .never_says("extra writers");
    drill.assert_exact();
}

#[test]
fn a_run_without_resume_abandons_the_unfinished_one() {
    let drill = killed_drill(&["delete from t"]);
    drill.job.run().counts(ROWS, 0).says("Abandoning the unfinished run");
    drill.job.command(&["--resume"]).counts(ROWS, 0).never_says("Continuing");
    drill.assert_exact();
}

#[test]
fn a_pre_sql_that_drops_the_ledger_does_no_harm() {
    let drill = killed_drill(&[
        "drop table if exists t, _datax_rs_ledger",
        &format!("create table t ({KEYLESS})"),
    ]);
    drill.job.command(&["--resume"]).counts(ROWS, 0).says("Continuing");
    drill.assert_exact();
}

#[test]
fn what_cannot_be_made_safe_is_refused_before_pre_sql() {
    let scene = Scene::loading();
    scene.create(KEYED);
    scene.at_target("INSERT INTO t VALUES (9, '')");
    let job = scene.job().writer(json!({"preSql": ["delete from t"]}));
    let user = User::create(&scene.target, "SELECT, INSERT, DELETE");
    job.clone()
        .writer(user.login())
        .command(&["--resume"])
        .fails()
        .says("CREATE, SELECT, INSERT, UPDATE and DELETE");
    scene.at_target("ALTER TABLE t ENGINE = MyISAM");
    job.command(&["--resume"]).fails().says("is not an InnoDB table");
    let printing = json!({"writer": {"name": "streamwriter", "parameter": {}}});
    job.with("/job/content/0", printing)
        .command(&["--resume"])
        .fails()
        .says("cannot keep a ledger");
    assert_eq!(scene.at_target("SELECT id FROM t"), "9");
}

#[test]
fn a_ledger_of_format_1_opens_and_an_unknown_one_is_refused() {
    let queries = |job: Job| job.channels(2).reader(json!({"splitPk": "id", "splitFactor": 1}));
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS).with(queries);
    drill.kill_midway(&[]);
    let job_id = drill.scene.at_target("SELECT DISTINCT job FROM _datax_rs_ledger");
    let created = "SELECT UNIX_TIMESTAMP(CREATE_TIME) DIV 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'";
    let fixture = include_str!("fixtures/ledger-format-1.sql")
        .replace("{{job}}", &job_id)
        .replace("{{created}}", &drill.scene.at_target(created));
    drill.scene.at_target(&format!("DROP TABLE _datax_rs_ledger; DELETE FROM t;\n{fixture}"));
    let rows = numbers(ROWS);
    drill.scene.at_target(&format!(
        "INSERT INTO t SELECT n, RPAD(n, 190, '.') FROM {rows} WHERE n < 1100 OR n BETWEEN 2506 AND 3605"
    ));
    let resume = || drill.job.command(&["--resume", "--resume-max-age", "100000d"]);

    drill.scene.at_target("UPDATE _datax_rs_ledger SET format = 2");
    resume().fails().says("in format 2");
    drill.scene.at_target("UPDATE _datax_rs_ledger SET format = 1");
    resume().counts(ROWS, 0).says("Continuing");
    drill.assert_exact();
}
