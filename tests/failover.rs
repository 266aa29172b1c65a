//! A target that is restarted, replaced, read-only or full. These need servers of their own.

use std::time::Duration;

use datax_testdb::{Fault, Flavour, Server};
use serde_json::json;

use crate::support::{
    Drill, INSERTING, KEYED, KEYLESS, LOAD_DATA, LOADING, Outcome, ROWS, Scene, eventually,
};

/// One drill for each write path.
fn drills(target: &Server, columns: &str) -> [Drill; 2] {
    [true, false].map(|loads| {
        let drill = Drill::new(Scene::new(&INSERTING, target, LOAD_DATA), KEYED, columns);
        let url = format!(
            "{}&allowLoadLocalInfile={loads}",
            drill.scene.target.jdbc_url_at(&drill.target.address)
        );
        drill.with(|job| job.tolerant().writing(json!({"jdbcUrl": url})))
    })
}

#[test]
fn a_restart_is_outlasted_only_if_commits_are_durable_or_in_a_ledger() {
    let mut server =
        Server::local(Flavour::Mysql84, &["--local-infile=1", "--skip-log-bin"]).unwrap();
    let durable = drills(&server, KEYLESS);
    let jobs = durable.each_ref().map(|drill| drill.stuck(&[]));
    server.crash(Duration::ZERO).unwrap();
    for (drill, job) in durable.iter().zip(jobs) {
        Outcome::from(job).counts(ROWS, 0);
        drill.assert_exact();
    }

    let (plain, resuming) = (drills(&server, KEYLESS), drills(&server, KEYLESS));
    server.connect().unwrap().run("SET GLOBAL innodb_flush_log_at_trx_commit = 2").unwrap();
    let plain_jobs = plain.each_ref().map(|drill| drill.stuck(&[]));
    let resuming_jobs = resuming.each_ref().map(|drill| drill.stuck(&["--resume"]));
    server.crash(Duration::ZERO).unwrap();
    for job in plain_jobs {
        Outcome::from(job).fails().says("was restarted with innodb_flush_log_at_trx_commit");
    }
    for (drill, job) in resuming.iter().zip(resuming_jobs) {
        Outcome::from(job).counts(ROWS, 0);
        drill.assert_exact();
    }
}

#[test]
fn a_server_that_changes_is_noticed() {
    let server = Server::local(Flavour::Mysql84, &["--local-infile=1"]).unwrap();
    a_read_only_target_is_waited_for_and_then_fails_the_job(&server);
    a_target_that_comes_back_as_another_server_fails_the_job(&server);
    impatient_servers_drop_no_connection(&server);
}

fn impatient_servers_drop_no_connection(server: &Server) {
    let scene = Scene::new(server, server, LOAD_DATA);
    // More than the sockets can hold, so that the source has to wait.
    scene.create("id INT, v MEDIUMTEXT");
    scene.fill(300, "n, REPEAT('x', 100000)");
    scene.at_source(
        "SET GLOBAL net_write_timeout = 1, GLOBAL net_read_timeout = 1, GLOBAL wait_timeout = 2",
    );
    let drill = Drill::over(scene);
    let stall = Fault::Stall(Duration::from_secs(3));
    for arm in [Drill::fault_writer, Drill::fault_reader] {
        drill.scene.at_target("DELETE FROM t");
        arm(&drill, stall).run().counts(300, 0).never_says("WARN");
        drill.assert_exact();
    }
}

fn a_read_only_target_is_waited_for_and_then_fails_the_job(server: &Server) {
    let set = |value: &str| {
        server.connect().unwrap().run(&format!("SET GLOBAL super_read_only = {value}")).unwrap()
    };
    for drill in drills(server, KEYLESS) {
        let stall = Fault::Stall(Duration::from_secs(1));
        let job = drill.fault_reader(stall).spawn(&[]);
        eventually("the reader stalls", || drill.source.has_injected());
        set("ON");
        let connections = drill.target.connections();
        eventually("the writer tries again", || drill.target.connections() > connections);
        drill.job.command(&["--retry-window", "1s"]).fails().says("read-only").never_says("脏数据");
        set("OFF");
        Outcome::from(job).counts(ROWS, 0);
        drill.assert_exact();
    }
}

fn a_target_that_comes_back_as_another_server_fails_the_job(other: &Server) {
    for drill in drills(&LOADING, KEYLESS) {
        let (name, login) = (&drill.scene.target.name, format!("{}_twin", drill.scene.target.name));
        let user =
            format!("CREATE USER {login} IDENTIFIED BY 'twin'; GRANT ALL ON {name}.* TO {login}");
        drill.scene.at_target(&user);
        let mut twin = other.connect().unwrap();
        twin.run(&format!("CREATE DATABASE {name}; CREATE TABLE {name}.t ({KEYLESS}); {user}"))
            .unwrap();
        let job = drill.fault_writer(Fault::Outage(Duration::from_secs(2))).clone();
        let job = job.writer(json!({"username": login, "password": "twin"})).start();
        eventually("the target is away", || drill.target.has_injected());
        drill.target.redirect(&other.address);
        let outcome = Outcome::from(job);
        drill.scene.at_target(&format!("DROP USER {login}"));
        outcome.fails().says("came back as another server");
        assert_eq!(twin.value(&format!("SELECT COUNT(*) FROM {name}.t")).unwrap(), "0");
    }
}

#[test]
fn a_full_table_fails_the_job_even_without_an_error_limit() {
    let scene = Scene::loading();
    scene.at_source(&format!("CREATE TABLE t ({KEYED})"));
    scene.fill(1000, "n, 'x'");
    scene.at_target(&format!(
        "SET max_heap_table_size = 16384; CREATE TABLE t ({KEYLESS}) ENGINE = MEMORY"
    ));
    scene.job().tolerant().run().fails().says("is full").never_says("脏数据");
}
