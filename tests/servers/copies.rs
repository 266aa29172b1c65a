//! `copy` and `verify` of a whole server.

use datax_testdb::Flavour;

use super::{ESTATE, Servers, run, url};

fn copy_and_repair(servers: &Servers) {
    let script = servers.run("copy", &["--dry-run"]).succeeds().stdout;
    assert!(script.contains("CREATE TABLE `billing`.`invoice`"), "{script}");
    servers.run("copy", &["--verify"]).succeeds();
    servers.assert_same("SELECT * FROM a_reports.owing ORDER BY 1");
    servers.assert_same("SELECT * FROM `odd.name`.`a.b`");
    assert_eq!(servers.at_target("SELECT DEFAULT_CHARACTER_SET_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = 'billing'"), "latin1");
    assert_eq!(servers.at_target("SHOW DATABASES LIKE '%datax%'"), "");
    servers.run("verify", &[]).succeeds();
    servers.run("copy", &[]).fails().says("billing.invoice").says("already has rows");

    servers.at_target("DELETE FROM billing.invoice WHERE id = 1; UPDATE crm.customer SET email = 'x' WHERE id = 3");
    servers
        .run("verify", &["--tables", "billing.*"])
        .fails()
        .says("billing.invoice differs")
        .never_says("crm.customer differs");
    servers.run("verify", &["--repair"]).succeeds();
    servers.assert_same("SELECT * FROM billing.invoice, crm.customer ORDER BY 1, 4");

    for flags in [
        &["--if-exists", "truncate", "--resume"][..],
        &["--if-exists", "recreate", "--snapshot"],
        &["--if-exists", "repair"],
    ] {
        servers.at_source("UPDATE crm.customer SET email = CONCAT(email, '!')");
        servers.run("copy", flags).succeeds();
        servers.run("verify", &[]).succeeds();
    }
    servers.at_target("DROP DATABASE `odd.name`; CREATE TABLE crm.extra (n INT)");
    servers
        .run("verify", &[])
        .fails()
        .says("database odd.name: missing")
        .says("table crm.extra: only in the target");
}

#[test]
fn a_server_is_copied_compared_and_repaired() {
    copy_and_repair(&Servers::new(ESTATE));
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn so_are_other_servers() {
    copy_and_repair(&Servers::of([Flavour::Mysql57, Flavour::MariaDb], &[], ESTATE));
}

#[test]
fn databases_are_chosen_renamed_and_ruled_by_name() {
    let servers = Servers::new(ESTATE);
    servers.run("copy", &["--databases", "crn"]).fails().says("did you mean crm?");
    servers
        .run("copy", &["--rename-database", "crm=billing"])
        .fails()
        .says("has the name that --rename-database gives another");
    servers.run("copy", &["--rename-database", "crm=mysql"]).fails().says("system database");
    run("copy", [&url(&servers.source), &(url(&servers.target) + "/d")], &[])
        .fails()
        .says("name one in both");
    run("copy", [&url(&servers.source); 2], &[]).fails().says("onto itself");

    let swap = [
        "--rename-database",
        "crm=billing",
        "--rename-database",
        "billing=crm",
        "--rename",
        "crm.customer=client",
        "--exclude",
        "odd?name.*",
    ];
    let rules = ["--mask", "crm.customer.email=null", "--subset", "crm.customer: id = 1"];
    servers.run("copy", &[&swap[..], &rules, &["--verify"]].concat()).succeeds();
    servers.run("verify", &[&swap[..], &rules].concat()).succeeds();
    assert_eq!(
        servers.at_target("SELECT * FROM billing.client, a_reports.owing, crm.invoice"),
        "1|NULL|2|1|1|2020-01-01 00:00:00"
    );
    servers.at_target(
        "INSERT INTO billing.client VALUES (5, ''); DELETE FROM billing.client WHERE id = 1",
    );
    assert_eq!(
        servers.at_target("SELECT n, (SELECT COUNT(*) FROM crm.invoice) FROM crm.customer"),
        "5|0"
    );
    assert_eq!(servers.at_target("SHOW DATABASES LIKE 'odd%'"), "");
    // The rules are on record in each database.
    let urls = [url(&servers.source) + "/crm", url(&servers.target) + "/billing"];
    run("verify", [&urls[0], &urls[1]], &["--rename", "customer=client", "--repair"])
        .fails()
        .says("--mask");
}

#[test]
fn an_incremental_copy_has_marks_in_each_database_and_unseen_ones_are_lost() {
    let table = |name| {
        format!(
            "CREATE DATABASE {name}; CREATE TABLE {name}.t (id INT PRIMARY KEY, at DATETIME); INSERT INTO {name}.t VALUES (1, '2020-01-01'), (2, '2020-06-01');"
        )
    };
    let servers = Servers::new(
        &(table("a")
            + &table("b")
            + "CREATE USER narrow IDENTIFIED BY 'x'; GRANT ALL ON a.* TO narrow"),
    );
    let narrow = format!("mysql://narrow:x@127.0.0.1:{}", servers.source.address.port);
    run("copy", [&narrow, &url(&servers.target)], &["--dry-run"])
        .fails()
        .says("grant it SHOW DATABASES");
    run("copy", [&narrow, &url(&servers.target)], &["--dry-run", "--databases", "a"]).succeeds();

    servers.run("copy", &["--incremental", "at"]).succeeds();
    servers.at_source(
        "INSERT INTO a.t VALUES (3, '2021-01-01'); UPDATE b.t SET at = '2019-01-01' WHERE id = 1",
    );
    servers.run("copy", &["--incremental", "at"]).succeeds();
    assert_eq!(
        servers.at_target("SELECT COUNT(*) FROM a.t UNION ALL SELECT YEAR(MIN(at)) FROM b.t"),
        "3\n2020"
    );
}

#[test]
fn a_view_is_equal_though_the_login_may_not_run_its_function() {
    let view = "CREATE VIEW a_reports.doubled AS SELECT c.email, SUM(crm.twice(i.id)) n FROM crm.customer c JOIN billing.invoice i ON i.customer = c.id GROUP BY c.email";
    let reader = "CREATE USER reader IDENTIFIED BY 'x'; GRANT SELECT, SHOW VIEW, TRIGGER, EVENT, SHOW_ROUTINE ON *.* TO reader";
    let servers =
        Servers::new(&format!("{ESTATE}; {view}; {reader}; ALTER TABLE crm.customer ADD x INT"));
    let urls = [
        format!("mysql://reader:x@127.0.0.1:{}", servers.source.address.port),
        url(&servers.target),
    ];
    run("copy", [&urls[0], &urls[1]], &[]).succeeds();
    run("verify", [&urls[0], &urls[1]], &[]).succeeds();
    servers.at_target(&view.replace("CREATE", "ALTER").replace("= c.id", "= i.id"));
    run("verify", [&urls[0], &urls[1]], &[]).fails().says("view a_reports.doubled");
}
