//! A target that is restarted, replaced, read-only or full. These need servers of their own.

use std::time::Duration;

use datax_testdb::{Client, Fault, Flavour, Server};
use serde_json::json;

use crate::support::{
    DatabasePair, INSERTING, Job, KEYED, KEYLESS, LOAD_DATA, LOADING, Outcome, ProxiedJob, ROWS,
    eventually,
};

/// One job for each write path.
fn proxied_jobs(target: &Server, columns: &str) -> [ProxiedJob; 2] {
    [true, false].map(|loads| {
        let proxied =
            ProxiedJob::new(DatabasePair::new(&INSERTING, target, LOAD_DATA), KEYED, columns);
        let url = format!(
            "{}&allowLoadLocalInfile={loads}",
            proxied.pair.target.jdbc_url_at(&proxied.target.address)
        );
        proxied.with(|job| job.tolerant().writing(json!({"jdbcUrl": url})))
    })
}

#[test]
fn a_restart_is_outlasted_only_if_commits_are_durable_or_in_a_ledger() {
    let mut server =
        Server::local(Flavour::Mysql84, &["--local-infile=1", "--skip-log-bin"]).unwrap();
    let durable = proxied_jobs(&server, KEYLESS);
    let jobs = durable.each_ref().map(|proxied| proxied.stuck(&[]));
    server.crash(Duration::ZERO).unwrap();
    for (proxied, job) in durable.iter().zip(jobs) {
        Outcome::from(job).counts(ROWS, 0);
        proxied.assert_exact();
    }

    let (plain, resuming) = (proxied_jobs(&server, KEYLESS), proxied_jobs(&server, KEYLESS));
    server.connect().unwrap().run("SET GLOBAL innodb_flush_log_at_trx_commit = 2").unwrap();
    let plain_jobs = plain.each_ref().map(|proxied| proxied.stuck(&[]));
    let resuming_jobs = resuming.each_ref().map(|proxied| proxied.stuck(&["--resume"]));
    server.crash(Duration::ZERO).unwrap();
    for job in plain_jobs {
        Outcome::from(job).fails().says("was restarted with innodb_flush_log_at_trx_commit");
    }
    for (proxied, job) in resuming.iter().zip(resuming_jobs) {
        Outcome::from(job).counts(ROWS, 0);
        proxied.assert_exact();
    }
}

#[test]
fn a_server_that_changes_is_noticed() {
    let options = ["--local-infile=1", "--innodb-data-file-path=ibdata1:12M"];
    let server = Server::local(Flavour::Mysql84, &options).unwrap();
    a_full_tablespace_fails_the_job(&server);
    a_second_server_behind_the_target_is_warned_of(&server);
    a_read_only_target_is_waited_for_and_then_fails_the_job(&server);
    a_target_that_comes_back_as_another_server_fails_the_job(&server);
    impatient_servers_drop_no_connection(&server);
}

fn a_full_tablespace_fails_the_job(server: &Server) {
    for proxied in proxied_jobs(server, "id INT, v MEDIUMTEXT") {
        proxied.pair.at_target("ALTER TABLE t TABLESPACE innodb_system");
        let job = proxied.job.clone().reader(json!({"column": ["id", "repeat(v, 20)"]}));
        job.run().fails().says("is full").never_says("脏数据");
        proxied.pair.at_target("DROP TABLE t");
    }
}

fn a_second_server_behind_the_target_is_warned_of(other: &Server) {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYLESS);
    let (job, _twin) = with_twin(&proxied, other);
    // With a session, each task has a connection of its own.
    let job =
        job.writer(json!({"session": ["set @a = 1"]})).queries(&["select 1, ''", "select 2, ''"]);
    proxied.target.hold("COMMIT");
    let child = job.start();
    eventually("the first task commits", || proxied.target.is_holding());
    proxied.target.redirect(&other.address);
    proxied.target.release();
    let outcome = Outcome::from(child);
    proxied.pair.at_target(&format!("DROP USER {}_twin", proxied.pair.target.name));
    outcome.counts(2, 0).says("leads to more than one server");
}

/// Gives `other` the same table, and returns a job whose login both servers know.
fn with_twin(proxied: &ProxiedJob, other: &Server) -> (Job, Client) {
    let (name, login) = (&proxied.pair.target.name, format!("{}_twin", proxied.pair.target.name));
    let user =
        format!("CREATE USER {login} IDENTIFIED BY 'twin'; GRANT ALL ON {name}.* TO {login}");
    proxied.pair.at_target(&user);
    let mut twin = other.connect().unwrap();
    twin.run(&format!("CREATE DATABASE {name}; CREATE TABLE {name}.t ({KEYLESS}); {user}"))
        .unwrap();
    (proxied.job.clone().writer(json!({"username": login, "password": "twin"})), twin)
}

fn impatient_servers_drop_no_connection(server: &Server) {
    let pair = DatabasePair::new(server, server, LOAD_DATA);
    // More than the sockets can hold, so that the source has to wait.
    pair.create("id INT, v MEDIUMTEXT");
    pair.fill(300, "n, REPEAT('x', 100000)");
    pair.at_source(
        "SET GLOBAL net_write_timeout = 1, GLOBAL net_read_timeout = 1, GLOBAL wait_timeout = 2",
    );
    let proxied = ProxiedJob::over(pair);
    let stall = Fault::Stall(Duration::from_secs(3));
    for arm in [ProxiedJob::fault_writer, ProxiedJob::fault_reader] {
        proxied.pair.at_target("DELETE FROM t");
        arm(&proxied, stall).run().counts(300, 0).never_says("WARN");
        proxied.assert_exact();
    }
}

fn a_read_only_target_is_waited_for_and_then_fails_the_job(server: &Server) {
    let set = |value: &str| {
        server.connect().unwrap().run(&format!("SET GLOBAL super_read_only = {value}")).unwrap()
    };
    for proxied in proxied_jobs(server, KEYLESS) {
        let stall = Fault::Stall(Duration::from_secs(1));
        let job = proxied.fault_reader(stall).spawn(&[]);
        eventually("the reader stalls", || proxied.source.has_injected());
        set("ON");
        let connections = proxied.target.connections();
        eventually("the writer tries again", || proxied.target.connections() > connections);
        proxied
            .job
            .command(&["--retry-window", "1s"])
            .fails()
            .says("read-only")
            .never_says("脏数据");
        set("OFF");
        Outcome::from(job).counts(ROWS, 0);
        proxied.assert_exact();
    }
}

fn a_target_that_comes_back_as_another_server_fails_the_job(other: &Server) {
    for proxied in proxied_jobs(&LOADING, KEYLESS) {
        let (name, (job, mut twin)) = (&proxied.pair.target.name, with_twin(&proxied, other));
        proxied.fault_writer(Fault::Outage(Duration::from_secs(2)));
        let job = job.start();
        eventually("the target is away", || proxied.target.has_injected());
        proxied.target.redirect(&other.address);
        let outcome = Outcome::from(job);
        proxied.pair.at_target(&format!("DROP USER {name}_twin"));
        outcome.fails().says("came back as another server");
        assert_eq!(twin.value(&format!("SELECT COUNT(*) FROM {name}.t")).unwrap(), "0");
    }
}

#[test]
fn a_full_table_fails_the_job_even_without_an_error_limit() {
    let pair = DatabasePair::loading();
    pair.at_source(&format!("CREATE TABLE t ({KEYED})"));
    pair.fill(1000, "n, 'x'");
    pair.at_target(&format!(
        "SET max_heap_table_size = 16384; CREATE TABLE t ({KEYLESS}) ENGINE = MEMORY"
    ));
    pair.job().tolerant().run().fails().says("is full").never_says("脏数据");
}
