//! A target that is restarted, replaced, read-only or full. These need servers of their own.

use std::time::Duration;

use datax_testdb::{Client, Fault, Flavour, Server};
use serde_json::json;

use crate::support::{
    Drill, INSERTING, Job, KEYED, KEYLESS, LOAD_DATA, LOADING, Outcome, ROWS, Scene, eventually,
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
    let options = ["--local-infile=1", "--innodb-data-file-path=ibdata1:12M"];
    let server = Server::local(Flavour::Mysql84, &options).unwrap();
    a_full_tablespace_fails_the_job(&server);
    a_second_server_behind_the_target_is_warned_of(&server);
    a_read_only_target_is_waited_for_and_then_fails_the_job(&server);
    a_target_that_comes_back_as_another_server_fails_the_job(&server);
    impatient_servers_drop_no_connection(&server);
}

fn a_full_tablespace_fails_the_job(server: &Server) {
    for drill in drills(server, "id INT, v MEDIUMTEXT") {
        drill.scene.at_target("ALTER TABLE t TABLESPACE innodb_system");
        let job = drill.job.clone().reader(json!({"column": ["id", "repeat(v, 20)"]}));
        job.run().fails().says("is full").never_says("脏数据");
        drill.scene.at_target("DROP TABLE t");
    }
}

fn a_second_server_behind_the_target_is_warned_of(other: &Server) {
    let drill = Drill::new(Scene::loading(), KEYED, KEYLESS);
    let (job, _twin) = with_twin(&drill, other);
    // With a session, each task has a connection of its own.
    let job =
        job.writer(json!({"session": ["set @a = 1"]})).queries(&["select 1, ''", "select 2, ''"]);
    drill.target.hold("COMMIT");
    let child = job.start();
    eventually("the first task commits", || drill.target.is_holding());
    drill.target.redirect(&other.address);
    drill.target.release();
    let outcome = Outcome::from(child);
    drill.scene.at_target(&format!("DROP USER {}_twin", drill.scene.target.name));
    outcome.counts(2, 0).says("leads to more than one server");
}

/// Gives `other` the same table, and returns a job whose login both servers know.
fn with_twin(drill: &Drill, other: &Server) -> (Job, Client) {
    let (name, login) = (&drill.scene.target.name, format!("{}_twin", drill.scene.target.name));
    let user =
        format!("CREATE USER {login} IDENTIFIED BY 'twin'; GRANT ALL ON {name}.* TO {login}");
    drill.scene.at_target(&user);
    let mut twin = other.connect().unwrap();
    twin.run(&format!("CREATE DATABASE {name}; CREATE TABLE {name}.t ({KEYLESS}); {user}"))
        .unwrap();
    (drill.job.clone().writer(json!({"username": login, "password": "twin"})), twin)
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
        let (name, (job, mut twin)) = (&drill.scene.target.name, with_twin(&drill, other));
        drill.fault_writer(Fault::Outage(Duration::from_secs(2)));
        let job = job.start();
        eventually("the target is away", || drill.target.has_injected());
        drill.target.redirect(&other.address);
        let outcome = Outcome::from(job);
        drill.scene.at_target(&format!("DROP USER {name}_twin"));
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
