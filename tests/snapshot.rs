//! `--snapshot` shows all readers of a server one instant.

use std::sync::atomic::{AtomicBool, Ordering};

use datax_testdb::{Fault, Wanted};
use serde_json::json;

use crate::support::{
    DatabasePair, INSERT, INSERTING, Job, KEYED, KEYLESS, Outcome, ProxiedJob, ROWS, User,
    test_server,
};

const ACCOUNTS: usize = 4000;

/// Runs the job while money moves between the source's accounts.
fn during_transfers(pair: &DatabasePair, job: &Job) -> Outcome {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = pair.source.connect().unwrap();
            for turn in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let (from, to) = (turn * 37 % 500, ACCOUNTS - 1 - turn * 53 % 500);
                let update =
                    |sign, id| format!("UPDATE t SET balance = balance {sign} 7 WHERE id = {id}");
                client
                    .run(&format!("BEGIN; {}; {}; COMMIT", update('-', from), update('+', to)))
                    .unwrap();
            }
        });
        let outcome = job.command(&["--snapshot", "--verify"]);
        is_over.store(true, Ordering::Relaxed);
        outcome
    })
}

#[test]
fn transfers_during_the_copy_leave_its_total_unchanged() {
    let halves = ["select * from t where id < 2000", "select * from t where id >= 2000"];
    // querySql takes the global lock, which would wait for other tests' long queries.
    let quiet = test_server(Wanted::TARGET, "--local-infile=1");
    let pairs = [DatabasePair::loading(), DatabasePair::new(&quiet, &INSERTING, INSERT)];
    for (pair, is_split) in pairs.iter().zip([true, false]) {
        pair.create("id INT PRIMARY KEY, balance INT");
        pair.fill(ACCOUNTS, "n, 100");
        let careless = json!({"splitPk": "id", "session": ["set session transaction isolation level read committed"]});
        let job = pair.job().reader(careless).with("/job/setting/speed", json!({"record": 2000}));
        let job = if is_split { job.channels(3) } else { job.queries(&halves) };
        during_transfers(pair, &job)
            .counts(ACCOUNTS, 0)
            .says("Snapshot of")
            .says("binary log")
            .says("Verified");
        assert_eq!(pair.at_target("SELECT SUM(balance) FROM t"), (ACCOUNTS * 100).to_string());
        let moved = "SELECT SUM(balance) FROM t WHERE id < 500";
        assert_ne!(pair.at_target(moved), pair.at_source(moved));
    }
}

#[test]
fn the_log_has_the_binary_log_position() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let expected = match pair.at_source("SELECT @@log_bin + 0").as_str() {
        "1" => r"binary log \S+\.\d+ at position \d+",
        _ => "the binary log is off",
    };
    let log = pair.job().command(&["--snapshot"]).succeeds().text;
    assert!(regex::Regex::new(expected).unwrap().is_match(&log), "{log}");
}

#[test]
fn what_stands_in_a_snapshots_way_is_named_before_pre_sql() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.at_source("CREATE TABLE old (id INT) ENGINE = MyISAM; CREATE VIEW v AS SELECT * FROM old");
    pair.at_target("INSERT INTO t VALUES (9)");
    let job = pair.job().writer(json!({"preSql": ["delete from t"]}));
    let refused = |job: Job| job.command(&["--snapshot"]).fails();
    refused(job.clone().reading(json!({"table": ["v"]}))).says("old is a MyISAM table");
    refused(job.clone().queries(&["select t.id from t join `old` using (id)"]))
        .says("old is a MyISAM table");

    for lock in ["FOR\nUPDATE", "lock in share mode"] {
        refused(job.clone().queries(&[format!("select * from t {lock}")])).says("sees past");
    }

    let user = User::create(&pair.source, "SELECT");
    let limited = job.clone().reader(user.login());
    refused(limited.clone()).says("LOCK TABLES").says("RELOAD");
    refused(limited.clone().queries(&["select * from t"])).says("RELOAD");

    let mut writer = pair.source.connect().unwrap();
    writer.run("BEGIN; INSERT INTO t VALUES (1)").unwrap();
    refused(job).says("no lock within");
    writer.run("COMMIT").unwrap();
    assert_eq!(pair.at_target("SELECT id FROM t"), "9");

    pair.at_source(&format!("GRANT LOCK TABLES ON {0}.* TO {0}", user.name));
    limited.command(&["--snapshot"]).counts(1, 0).says("REPLICATION CLIENT");
}

#[test]
fn a_lost_snapshot_is_not_replaced_in_silence() {
    DatabasePair::both().into_iter().for_each(lose_snapshots);
}

fn lose_snapshots(pair: DatabasePair) {
    let proxied = ProxiedJob::new(pair, KEYED, KEYLESS);
    proxied.fault_reader(Fault::Cut).command(&["--snapshot"]).fails().says("the snapshot is lost");

    proxied.pair.at_target("DELETE FROM t");
    proxied.kill_midway(&["--snapshot"]);
    proxied.job.command(&["--snapshot", "--resume"]).fails().says("no new snapshot can return to");
    proxied.job.command(&["--resume"]).counts(ROWS, 0).says("snapshot is lost");
    proxied.assert_exact();
}

#[test]
fn a_snapshot_outlasts_a_cut_writer_and_ends_before_post_sql() {
    let proxied_jobs = ProxiedJob::both(KEYED, KEYLESS);
    for proxied in &proxied_jobs {
        proxied.fault_writer(Fault::Cut).command(&["--snapshot"]).counts(ROWS, 0);
        proxied.assert_exact();
    }

    let [proxied, _] = proxied_jobs;
    proxied.pair.at_target("DELETE FROM t");
    let query = proxied.fault_writer(Fault::Cut).clone().queries(&["select * from t"]);
    query.command(&["--snapshot", "--resume"]).counts(ROWS, 0).says("will start again");
    proxied.assert_exact();

    let source = &proxied.pair.source;
    source.run("CREATE TABLE u LIKE t").unwrap();
    let swap = json!({"postSql": ["set lock_wait_timeout = 20", "rename table t to old, u to t"]});
    Job::between(source, source)
        .writing(json!({"table": ["u"]}))
        .writer(swap)
        .command(&["--snapshot"])
        .counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn several_entries_are_said_to_have_several_instants() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let entry = pair.job().0["job"]["content"][0].clone();
    let twice = pair.job().with("/job", json!({"content": [entry, entry]}));
    twice.command(&["--snapshot", "--all-content"]).succeeds().says("an instant of its own");
    pair.job().command(&["--snapshot"]).succeeds().never_says("an instant of its own");
}
