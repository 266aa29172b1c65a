//! A prepare or finish that freezes, is replaced, and wakes.

use std::process::Child;

use serde_json::json;

use super::{Run, TRANSIENT, hooks, sharded};
use crate::support::{DatabasePair, Outcome, ProxiedJob, ROWS, eventually, signal};

/// The probe before each change to the ledger.
const BEFORE_A_CHANGE: &str = "(job) VALUES (?)";

/// Returns once the step has frozen with that statement on its way.
fn frozen_at(statement: &'static str, verb: &str, proxied: &ProxiedJob) -> Child {
    proxied.target.hold(statement);
    let child = Run(&proxied.job, "1").spawn(verb, &[]);
    eventually("the statement is sent", || proxied.target.is_holding());
    signal(&child, "STOP");
    child
}

fn wake(child: Child, proxied: &ProxiedJob) -> Outcome {
    proxied.target.release();
    signal(&child, "CONT");
    child.into()
}

#[test]
fn a_stale_prepare_leaves_the_run_as_it_is() {
    let proxied = sharded(DatabasePair::loading());
    let (run, stale) = (Run(&proxied.job, "1"), frozen_at(BEFORE_A_CHANGE, "prepare", &proxied));
    run.step("prepare").succeeds();
    run.work(0).succeeds();
    wake(stale, &proxied).exits(TRANSIENT);
    run.work_all(0..3);
    run.step("finish").counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn a_stale_finish_leaves_the_live_ones_post_sql_running() {
    let proxied = sharded(DatabasePair::loading());
    let gate = format!("do get_lock('{}', 60)", proxied.pair.target.name);
    let proxied = proxied
        .with(|job| job.writer(json!({"postSql": ["insert into hooks values ('post', 0)", gate]})));
    let (run, mut keeper) = (Run(&proxied.job, "1"), proxied.pair.target.connect().unwrap());
    keeper.run("DO GET_LOCK(DATABASE(), 0)").unwrap();
    run.step("prepare").succeeds();
    run.work_all(0..3);
    let stale = frozen_at(":0'", "finish", &proxied);
    let live = run.spawn("finish", &[]);
    eventually("postSql runs", || hooks(&proxied).contains("post"));
    wake(stale, &proxied).exits(TRANSIENT);
    drop(keeper);
    Outcome::from(live).counts(ROWS, 0);
    assert_eq!(hooks(&proxied), "pre 0,post 0");
}

#[test]
fn a_prepare_that_freezes_in_pre_sql_is_replaced() {
    let proxied = sharded(DatabasePair::loading());
    let gate = format!("do get_lock('{0}', 60), release_lock('{0}')", proxied.pair.target.name);
    let proxied = proxied
        .with(|job| job.writer(json!({"preSql": [gate, "insert into hooks values ('pre', 0)"]})));
    let (run, mut keeper) = (Run(&proxied.job, "1"), proxied.pair.target.connect().unwrap());
    keeper.run("DO GET_LOCK(DATABASE(), 0)").unwrap();
    let at_gate = "SELECT IFNULL(MAX(ID), 0) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'do get_lock(%, 60)%'";
    let frozen = run.spawn("prepare", &[]);
    eventually("preSql runs", || proxied.pair.at_target(at_gate) != "0");
    let first = proxied.pair.at_target(at_gate);
    assert_eq!(run.status()["state"], "preparing");

    signal(&frozen, "STOP");
    let second = run.spawn("prepare", &[]);
    eventually("it runs again", || {
        ![&first[..], "0"].contains(&&proxied.pair.at_target(at_gate)[..])
    });
    drop(keeper);
    Outcome::from(second).succeeds().says("Waiting for another process").says("is prepared");
    run.work(0).succeeds();
    signal(&frozen, "CONT");
    Outcome::from(frozen).exits(TRANSIENT).says("lock on the target was lost");
    run.work_all(0..3);
    run.step("finish").counts(ROWS, 0);
    assert_eq!(hooks(&proxied), "pre 0,post 5000");
}
