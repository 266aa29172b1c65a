//! `--bulk` changes the target's settings only as far as is safe, and always puts them back.

use datax_testdb::{Flavour, Server};

use crate::support::{
    DatabasePair, INSERTING, LOAD_DATA, Outcome, User, datax, eventually, signal,
};

const SHIPPED: &str = "0|104857600|ON|0";

fn new_target(flavour: Flavour) -> (Server, DatabasePair) {
    let server = Server::local(flavour, &["--log-bin=binlog", "--server-id=7"]).unwrap();
    let pair = DatabasePair::new(&INSERTING, &server, LOAD_DATA);
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, v TEXT, KEY (v(3)))");
    pair.fill(3000, "n, CONCAT('value ', n)");
    (server, pair)
}

/// With the number of records of them.
fn settings(pair: &DatabasePair) -> String {
    let redo_log = pair
        .at_target("SHOW GLOBAL STATUS LIKE 'Innodb_redo_log_enabled'")
        .replace("Innodb_redo_log_enabled|", "");
    let records =
        "SELECT COUNT(*) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = '_datax_rs_bulk'";
    pair.at_target(&format!(
        "SELECT @@local_infile + 0, @@innodb_redo_log_capacity, '{redo_log}', ({records})"
    ))
}

fn log_bytes(pair: &DatabasePair) -> String {
    pair.at_target("SHOW BINARY LOGS")
}

fn start_slow(pair: &DatabasePair) -> std::process::Child {
    let mut command = datax();
    command.args([
        "copy",
        &pair.source.url(),
        &pair.target.url(),
        "--bulk",
        "--if-exists",
        "truncate",
        "--max-rows-per-second",
        "50",
    ]);
    let child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the settings change", || settings(pair) == "1|104857600|OFF|1");
    child
}

#[test]
fn settings_come_back_at_the_end_after_a_signal_and_after_a_kill() {
    let (_server, pair) = new_target(Flavour::Mysql84);
    let logged = log_bytes(&pair);
    pair.copy(&["--bulk", "--dry-run"])
        .succeeds()
        .says("will miss these tables")
        .says("the whole instance is lost");
    assert_eq!(settings(&pair), SHIPPED);
    pair.copy(&["--bulk", "--verify"])
        .succeeds()
        .says(LOAD_DATA)
        .says("will miss these tables and rows")
        .says("the whole instance is lost")
        .says("Verified");
    pair.assert_same("*");
    assert_eq!((settings(&pair).as_str(), log_bytes(&pair)), (SHIPPED, logged));

    for name in ["TERM", "HUP"] {
        let child = start_slow(&pair);
        signal(&child, name);
        Outcome::from(child).exits(143);
        assert_eq!(settings(&pair), SHIPPED);
    }

    let mut child = start_slow(&pair);
    pair.copy(&["--rename", "t=u"])
        .succeeds()
        .never_says("was killed")
        .says("ALTER INSTANCE ENABLE INNODB REDO_LOG");
    assert_eq!(settings(&pair), "1|104857600|OFF|1");
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("its lock is free", || {
        pair.at_target("SELECT IS_FREE_LOCK('datax-rs:bulk')") == "1"
    });
    pair.copy(&["--if-exists", "truncate"]).succeeds().says("An earlier copy --bulk was killed");
    assert_eq!(settings(&pair), SHIPPED);

    pair.at_target(include_str!("../fixtures/bulk-format-1.sql"));
    pair.copy(&["--if-exists", "truncate"]).succeeds();
    assert_eq!(settings(&pair), SHIPPED);
}

#[test]
fn the_logs_stay_on_where_others_depend_on_them() {
    let (server, pair) = new_target(Flavour::Mysql84);
    let bulk = |more: &[&str]| {
        pair.copy(&[&["--bulk"], more].concat()).succeeds().never_says("redo log off")
    };
    bulk(&["--resume"]).says("leaves the target's redo log on, as the copy saves checkpoints");
    bulk(&["--if-exists", "upsert"]).says("the server holds other data");
    let other = server.database().unwrap();
    other.run("CREATE PROCEDURE handy() SELECT 1").unwrap();
    bulk(&["--if-exists", "truncate"]).says(".handy");
    other.run("DROP PROCEDURE handy; CREATE TABLE precious (id INT PRIMARY KEY)").unwrap();
    bulk(&["--if-exists", "truncate"]).says(".precious");

    let (replica, address) = (Server::local(Flavour::Mysql84, &[]).unwrap(), &server.address);
    let link = format!(
        "SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = '{}', SOURCE_PASSWORD = '{}'",
        address.port, address.user, address.password
    );
    replica
        .connect()
        .unwrap()
        .run(&format!("CHANGE REPLICATION SOURCE TO {link}, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA IO_THREAD"))
        .unwrap();
    eventually("it attaches", || !pair.at_target("SHOW REPLICAS").is_empty());
    let logged = log_bytes(&pair);
    bulk(&["--if-exists", "truncate"])
        .says("keeps the target's binary log, as replicas are attached");
    assert_ne!(log_bytes(&pair), logged);
    assert_eq!(settings(&pair), SHIPPED);
}

#[test]
fn a_login_without_privileges_copies_all_the_same() {
    let (_server, pair) = new_target(Flavour::Mysql84);
    let user = User::create(&pair.target, "ALL");
    let outcome = Outcome::from(
        datax()
            .args(["copy", &pair.source.url(), &user.url(&pair.target), "--bulk"])
            .output()
            .unwrap(),
    );
    outcome.succeeds().says("grant it PROCESS").says("goes on without SET GLOBAL local_infile");
    pair.assert_same("*");
    assert_eq!((settings(&pair).as_str(), pair.at_target("SHOW TABLES").as_str()), (SHIPPED, "t"));
}

#[test]
fn a_login_that_cannot_see_one_database_leaves_the_redo_log_on() {
    let (server, pair) = new_target(Flavour::Mysql84);
    let hidden = server.database().unwrap();
    hidden
        .run(&format!("CREATE TABLE precious (id INT PRIMARY KEY); SET GLOBAL partial_revokes = ON; \
        CREATE USER loader IDENTIFIED BY 'pw'; GRANT ALL ON *.* TO loader; REVOKE ALL ON {}.* FROM loader", hidden.name))
        .unwrap();
    let url = format!("mysql://loader:pw@127.0.0.1:{}/{}", server.address.port, pair.target.name);
    let outcome =
        Outcome::from(datax().args(["copy", &pair.source.url(), &url, "--bulk"]).output().unwrap());
    outcome
        .succeeds()
        .says("cannot see whether the server holds other data")
        .never_says("redo log off");
}

#[test]
fn a_record_of_a_later_release_stops_only_a_bulk_copy() {
    let (_server, pair) = new_target(Flavour::Mysql84);
    pair.at_target(include_str!("../fixtures/bulk-format-1.sql"));
    pair.at_target("UPDATE _datax_rs_bulk._datax_rs_bulk SET format = 2");
    pair.copy(&["--bulk"]).exits(1).says("is in format 2");
    pair.copy(&[]).succeeds().says("is in format 2");
    pair.assert_same("*");
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn older_servers_skip_their_binary_logs() {
    for flavour in [Flavour::Mysql57, Flavour::MariaDb] {
        let (_server, pair) = new_target(flavour);
        let logged = log_bytes(&pair);
        pair.copy(&["--bulk"]).succeeds().says(LOAD_DATA);
        pair.assert_same("*");
        assert_eq!(log_bytes(&pair), logged);
    }
}

#[test]
fn nothing_is_verified_until_a_repair_has_put_a_killed_copys_settings_back() {
    let (_server, pair) = new_target(Flavour::Mysql84);
    let child = start_slow(&pair);
    eventually("the table is there", || pair.copied_names().ends_with('t'));
    super::kill(child);
    pair.at_source("DELETE FROM t WHERE id > 5");
    pair.at_target("DELETE FROM t; INSERT INTO t VALUES (0, 'value 0')");
    pair.verify(&[]).fails().says("the redo log is off").never_says("Verified");
    pair.verify(&["--repair", "--delete-extra"]).succeeds().says("Verified");
    assert_eq!(settings(&pair), SHIPPED);
}
