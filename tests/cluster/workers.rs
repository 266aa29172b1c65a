//! Workers that are killed, frozen and replaced.

use std::time::{Duration, Instant};

use datax_testdb::{Direction, Fault};
use serde_json::json;

use super::{MIDWAY_BYTES, Run, TRANSIENT, hooks, in_groups, kill, sharded};
use crate::support::{DatabasePair, KEYED, KEYLESS, Outcome, ROWS, datax, eventually, signal};

#[test]
fn a_sharded_job_is_exact_through_kills_and_a_frozen_worker() {
    for pair in DatabasePair::both() {
        let proxied = sharded(pair);
        let run = Run(&proxied.job, "night");
        run.step("prepare").succeeds().says("[3] task groups");
        kill(run.stuck_worker(0, &proxied, Fault::Silence));
        kill(run.stuck_worker(1, &proxied, Fault::HoldCommit));
        // It keeps the lock on its task's row of the ledger.
        let frozen = run.stuck_worker(2, &proxied, Fault::HoldCommit);
        signal(&frozen, "STOP");
        let refusal = run.step("finish").fails().says("task group 0: ");
        refusal.says("task group 1: ").says("task group 2: ");
        assert_eq!(hooks(&proxied), "pre 0");

        run.work(2).succeeds().says("Continuing the task group").never_says("任务启动时刻");
        signal(&frozen, "CONT");
        Outcome::from(frozen).exits(TRANSIENT).says("a newer worker has taken task group 2 over");
        run.step("finish").fails().says("task group 1: ").never_says("task group 2: ");
        run.work_all(0..3);
        run.step("finish").counts(ROWS, 0);
        proxied.assert_exact();
        assert_eq!(hooks(&proxied), "pre 0,post 5000");
    }
}

#[test]
fn a_live_worker_yields_to_a_newer_one_and_never_takes_its_group_back() {
    let proxied = sharded(DatabasePair::loading());
    let slow = proxied.job.clone().with("/job/setting/speed", json!({"record": 300}));
    let (run, slow_run) = (Run(&proxied.job, "1"), Run(&slow, "1"));
    run.step("prepare").succeeds();
    let older = slow_run.worker(0);
    eventually("it commits", || proxied.target_rows() > 0);
    let newer = slow_run.worker(0);
    Outcome::from(older).exits(TRANSIENT).says("a newer worker");
    let rows = proxied.target_rows();
    eventually("the newer one goes on", || proxied.target_rows() > rows);

    signal(&newer, "TERM");
    Outcome::from(newer).exits(143);
    run.work_all(0..3);
    run.step("finish").counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn a_worker_settles_a_lost_commit_and_rewinds_to_what_the_target_kept() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "1");
    run.step("prepare").succeeds();
    proxied.target.inject(Fault::LoseCommitReply, Direction::ToServer, MIDWAY_BYTES);
    run.work(0).succeeds();

    let copies = "CREATE TABLE t0 SELECT * FROM t; CREATE TABLE l0 SELECT * FROM _datax_rs_ledger";
    proxied.pair.at_target(copies);
    let worker = run.stuck_worker(1, &proxied, Fault::Silence);
    signal(&worker, "STOP");
    // As a crash of a target that is not durable would, this also undoes the worker's stamp.
    let others = "SELECT ID FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()";
    for id in proxied.pair.target.connect().unwrap().rows(others).unwrap() {
        let _ = proxied.pair.target.run(&format!("KILL {}", id[0]));
    }
    proxied.pair.at_target(
        "DELETE FROM t; INSERT INTO t SELECT * FROM t0; REPLACE INTO _datax_rs_ledger SELECT * FROM l0",
    );
    signal(&worker, "CONT");
    Outcome::from(worker).succeeds().says("Rewinding to the ledger");
    run.work(2).succeeds();
    run.step("finish").counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn targets_on_two_servers_take_tasks_without_a_key() {
    let [one, other] = DatabasePair::both();
    one.create_unlike(KEYED, KEYLESS);
    one.fill(900, "n, n");
    other.at_target(&format!("CREATE TABLE t ({KEYLESS}); CREATE TABLE u LIKE t"));
    let queries = [0, 1, 2].map(|part| format!("select * from t where id % 3 = {part}"));
    let connections = json!([
        {"jdbcUrl": one.target.jdbc_url(), "table": ["t"]},
        {"jdbcUrl": other.target.jdbc_url(), "table": ["t", "u"]},
    ]);
    // The two servers have one login only if it is made so.
    let users = [&one.target, &other.target]
        .map(|database| crate::support::User::named(&one.target.name, database, "ALL"));
    let job = one.job().queries(&queries).writer(users[0].login());
    let job = in_groups(
        job.writer(
            json!({"connection": connections, "postSql": ["insert into @table values (-1, '')"]}),
        ),
        4,
        2,
    );
    let run = Run(&job, "1");
    run.step("prepare").succeeds().says("[2] task groups");
    run.work_all(0..2);
    Outcome::from(run.spawn("finish", &["--verify"])).counts(900, 0);

    let sum = |table| format!("SELECT CONCAT(COUNT(DISTINCT id), ' ', SUM(id)) FROM {table}");
    let sums = [one.at_target(&sum("t")), other.at_target(&sum("t")), other.at_target(&sum("u"))];
    assert_eq!(sums, ["301 134549", "301 134849", "301 135149"]);
    assert_eq!(other.at_target("SELECT COUNT(*) FROM _datax_rs_ledger"), "0");
}

#[test]
fn a_worker_keeps_to_its_share_of_the_jobs_rate() {
    let proxied = sharded(DatabasePair::loading())
        .with(|job| job.with("/job/setting/speed", json!({"record": 2400})));
    let run = Run(&proxied.job, "1");
    run.step("prepare").succeeds();
    let (started, mut command) = (Instant::now(), datax());
    command.args(["cluster", "work", "--run-id", "1"]).env("JOB_COMPLETION_INDEX", "1");
    Outcome::from(proxied.job.start_with(&mut command)).succeeds().says("Percentage 100.00%");
    // 1,667 rows at 800 a second; no machine is too slow for this.
    assert!(started.elapsed() > Duration::from_millis(1900));
    assert_eq!(
        proxied.pair.at_target("SELECT GROUP_CONCAT(DISTINCT id % 6 ORDER BY id % 6) FROM t"),
        "1,4"
    );
}

#[test]
fn an_outage_may_pass_and_an_emptied_target_cannot() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "1");
    proxied.source.inject(Fault::Outage(Duration::from_secs(7)), Direction::ToServer, 0);
    run.step("prepare").exits(TRANSIENT).says("can be reached");
    eventually("the source is back", || run.step("prepare").status == Some(0));

    kill(run.stuck_worker(0, &proxied, Fault::Silence));
    proxied.pair.at_target("DELETE FROM t");
    run.work(0).fails().says("emptied").says("another --run-id");

    proxied.source.inject(Fault::Outage(Duration::from_secs(60)), Direction::ToClient, 50_000);
    Outcome::from(run.spawn("work", &["--index", "1", "--retry-window", "1s"])).exits(TRANSIENT);
}
