//! Which run `--resume` continues, and which it refuses.

use datax_testdb::Fault;
use serde_json::json;

use crate::support::{
    DatabasePair, Job, KEYED, KEYLESS, Outcome, ProxiedJob, ROWS, User, eventually, numbers, signal,
};

fn killed_job(pre_sql: &[&str]) -> ProxiedJob {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS)
        .with(|job| job.writer(json!({"preSql": pre_sql})));
    proxied.kill_midway(&[]);
    proxied
}

#[test]
fn a_live_run_keeps_a_second_out_and_a_frozen_one_is_fenced_off() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
    let first = proxied.stuck(&["--resume"]);
    let written = proxied.target_rows();
    let rivals = [&["--resume"][..], &["--restart"], &[]].map(|flags| proxied.job.spawn(flags));
    for rival in rivals {
        Outcome::from(rival).fails().says("another run of this job");
    }
    assert_eq!(proxied.target_rows(), written);

    signal(&first, "STOP");
    proxied.job.command(&["--resume"]).counts(ROWS, 0);
    signal(&first, "CONT");
    Outcome::from(first).fails().says("another run has finished the job");
    proxied.assert_exact();
}

#[test]
fn a_job_is_known_by_its_content_without_passwords() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let user = User::create(&proxied.pair.target, "SELECT, INSERT, UPDATE, DELETE, CREATE");
    let job = proxied.job.clone().writer(user.login()).reader(json!({"where": "id >= ${least}"}));
    let mut child = proxied
        .fault_writer(Fault::Silence)
        .clone()
        .writer(user.login())
        .reader(json!({"where": "id >= 0"}))
        .spawn(&["--resume"]);
    eventually("the writer hangs", || proxied.target.has_injected());
    child.kill().and(child.wait()).unwrap();
    let ledger = proxied.pair.at_target("SELECT * FROM _datax_rs_ledger");
    assert!(
        !ledger.contains(User::PASSWORD) && !ledger.contains(&proxied.pair.source.address.password)
    );

    proxied.pair.at_target(&format!("ALTER USER {} IDENTIFIED BY 'rotated'", user.name));
    let job = job.writer(json!({"password": "rotated"}));
    job.command(&["--resume", "-p", "-Dleast=5000"]).counts(0, 0).never_says("Continuing");
    job.command(&["--resume", "-p", "-Dleast=0"]).counts(ROWS, 0).says("Continuing");
    proxied.assert_exact();
}

#[test]
fn an_old_run_is_refused_until_it_is_allowed_or_abandoned() {
    for remedy in [&["--resume", "--resume-max-age", "2d"][..], &["--restart"]] {
        let proxied = killed_job(&["delete from t"]);
        let age =
            "JSON_SET(CONVERT(definition USING utf8mb4), '$.began', UNIX_TIMESTAMP() - 86400)";
        proxied
            .pair
            .at_target(&format!("UPDATE _datax_rs_ledger SET definition = {age} WHERE task = -1"));
        proxied.job.command(&["--resume"]).fails().says("--resume-max-age").says("--restart");
        proxied.job.command(remedy).counts(ROWS, 0);
        proxied.assert_exact();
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
        let proxied = killed_job(&[]);
        proxied.pair.at_target(change);
        let rows = proxied.target_rows();
        proxied.job.command(&["--resume"]).fails().says(cause).says("--restart");
        assert_eq!(proxied.target_rows(), rows);
    }
}

#[test]
fn a_keyed_target_may_be_altered_but_not_emptied_and_refilled() {
    for mode in ["insert", "replace"] {
        let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED)
            .with(|job| job.writer(json!({"writeMode": mode})));
        proxied.kill_midway(&[]);
        proxied.pair.at_target("UPDATE t SET id = -1 - id");
        proxied.job.command(&["--resume"]).fails().says("a row that the run wrote is gone");
        proxied.pair.at_target(
            "UPDATE t SET id = -1 - id; DO SLEEP(1); ALTER TABLE t ADD INDEX (v(9)), FORCE",
        );
        proxied.job.command(&["--resume"]).counts(ROWS, 0);
        proxied.assert_exact();
    }
}

#[test]
fn other_settings_continue_a_run_and_other_content_is_warned_of() {
    let proxied =
        ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS).with(|job| job.channels(3));
    proxied.kill_midway(&[]);
    let edited = proxied.job.clone().reader(json!({"where": "id < 0"}));
    edited.command(&["--resume"]).counts(0, 0).says("Another job has an unfinished run into t");
    proxied
        .job
        .clone()
        .channels(1)
        .tolerant()
        .command(&["--resume"])
        .counts(ROWS, 0)
        .never_says("extra writers");
    proxied.assert_exact();
}

#[test]
fn a_run_without_resume_abandons_the_unfinished_one() {
    let proxied = killed_job(&["delete from t"]);
    proxied.job.run().counts(ROWS, 0).says("Abandoning the unfinished run");
    proxied.job.command(&["--resume"]).counts(ROWS, 0).never_says("Continuing");
    proxied.assert_exact();
}

#[test]
fn a_pre_sql_that_drops_the_ledger_does_no_harm() {
    let proxied = killed_job(&[
        "drop table if exists t, _datax_rs_ledger",
        &format!("create table t ({KEYLESS})"),
    ]);
    proxied.job.command(&["--resume"]).counts(ROWS, 0).says("Continuing");
    proxied.assert_exact();
}

#[test]
fn what_cannot_be_made_safe_is_refused_before_pre_sql() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.at_target("INSERT INTO t VALUES (9, '')");
    let job = pair.job().writer(json!({"preSql": ["delete from t"]}));
    let user = User::create(&pair.target, "SELECT, INSERT, DELETE");
    job.clone()
        .writer(user.login())
        .command(&["--resume"])
        .fails()
        .says("CREATE, SELECT, INSERT, UPDATE and DELETE");
    pair.at_target("ALTER TABLE t ENGINE = MyISAM");
    job.command(&["--resume"]).fails().says("is not an InnoDB table");
    let printing = json!({"writer": {"name": "streamwriter", "parameter": {}}});
    job.with("/job/content/0", printing)
        .command(&["--resume"])
        .fails()
        .says("cannot keep a ledger");
    assert_eq!(pair.at_target("SELECT id FROM t"), "9");
}

#[test]
fn a_ledger_of_format_1_opens_and_an_unknown_one_is_refused() {
    let queries = |job: Job| job.channels(2).reader(json!({"splitPk": "id", "splitFactor": 1}));
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS).with(queries);
    proxied.kill_midway(&[]);
    let job_id = proxied.pair.at_target("SELECT DISTINCT job FROM _datax_rs_ledger");
    let created = "SELECT UNIX_TIMESTAMP(CREATE_TIME) DIV 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'";
    let fixture = include_str!("fixtures/ledger-format-1.sql")
        .replace("{{job}}", &job_id)
        .replace("{{created}}", &proxied.pair.at_target(created));
    proxied.pair.at_target(&format!("DROP TABLE _datax_rs_ledger; DELETE FROM t;\n{fixture}"));
    let rows = numbers(ROWS);
    proxied.pair.at_target(&format!(
        "INSERT INTO t SELECT n, RPAD(n, 190, '.') FROM {rows} WHERE n < 1100 OR n BETWEEN 2506 AND 3605"
    ));
    let resume = || proxied.job.command(&["--resume", "--resume-max-age", "100000d"]);

    proxied.pair.at_target("UPDATE _datax_rs_ledger SET format = 2");
    resume().fails().says("in format 2");
    proxied.pair.at_target("UPDATE _datax_rs_ledger SET format = 1");
    resume().counts(ROWS, 0).says("Continuing");
    proxied.assert_exact();
}
