//! `--origin-column NAME=LABEL`: several servers follow into one target.

use datax_testdb::Flavour;

use super::{CATCH_UP, Servers, ask, run, url};
use crate::follow::logging_server;

const SHOP: &str = "CREATE DATABASE shop; USE shop; CREATE TABLE customer (id INT PRIMARY KEY, n DECIMAL(5, 2)); CREATE TABLE log (n INT); \
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT, FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE); \
    INSERT INTO customer VALUES (1, 1.25), (2, 2); INSERT INTO orders VALUES (1, 1), (2, 2); INSERT INTO log VALUES (1)";

#[test]
fn each_server_keeps_to_its_own_rows() {
    let (servers, west) = (Servers::new(SHOP), logging_server(Flavour::Mysql84, &[]));
    ask(&west, SHOP);
    let (sources, target) = ([url(&servers.source), url(&west)], url(&servers.target));
    // One is a whole server, and the other a database.
    let command = |side: usize, verb: &str, flags: &[&str]| {
        let (database, label) = [("", "site=east"), ("/shop", "site=west")][side];
        let own = if verb == "cutover" { &[][..] } else { &["--origin-column", label] };
        run(
            verb,
            [&(sources[side].clone() + database), &(target.clone() + database)],
            &[own, flags].concat(),
        )
    };
    let rows = |table: &str| {
        servers.at_target(&format!("SELECT * FROM shop.{table} ORDER BY site, 1")).replace('|', " ")
    };
    command(0, "copy", &CATCH_UP).succeeds();
    run("copy", [&sources[1], &target], &["--follow", "--if-exists", "truncate"]).fails();
    command(1, "copy", &CATCH_UP).succeeds();

    servers.at_source("USE shop; DELETE FROM customer WHERE id = 1; DELETE FROM log");
    command(0, "copy", &CATCH_UP).succeeds().never_says("will be compared");
    assert_eq!([rows("orders"), rows("log")], ["2 2 east\n1 1 west\n2 2 west", "1 west"]);

    servers.at_source("USE shop; ALTER TABLE orders ADD w INT DEFAULT 7; UPDATE orders SET w = 8; INSERT INTO log VALUES (2)");
    ask(&west, "USE shop; INSERT INTO orders VALUES (3, 1); DROP TABLE log");
    for side in [0, 1, 0] {
        command(side, "copy", &[&CATCH_UP[..], &["--verify"]].concat()).succeeds();
    }
    assert_eq!(
        [rows("orders"), rows("log")],
        ["2 2 8 east\n1 1 7 west\n2 2 7 west\n3 1 7 west", "2 east"]
    );

    // The other server's rows come first in the table.
    servers
        .at_target("DELETE FROM shop.log; INSERT INTO shop.log VALUES (5, 'north'), (2, 'east')");
    servers.at_source("TRUNCATE shop.log");
    command(0, "copy", &CATCH_UP).succeeds();
    assert_eq!(rows("log"), "5 north");

    servers.at_target("UPDATE shop.orders SET w = 0");
    command(0, "verify", &["--repair"]).succeeds();
    assert_eq!(
        servers.at_target("SELECT GROUP_CONCAT(w ORDER BY site) FROM shop.orders"),
        "8,0,0,0"
    );
    command(1, "verify", &["--repair"]).succeeds();
    command(1, "cutover", &[]).succeeds();

    servers.at_source("ALTER TABLE shop.customer MODIFY n DECIMAL(5, 1)");
    command(0, "copy", &CATCH_UP).fails().says("conflicts with the other sources");
    assert_eq!(servers.at_target("SELECT n FROM shop.customer WHERE id = 1"), "1.25");
}

#[test]
fn plain_copies_keep_to_their_labels_and_are_refused_without_one() {
    let table = "CREATE DATABASE shop; CREATE TABLE shop.log (at DATETIME); INSERT INTO shop.log VALUES ('2020-01-01'); CREATE TABLE shop.t LIKE shop.log; INSERT INTO shop.t SELECT * FROM shop.log";
    let (servers, west) = (Servers::new(table), logging_server(Flavour::Mysql84, &[]));
    ask(&west, table);
    let copy = |source, flags: &[&str]| run("copy", [&url(source), &url(&servers.target)], flags);
    for (source, label) in
        [(&servers.source, "site=east"), (&west, "site=west"), (&servers.source, "site=east")]
    {
        copy(source, &["--tables", "log", "--origin-column", label, "--incremental", "at"])
            .succeeds();
    }
    copy(&west, &["--tables", "log", "--if-exists", "truncate"])
        .fails()
        .says("was copied with --origin-column site");
    assert_eq!(servers.at_target("SELECT site FROM shop.log ORDER BY 1"), "east\nwest");

    ask(&west, "CREATE VIEW shop.pairs AS SELECT t.at FROM shop.t JOIN shop.log USING (at)");
    copy(&west, &["--origin-column", "site=west", "--if-exists", "truncate", "--dry-run"])
        .fails()
        .says("view shop.pairs: left out");

    let unlabelled = ["--tables", "t", "--origin-column", "site", "--if-exists", "truncate"];
    copy(&servers.source, &unlabelled).succeeds();
    copy(&west, &unlabelled).fails().says("NAME=LABEL");
}
