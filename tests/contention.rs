//! Writers that meet locks, their own or others', try again and make no row dirty.

use serde_json::json;

use crate::support::{DatabasePair, Outcome, eventually, numbers};

#[test]
fn eight_channels_finish_shuffled_keys_in_two_unique_indexes() {
    for mode in ["update", "replace"] {
        let pair = DatabasePair::loading();
        pair.create_unlike(
            "id INT PRIMARY KEY, a INT, b CHAR(8)",
            "a INT PRIMARY KEY, b CHAR(8) NOT NULL UNIQUE",
        );
        // Every channel meets every key, each in an order of its own.
        pair.fill(24_000, "n, CRC32(n) % 3000, HEX(CRC32(CRC32(n) % 3000))");
        let job = pair.job().channels(8).reader(json!({"column": ["a", "b"], "splitPk": "id"}));
        job.writer(json!({"writeMode": mode, "batchSize": 300}))
            .run()
            .counts(24_000, 0)
            .says("Deadlock");
        pair.assert_same("DISTINCT a, b");
        assert_eq!(
            pair.at_target("SELECT COUNT(*) FROM t"),
            pair.at_source("SELECT COUNT(DISTINCT a) FROM t")
        );
    }
}

#[test]
fn a_lock_wait_timeout_is_retried_not_dirty() {
    for pair in DatabasePair::both() {
        pair.create("id INT PRIMARY KEY");
        pair.fill(100, "n");
        let mut blocker = pair.target.connect().unwrap();
        blocker.run("BEGIN; INSERT INTO t VALUES (50)").unwrap();
        let mut child =
            pair.job().writer(json!({"session": ["set innodb_lock_wait_timeout = 1"]})).start();
        let mut lines =
            std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
        assert!(lines.any(|line| line.unwrap().contains("writes its batch again")));
        drop(blocker);
        assert!(child.wait().unwrap().success());
        pair.assert_same("*");
    }
}

#[test]
fn a_deadlock_with_another_client_is_retried_not_dirty() {
    for pair in DatabasePair::both() {
        pair.create("id INT PRIMARY KEY");
        pair.fill(100, "n");
        let mut rival = pair.target.connect().unwrap();
        // InnoDB rolls back the smaller transaction.
        let heavy = format!("INSERT INTO t SELECT 1000 + n FROM {}", numbers(1000));
        rival.run(&format!("BEGIN; {heavy}; INSERT INTO t VALUES (50)")).unwrap();
        let child = pair.job().start();
        let mut observer = pair.target.connect().unwrap();
        observer.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").unwrap();
        let written = "SELECT COUNT(*) FROM t WHERE id < 50";
        eventually("the job waits for row 50", || observer.value(written).unwrap() == "50");
        rival.run("INSERT INTO t VALUES (10); ROLLBACK").unwrap();
        Outcome::from(child).counts(100, 0).says(pair.path).says("Deadlock");
        pair.assert_same("*");
    }
}
