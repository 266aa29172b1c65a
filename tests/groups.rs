//! Task groups, channels and the plan, seen from outside.

use std::time::Duration;

use datax_testdb::{Direction, Proxy};
use serde_json::json;

use crate::support::{DatabasePair, Outcome, eventually};

/// Each task waits for a lock of its own that the test holds, so the server shows who runs.
#[test]
fn a_group_runs_its_allotted_number_of_tasks_and_never_more() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let lock = |task: usize| format!("'{}-{task}'", pair.source.name);
    let mut holders: Vec<_> = (0..9).map(|_| Some(pair.source.connect().unwrap())).collect();
    for (task, holder) in holders.iter_mut().flatten().enumerate() {
        holder.run(&format!("DO GET_LOCK({}, 0)", lock(task))).unwrap();
    }
    let queries: Vec<_> =
        (0..9).map(|task| format!("select {task} + 0 * get_lock({}, 600)", lock(task))).collect();
    let child = pair
        .job()
        .queries(&queries)
        .channels(3)
        .with("", json!({"core": {"container": {"taskGroup": {"channel": 2}}}}))
        .start();

    // Group 0 has two channels for the even tasks, and group 1 has one for the odd.
    let running = || {
        pair.at_source("SELECT SUBSTRING(INFO, 8, 1) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock' ORDER BY 1")
            .replace('\n', "")
    };
    for (expected, released) in [
        ("012", 0),
        ("124", 1),
        ("234", 4),
        ("236", 2),
        ("368", 6),
        ("38", 8),
        ("3", 3),
        ("5", 5),
        ("7", 7),
    ] {
        eventually(&format!("tasks {expected} run"), || running() == expected);
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!(running(), expected);
        holders[released] = None;
    }
    Outcome::from(child).counts(9, 0);
}

#[test]
fn one_failed_task_stops_the_others_and_their_queries() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(2, "n");
    let queries =
        ["select sleep(3600)", "select (select id from t) from t where sleep(0.3) = 0", "select 1"];
    pair.job()
        .queries(&queries)
        .channels(2)
        .run()
        .fails()
        .says("task 1: reading")
        .says("Subquery returns more than 1 row");
    let sleepers = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User sleep'";
    eventually("the sleeping query is killed", || pair.at_source(sleepers) == "0");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn a_stalled_writer_holds_its_reader_back() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY, v TEXT");
    pair.fill(100, "n, REPEAT('x', 1000)");
    let mut blocker = pair.target.connect().unwrap();
    blocker.run("BEGIN; INSERT INTO t VALUES (0, '')").unwrap();
    let proxy = Proxy::start(&pair.source.address, Duration::ZERO).unwrap();
    // A gigabyte of rows, of which socket buffers and the queue can hold only a few percent.
    let job =
        pair.job().queries(&["select a.id + 100 * b.id + 10000 * c.id, a.v from t a, t b, t c"]);
    let mut child =
        job.reading(json!({"jdbcUrl": pair.source.jdbc_url_at(&proxy.address)})).start();

    let mut read = 0;
    eventually("the reader stops", || {
        std::thread::sleep(Duration::from_millis(500));
        std::mem::replace(&mut read, proxy.bytes(Direction::ToClient)) == read && read > 1 << 20
    });
    assert!(read < 100 << 20, "{read} bytes were read");
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn plan_shows_groups_marks_and_sql_and_writes_nothing() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.at_target("INSERT INTO t VALUES (9)");
    let queries: Vec<_> = (0..5).map(|task| format!("select {task}")).collect();
    let job =
        pair.job().queries(&queries).channels(10).writer(json!({"preSql": ["delete from t"]}));
    let job = job.with("", json!({"core": {"container": {"taskGroup": {"channel": 2}}}}));
    let plan = job.plan();
    let channels: Vec<_> =
        plan["groups"].as_array().unwrap().iter().map(|group| &group["channels"]).collect();
    assert_eq!(channels, [2, 2, 1]);
    let task = &plan["groups"][1]["tasks"][1];
    assert_eq!(
        (&task["id"], &task["read"], &task["mark"]),
        (&json!(4), &json!("select 4"), &json!(pair.source.address.host))
    );
    job.command(&["plan"])
        .succeeds()
        .says("task group 2: channels: 1")
        .says("select 2")
        .never_says(&pair.source.address.password);
    assert_eq!(pair.at_target("SELECT * FROM t"), "9");
}

#[test]
fn each_task_gets_a_fresh_session() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let job = pair.job().queries(&["select @n := @n + 1"; 3]);
    job.reader(json!({"session": ["set @n = 0", "create temporary table scratch (id int)"]}))
        .run()
        .counts(3, 0);
    assert_eq!(pair.at_target("SELECT * FROM t"), "1\n1\n1");
}

#[test]
fn a_procedure_gives_its_first_result() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.at_source("CREATE PROCEDURE p() BEGIN SELECT 1; SELECT 2; END");
    pair.job().queries(&["call p()", "select 3"]).run().counts(2, 0);
    assert_eq!(pair.at_target("SELECT * FROM t"), "1\n3");
}
