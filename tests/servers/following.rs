//! `copy --follow`, `status` and `cutover` of a whole server.

use std::time::Duration;

use datax_testdb::{Application, Flavour};

use super::{CATCH_UP, ESTATE, Servers, run, url};

fn follow_and_cut_over(servers: &Servers) {
    let flags = ["--rename-database", "billing=money", "--users"];
    servers.at_target("CREATE DATABASE own; CREATE TABLE own.t (n INT)");
    servers.catch_up(&flags).succeeds();
    servers.at_source(
        "DELETE FROM crm.customer WHERE id = 1; INSERT INTO crm.customer VALUES (4, ''); CREATE DATABASE late CHARSET ascii; \
         CREATE TABLE crm.note (id INT PRIMARY KEY, customer INT, FOREIGN KEY (customer) REFERENCES customer (id)); \
         INSERT INTO crm.note VALUES (1, 2); RENAME TABLE crm.note TO late.note; INSERT INTO late.note VALUES (2, 2); \
         USE billing; ALTER TABLE invoice ADD n INT; UPDATE `odd.name`.`a.b` SET n = 8",
    );
    servers.catch_up(&flags).succeeds().never_says("will be compared");
    assert_eq!(servers.at_target("SELECT id FROM money.invoice UNION ALL SELECT n FROM money.customer UNION ALL SELECT COUNT(*) FROM late.note"), "2\n4\n2");
    assert_eq!(servers.at_target("SELECT DEFAULT_CHARACTER_SET_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = 'late'"), "ascii");

    // No command on one database gets round the server's follower.
    let one = [url(&servers.source) + "/crm", url(&servers.target) + "/crm"];
    for (command, flags) in
        [("copy", &["--if-exists", "truncate"][..]), ("copy", &CATCH_UP), ("verify", &["--repair"])]
    {
        run(command, [&one[0], &one[1]], flags).fails().says("is kept up to date");
    }
    run("copy", [&one[1], &one[0]], &["--if-exists", "truncate"])
        .fails()
        .says("follows the target");

    servers.at_source("DROP DATABASE `odd.name`; CREATE DATABASE later; CREATE TABLE later.t (n INT); INSERT INTO later.t VALUES (1); CREATE VIEW later.v AS SELECT id FROM billing.invoice; CREATE USER newcomer");
    servers.catch_up(&[&flags[..], &["--verify"]].concat()).succeeds();
    assert_eq!(servers.at_target("SHOW DATABASES LIKE 'odd%'"), "");
    assert_eq!(servers.at_target("SELECT * FROM later.t, later.v"), "1|2");

    // One database that differs holds all back.
    let triggers = || {
        servers.at_target(
            "SELECT COUNT(*) FROM information_schema.TRIGGERS WHERE TRIGGER_NAME = 'counted'",
        )
    };
    servers.at_target("DELETE FROM later.t");
    servers.run("cutover", &[]).fails().says("later.t differs");
    assert_eq!(triggers(), "0");
    servers.run("verify", &[&flags[..2], &["--repair"]].concat()).succeeds();
    servers.run("cutover", &[]).succeeds().says("newcomer@%: created");
    assert_eq!(triggers(), "2");
    run("verify", [&one[0], &one[1]], &["--repair"]).fails().says("has been cut over");

    let (old, new) = (url(&servers.source), url(&servers.target));
    servers.at_target("INSERT INTO money.invoice (customer) VALUES (3)");
    run("copy", [&new, &old], &[&CATCH_UP[..], &["--reverse"]].concat())
        .succeeds()
        .never_says("Repaired");
    run("cutover", [&new, &old], &[]).succeeds();
    assert_eq!(servers.at_source("SHOW DATABASES LIKE 'own'"), "");
    assert_eq!(
        servers.at_source("SELECT * FROM billing.invoice"),
        servers.at_target("SELECT * FROM money.invoice")
    );
}

#[test]
fn one_stream_carries_every_database_and_one_cutover_ends_it() {
    follow_and_cut_over(&Servers::new(ESTATE));
}

#[test]
#[ignore = "needs MariaDB"]
fn so_it_does_on_mariadb() {
    follow_and_cut_over(&Servers::of([Flavour::MariaDb; 2], &[], ESTATE));
}

#[test]
fn a_busy_server_is_followed_with_the_least_privileges() {
    let servers = Servers::new(
        "CREATE DATABASE other; CREATE TABLE other.savings (id INT PRIMARY KEY, balance INT); CREATE DATABASE private; \
         CREATE USER mover IDENTIFIED BY 'x'; GRANT SELECT, TRIGGER, EVENT, SHOW VIEW, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO mover",
    );
    servers.at_target("CREATE USER mover IDENTIFIED BY 'x'; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER ON *.* TO mover");
    let bank = servers.source.database().unwrap();
    bank.run(Application::BANK).unwrap();
    let application = Application::start(&bank, Duration::from_millis(2), |session, turn| {
        format!(
            "UPDATE checking SET balance = {turn} WHERE id = {session}; REPLACE INTO other.savings VALUES ({session}, {turn})"
        )
    });
    let urls = [&servers.source, &servers.target]
        .map(|server| format!("mysql://mover:x@127.0.0.1:{}", server.address.port));
    let (urls, flags) = ([urls[0].as_str(), &urls[1]], ["--exclude", "private.*"]);
    run("copy", urls, &[&CATCH_UP[..], &flags, &["--verify"]].concat()).succeeds();
    run("copy", urls, &[&CATCH_UP[..], &flags].concat()).succeeds().never_says("will be compared");
    assert!(application.stop().unwrap() > 0);
    servers.at_source("CREATE TABLE private.t (n INT)");
    run("cutover", urls, &[]).succeeds();
    servers.assert_same(&format!(
        "SELECT * FROM other.savings JOIN {}.checking USING (id)",
        bank.name
    ));
    assert_eq!(servers.at_target("SHOW DATABASES LIKE 'private'"), "");
    servers.at_source("DELETE FROM other.savings");
    run("status", urls, &[]).fails().says("has changed");
}

#[test]
fn a_new_database_with_a_name_that_is_taken_does_not_reach_the_target() {
    let servers =
        Servers::new("CREATE DATABASE a; CREATE TABLE a.t (n INT); INSERT INTO a.t VALUES (1)");
    let flags = ["--rename-database", "a=b"];
    servers.catch_up(&flags).succeeds();
    servers.at_source("CREATE DATABASE b; DROP TABLE IF EXISTS b.t; CREATE TABLE b.t (n INT); INSERT INTO b.t VALUES (2)");
    servers.catch_up(&flags).fails().says("has the name that --rename-database gives another");
    assert_eq!(servers.at_target("SELECT * FROM b.t"), "1");
}

#[test]
fn a_server_can_move_in_stages() {
    let servers = Servers::new(
        "CREATE DATABASE a; CREATE DATABASE b; CREATE DATABASE c; CREATE TABLE a.t (n INT); CREATE TABLE b.t (n INT)",
    );
    let [a, b, c] = ["a", "b", "c"].map(|name| ["--databases", name]);
    servers.catch_up(&a).succeeds();
    servers.catch_up(&b).succeeds();
    servers.catch_up(&["--databases", "b,c"]).fails().says("give the same");
    servers.run("cutover", &[]).fails().says("name one");
    servers.run("cutover", &a).succeeds();
    servers.at_target("INSERT INTO a.t VALUES (1)");
    servers.at_source("INSERT INTO b.t VALUES (2)");
    servers.run("cutover", &[]).succeeds();
    servers.catch_up(&c).succeeds();
    servers.catch_up(&a).fails().says("has been cut over");
    servers.catch_up(&["--databases", "a", "--if-exists", "truncate"]).fails();
    assert_eq!(servers.at_target("SELECT * FROM a.t, b.t"), "1|2");
}
