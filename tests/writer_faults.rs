//! A plain job survives a lost target connection, and never guesses at what it has written.

use std::time::Duration;

use datax_testdb::Fault;
use serde_json::json;

use crate::support::{
    DatabasePair, KEYED, KEYLESS, Outcome, ProxiedJob, ROWS, User, eventually, signal,
};

#[test]
fn a_batch_that_is_cut_is_written_again() {
    for fault in [Fault::Cut, Fault::Strand, Fault::Outage(Duration::from_secs(1))] {
        // A stranded transaction holds its keys until it is killed.
        for proxied in ProxiedJob::both(KEYED, if fault == Fault::Strand { KEYED } else { KEYLESS })
        {
            proxied
                .fault_writer(fault)
                .run()
                .counts(ROWS, 0)
                .says(proxied.pair.path)
                .says("writes its batch again");
            proxied.assert_exact();
        }
    }
}

#[test]
fn a_cut_needs_no_privilege_beyond_insert() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
    let user = User::create(&proxied.pair.target, "SELECT, INSERT");
    proxied.fault_writer(Fault::Strand).clone().writer(user.login()).run().counts(ROWS, 0);
    proxied.assert_exact();
}

#[test]
fn a_silent_target_is_given_up_after_socket_timeout() {
    for proxied in ProxiedJob::both(KEYED, KEYED) {
        let url = proxied.pair.target.jdbc_url_at(&proxied.target.address) + "&socketTimeout=2000";
        let job = proxied.fault_writer(Fault::Silence).clone().writing(json!({"jdbcUrl": url}));
        job.run().counts(ROWS, 0).says("socketTimeout");
        proxied.assert_exact();
    }
}

#[test]
fn an_extra_writer_that_is_cut_doubles_nothing() {
    for proxied in ProxiedJob::both(KEYED, KEYLESS) {
        proxied
            .fault_writer(Fault::Cut)
            .clone()
            .channels(3)
            .run()
            .counts(ROWS, 0)
            .says("finishes on one writer");
        proxied.assert_exact();
    }
}

#[test]
fn a_new_connection_gets_the_session_after_our_own_settings() {
    for proxied in ProxiedJob::both(
        KEYED,
        "id INT, v VARCHAR(200), at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP",
    ) {
        let session =
            json!({"session": ["set timestamp = 86400 + @@wait_timeout"], "column": ["id", "v"]});
        proxied
            .fault_writer(Fault::Cut)
            .clone()
            .writer(session)
            .run()
            .counts(ROWS, 0)
            .says("again");
        assert_eq!(
            proxied.pair.at_target("SELECT DISTINCT UNIX_TIMESTAMP(at) FROM t"),
            (86_400 + 48 * 3600).to_string()
        );
    }
}

#[test]
fn a_target_that_stays_away_fails_the_job() {
    for proxied in ProxiedJob::both(KEYED, KEYLESS) {
        let job = proxied.fault_writer(Fault::Outage(Duration::from_secs(600))).clone().tolerant();
        let outcome = job.command(&["--retry-window", "1s"]).fails().says("still failing after 1s");
        outcome.says(&format!("Total {} records", proxied.target_rows())).says("Error 0 records");
    }
}

#[test]
fn a_lost_commit_is_not_guessed_at() {
    let unsafe_jobs = [
        (KEYED, "insert"),
        (KEYLESS, "replace"),
        ("id INT UNIQUE, v VARCHAR(200)", "insert ignore"),
        ("id INT PRIMARY KEY, v VARCHAR(200) CHARACTER SET ascii UNIQUE", "update"),
    ];
    for (columns, mode) in unsafe_jobs {
        for proxied in ProxiedJob::both(KEYED, columns) {
            let job = proxied
                .fault_writer(Fault::LoseCommitReply)
                .clone()
                .tolerant()
                .writer(json!({"writeMode": mode}));
            job.run().fails().says("250 rows may or may not be in the target");
            assert_eq!(proxied.pair.at_target("SELECT COUNT(*) - COUNT(DISTINCT id) FROM t"), "0");
        }
    }
}

#[test]
fn a_lost_commit_is_repeated_where_that_changes_nothing() {
    for mode in ["replace", "update", "insert ignore"] {
        for fault in [Fault::LoseCommit, Fault::LoseCommitReply] {
            let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
            proxied
                .fault_writer(fault)
                .clone()
                .writer(json!({"writeMode": mode}))
                .run()
                .counts(ROWS, 0);
            proxied.assert_exact();
        }
    }
}

#[test]
fn a_lost_commit_is_not_repeated_with_generated_ids_or_triggers() {
    let proxied = ProxiedJob::new(
        DatabasePair::loading(),
        KEYED,
        "id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(200)",
    );
    let job = proxied.job.clone().writer(json!({"writeMode": "replace"}));
    proxied.fault_writer(Fault::LoseCommitReply);
    job.clone().reader(json!({"column": ["null", "v"]})).run().fails().says("may or may not");

    proxied.pair.at_target("CREATE TRIGGER noting AFTER INSERT ON t FOR EACH ROW SET @seen = 1");
    proxied.fault_writer(Fault::LoseCommitReply);
    job.reader(json!({"where": "id > 0"})).run().fails().says("may or may not");
}

#[test]
fn a_cut_batch_in_a_table_that_cannot_roll_back_is_in_doubt() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
    proxied.pair.at_target("ALTER TABLE t ENGINE = MyISAM");
    proxied.fault_writer(Fault::Cut).run().fails().says("cannot roll back").says("Error 0 records");
    proxied
        .fault_writer(Fault::Cut)
        .clone()
        .writer(json!({"writeMode": "replace"}))
        .run()
        .counts(ROWS, 0);
    proxied.assert_exact();
}

fn fail_over() -> serde_json::Value {
    json!({"core": {"container": {"task": {"failOver": {"maxRetryTimes": 3, "retryIntervalInMsec": 1}}}}})
}

#[test]
fn fail_over_does_not_repeat_a_task_into_a_table_without_a_key() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let job = proxied
        .fault_reader(Fault::Cut)
        .clone()
        .queries(&["select * from t"])
        .with("", fail_over());
    job.writer(json!({"writeMode": "replace"})).run().fails().never_says("attemptCount[2]");
    assert_eq!(proxied.pair.at_target("SELECT COUNT(*) - COUNT(DISTINCT id) FROM t"), "0");
}

#[test]
fn fail_over_does_not_repeat_a_query_whose_keys_change() {
    let proxied = ProxiedJob::new(
        DatabasePair::loading(),
        KEYED,
        "id VARCHAR(36) PRIMARY KEY, v VARCHAR(200)",
    );
    let job = proxied.fault_reader(Fault::Cut).clone().queries(&["select uuid(), v from t"]);
    let job = job.writer(json!({"writeMode": "replace"})).with("", fail_over());
    job.run().fails().never_says("attemptCount[2]");
    assert_eq!(proxied.pair.at_target("SELECT COUNT(*) - COUNT(DISTINCT v) FROM t"), "0");
}

#[test]
fn fail_over_does_not_draw_random_rows_again() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, "id VARCHAR(30) PRIMARY KEY");
    proxied.pair.at_target(
        "CREATE TRIGGER failing BEFORE INSERT ON t FOR EACH ROW \
         SET @n = IFNULL(@n, 0) + 1, @fault = IF(@n > 300, (SELECT 1 UNION SELECT 2), 0)",
    );
    let parameter = json!({"column": [{"random": "30,30"}], "sliceRecordCount": ROWS});
    let reader = json!({"reader": {"name": "streamreader", "parameter": parameter}});
    let job = proxied.job.clone().writer(json!({"writeMode": "replace"})).with("", fail_over());
    job.with("/job/content/0", reader).run().fails().never_says("attemptCount[2]");
    assert_eq!(proxied.target_rows(), 250);
}

#[test]
fn a_cut_in_pre_sql_fails_the_job_and_repeats_nothing() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let long = format!("insert into t values (-1, '') /* {} */", "x".repeat(500_000));
    let job = proxied
        .fault_writer(Fault::Cut)
        .clone()
        .writer(json!({"preSql": ["insert into t values (-2, '')", long]}));
    job.run().fails().says("preSql[1]").says("may or may not have taken effect");
    assert_eq!(proxied.pair.at_target("SELECT id FROM t"), "-2");
}

#[test]
fn a_signal_rolls_back_the_open_batch_and_reports_what_was_committed() {
    for (proxied, name) in ProxiedJob::both(KEYED, KEYED).iter().zip(["TERM", "INT"]) {
        let child = proxied.stuck(&[]);
        signal(&child, name);
        let outcome = Outcome::from(child).exits(143).says("Stopped by a signal");
        outcome.says(&format!("Total {} records", proxied.target_rows()));
        let others = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()";
        eventually("no connection is left", || {
            proxied.pair.at_target(others) == "0" && proxied.pair.at_source(others) == "0"
        });
    }
}

#[test]
fn a_target_whose_sessions_are_read_only_for_a_while_is_waited_for() {
    let server = datax_testdb::Server::local(datax_testdb::Flavour::Mysql84, &[]).unwrap();
    let job = ProxiedJob::new(
        DatabasePair::new(&crate::support::INSERTING, &server, crate::support::INSERT),
        KEYED,
        KEYED,
    );
    let mut admin = server.connect().unwrap();
    job.target.hold("3000.....");
    let child = job.job.start();
    crate::support::eventually("it is writing", || job.target.is_holding());
    admin.run("SET GLOBAL transaction_read_only = ON").unwrap();
    let connections = job.target.connections();
    job.target.inject(Fault::Cut, datax_testdb::Direction::ToServer, 1);
    job.target.release();
    crate::support::eventually("it has been refused twice", || {
        job.target.connections() > connections + 2
    });
    admin.run("SET GLOBAL transaction_read_only = OFF").unwrap();
    crate::support::Outcome::from(child).succeeds().says("MySQL error 1792");
    job.assert_exact();
}
