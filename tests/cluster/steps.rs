//! prepare, finish and status, and one run among others.

use datax_testdb::Fault;
use serde_json::json;

use super::{Run, TRANSIENT, hooks, in_groups, kill, sharded};
use crate::support::{DatabasePair, KEYED, Outcome, ROWS, signal};

#[test]
fn every_step_is_safe_to_repeat_and_to_run_at_once() {
    let proxied = sharded(DatabasePair::inserting());
    let run = Run(&proxied.job, "2024-01-21T00:00:00+00:00 它's");
    for verb in ["finish", "status"] {
        run.step(verb).fails().says("is not prepared");
    }
    run.work(0).fails().says("cluster prepare");
    let finishers = [(); 3].map(|()| run.spawn("finish", &["--wait", "1m"]));
    let preparers = [(); 4].map(|()| run.spawn("prepare", &[]));
    let texts = preparers.map(|child| Outcome::from(child).succeeds().text);
    assert_eq!(texts.iter().filter(|text| text.contains("is prepared")).count(), 1);

    run.work(3).succeeds().says("nothing to do");
    run.work(1).succeeds();
    let status = run.status();
    assert_eq!(
        (&status["state"], &status["totals"]["read"], &status["groups"][0]["state"]),
        (&json!("running"), &json!(1667), &json!("waiting"))
    );
    assert_eq!(
        status["groups"][1],
        json!({"index": 1, "state": "complete", "channels": 2, "tasks": 2, "completeTasks": 2, "read": 1667, "written": 1667, "dirty": 0})
    );
    run.step("status").succeeds().says("    1  complete         2         2 of 2           1667");

    run.work_all(0..3);
    for finisher in finishers {
        Outcome::from(finisher).counts(ROWS, 0);
    }
    run.step("prepare").succeeds().says("has already finished");
    run.work_all(0..4);
    run.step("finish").counts(ROWS, 0);
    assert_eq!(run.status()["state"], "finished");
    proxied.assert_exact();
    assert_eq!(hooks(&proxied), "pre 0,post 5000");

    Run(&proxied.job, "the next night").step("prepare").succeeds().says("is prepared");
    assert_eq!(proxied.target_rows(), 0);
}

#[test]
fn error_limit_holds_for_the_totals_and_keeps_post_sql_back() {
    let proxied = sharded(DatabasePair::loading());
    proxied.pair.at_target("ALTER TABLE t MODIFY v VARCHAR(190)");
    for shard in 0..3 {
        proxied.pair.at_source(&format!("UPDATE s{shard} SET v = REPEAT('x', 200) WHERE id < 6"));
    }
    let limited = |limit| proxied.job.clone().with("/job/setting", json!({"errorLimit": limit}));
    let job = limited(json!({"record": 2}));
    let run = Run(&job, "1");
    run.step("prepare").succeeds();
    run.work_all(0..3);
    run.step("finish").fails().says("3 dirty records are more than the limit of 2");
    Run(&limited(json!({"percentage": 0.0005})), "1").step("finish").fails().says("3 of 5000");
    Outcome::from(Run(&limited(json!({})), "1").spawn("finish", &["--verify"]))
        .fails()
        .says("missing");
    assert_eq!(hooks(&proxied), "pre 0");
    Run(&limited(json!({"record": 3})), "1").step("finish").counts(ROWS, 3);
}

#[test]
fn a_new_run_waits_for_live_workers_to_go_and_then_fences_the_old_one_off() {
    let proxied = sharded(DatabasePair::loading());
    let [monday, tuesday] = ["Monday", "Tuesday"].map(|id| Run(&proxied.job, id));
    monday.step("prepare").succeeds();
    let straggler = monday.stuck_worker(0, &proxied, Fault::HoldCommit);
    assert_eq!(monday.status()["groups"][0]["state"], "working");
    proxied.job.command(&["--resume"]).fails().says("the cluster run \"Monday\", is unfinished");
    tuesday.step("prepare").exits(TRANSIENT).says("has workers that are writing");
    monday.work(1).succeeds();

    signal(&straggler, "STOP");
    tuesday.step("prepare").succeeds().says("Abandoning the unfinished run");
    signal(&straggler, "CONT");
    Outcome::from(straggler).fails().says("was abandoned");
    for verb in ["prepare", "finish", "status"] {
        monday.step(verb).fails().says("was abandoned");
    }
    monday.work(2).fails().says("was abandoned");
    assert_eq!(proxied.target_rows(), 0);
    tuesday.work_all(0..3);
    tuesday.step("finish").counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn finish_does_not_publish_a_target_that_has_lost_its_rows() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "1");
    run.step("prepare").succeeds();
    run.work(0).succeeds();
    proxied.pair.at_target("DELETE FROM t");
    run.work_all(0..3);
    run.step("finish").fails().says("t has since been emptied").says("--allow-missing");
    assert_eq!(hooks(&proxied), "pre 0");
    Outcome::from(run.spawn("finish", &["--allow-missing"])).counts(ROWS, 0);
    Outcome::from(run.spawn("finish", &["--verify"])).succeeds().says("nothing is verified now");
}

#[test]
fn an_edited_job_does_not_copy_again_under_the_same_run_id() {
    let proxied = sharded(DatabasePair::loading());
    Run(&proxied.job, "1").step("prepare").succeeds();
    Run(&proxied.job.clone().channels(2), "1")
        .step("prepare")
        .succeeds()
        .says("the run keeps its 3");
    let edited = proxied.job.clone().writer(json!({"postSql": []}));
    Run(&edited, "1").step("prepare").fails().says("undo the edit");
    assert_eq!(hooks(&proxied), "pre 0");
}

#[test]
fn finish_stops_waiting_when_nobody_works() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "1");
    run.step("prepare").succeeds();
    run.work(0).succeeds();
    kill(run.stuck_worker(1, &proxied, Fault::Silence));
    let outcome = Outcome::from(run.spawn("finish", &["--wait", "1s"]));
    outcome
        .fails()
        .says("task group 2: 0 of 2 tasks complete, no worker")
        .never_says("task group 0");
}

#[test]
fn what_cannot_hold_across_machines_is_refused_with_the_reason() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "1");
    for flags in [
        &["--snapshot"][..],
        &["--restart"],
        &["--max-threads-running", "9"],
        &["--verify"],
        &["--report", "r.json"],
    ] {
        Outcome::from(run.spawn("prepare", flags)).exits(2).says(flags[0]).says("machines");
    }
    Outcome::from(run.spawn("work", &[])).exits(2).says("--index");
    Outcome::from(Run(&proxied.job, " ").spawn("prepare", &[]))
        .exits(2)
        .says("1 to 200 characters");

    let entry = &proxied.job.0["job"]["content"][0];
    let twice = proxied.job.clone().with("/job", json!({"content": [entry, entry]}));
    Outcome::from(Run(&twice, "1").spawn("prepare", &["--all-content"]))
        .fails()
        .says("make a job of each entry");
    let dry = proxied.job.clone().with("/job/setting", json!({"dryRun": true}));
    Run(&dry, "1").step("prepare").fails().says("dryRun");
    let printing = json!({"writer": {"name": "streamwriter", "parameter": {}}});
    Run(&proxied.job.clone().with("/job/content/0", printing), "1")
        .step("prepare")
        .fails()
        .says("on one machine");
    proxied.pair.at_target("ALTER TABLE t ENGINE = MyISAM");
    run.step("prepare").fails().says("is not an InnoDB table");
    assert_eq!(hooks(&proxied), "");
}

#[test]
fn a_run_and_a_receipt_of_format_1_open() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.fill(4, "n, n");
    let job = in_groups(
        pair.job().queries(&["select * from t where id < 3", "select * from t where id >= 3"]),
        2,
        1,
    );
    let ids = ["done", "open"].map(|run_id| {
        Run(&job, run_id).step("prepare").succeeds();
        let named = format!("task = -2 AND definition LIKE '%{run_id}%'");
        pair.at_target(&format!("SELECT job FROM _datax_rs_ledger WHERE {named}"))
    });
    let created = "SELECT UNIX_TIMESTAMP(CREATE_TIME) DIV 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'";
    let fixture = include_str!("../fixtures/cluster-format-1.sql")
        .replace("{{job}}", &pair.at_target("SELECT job FROM _datax_rs_ledger WHERE task = -1"))
        .replace("{{created}}", &pair.at_target(created))
        .replace("{{done}}", &ids[0])
        .replace("{{open}}", &ids[1]);
    pair.at_target(&format!(
        "DELETE FROM _datax_rs_ledger; INSERT INTO t VALUES (3, 3);\n{fixture}"
    ));

    Run(&job, "done").step("finish").counts(4, 0).says("has already finished");
    let open = Run(&job, "open");
    open.work(1).succeeds().says("is already complete");
    open.work(0).succeeds();
    open.step("finish").counts(4, 0);
    pair.assert_same("*");
    pair.at_target("UPDATE _datax_rs_ledger SET format = 2");
    open.step("prepare").fails().says("in format 2");
}
