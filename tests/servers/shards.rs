//! Shards that merge into one table.

use std::time::Duration;

use datax_testdb::Application;

use super::Servers;

const MERGE: [&str; 6] =
    ["--databases", "shop_*", "--rename-database", "shop_*=shop", "--rename", "orders_*=orders"];
const ORIGIN: [&str; 2] = ["--origin-column", "shard"];
const ORDERS: &str = "SELECT * FROM shop.orders ORDER BY v";

fn shards(second_id: u32) -> Servers {
    Servers::new(&format!(
        "CREATE DATABASE shop_0; CREATE DATABASE shop_1; CREATE TABLE shop_0.orders_0 (id INT AUTO_INCREMENT PRIMARY KEY, v INT); \
         CREATE TABLE shop_0.orders_1 LIKE shop_0.orders_0; CREATE TABLE shop_1.orders_0 LIKE shop_0.orders_0; \
         INSERT INTO shop_0.orders_0 VALUES (1, 10); INSERT INTO shop_0.orders_1 VALUES ({second_id}, 20); \
         INSERT INTO shop_1.orders_0 VALUES (3, 30)"
    ))
}

fn with<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&MERGE, more].concat()
}

#[test]
fn shards_are_followed_through_a_migration_that_reaches_them_one_by_one() {
    let servers = shards(2);
    servers.catch_up(&MERGE).succeeds();
    let follow = |change: &str| {
        servers.at_source(change);
        servers.catch_up(&with(&["--verify"])).succeeds();
        servers.at_target(ORDERS).replace('|', " ")
    };
    let migration = "ADD w INT NOT NULL FIRST, ADD k CHAR(1) NOT NULL DEFAULT 'k', ADD INDEX (v)";
    assert_eq!(
        follow(&format!("TRUNCATE shop_0.orders_1; ALTER TABLE shop_0.orders_0 {migration}")),
        "0 1 10 k\nNULL 3 30 k"
    );
    servers.at_source("INSERT INTO shop_0.orders_0 VALUES (1, 4, 40, 'x'); INSERT INTO shop_1.orders_0 VALUES (5, 50); UPDATE shop_1.orders_0 SET v = v + 1");
    servers.catch_up(&MERGE).succeeds().never_says("will be compared");
    assert_eq!(follow("DO 0"), "0 1 10 k\nNULL 3 31 k\n1 4 40 x\nNULL 5 51 k");
    assert_eq!(
        follow(&format!(
            "ALTER TABLE shop_0.orders_1 {migration}; ALTER TABLE shop_1.orders_0 {migration}"
        )),
        "0 1 10 k\n0 3 31 k\n1 4 40 x\n0 5 51 k"
    );
    let new = "CREATE DATABASE shop_2; CREATE TABLE shop_2.orders_7 LIKE shop_1.orders_0; INSERT INTO shop_2.orders_7 VALUES (0, 6, 60, '')";
    assert_eq!(follow(&format!("{new}; DROP DATABASE shop_0")), "0 3 31 k\n0 5 51 k\n0 6 60 ");

    servers
        .at_source("ALTER TABLE shop_1.orders_0 ADD x INT; ALTER TABLE shop_2.orders_7 ADD x TEXT");
    servers
        .catch_up(&MERGE)
        .fails()
        .says("shop_2.orders_7: differs from shop_1.orders_0 in its column x");
    servers.at_source("ALTER TABLE shop_2.orders_7 MODIFY x INT; INSERT INTO shop_2.orders_7 (w, id, v) VALUES (0, 3, 99)");
    servers.catch_up(&MERGE).fails().says("--origin-column");
    assert_eq!(
        follow("DELETE FROM shop_2.orders_7 WHERE id = 3").lines().next(),
        Some("0 3 31 k NULL")
    );

    servers.at_source("INSERT INTO shop_2.orders_7 (w, id, v) VALUES (0, 3, 99)");
    let restart = [&with(&ORIGIN)[..], &["--restart"]].concat();
    servers.catch_up(&restart).fails().says("drop the table there");
    servers.at_target("DROP TABLE shop.orders");
    servers.catch_up(&restart).succeeds();
    assert_eq!(
        servers.at_target("SELECT v FROM shop.orders WHERE id = 3 ORDER BY shard"),
        "31\n99"
    );
    servers.run("cutover", &[]).succeeds().says("none, as the target is a merge");
}

#[test]
fn keys_that_collide_need_an_origin_column_which_keeps_each_shards_rows_apart() {
    let servers = shards(1);
    servers.at_source("ALTER TABLE shop_1.orders_0 ADD INDEX by_v (v)");
    servers
        .run("copy", &MERGE)
        .fails()
        .says("shop_1.orders_0: differs from shop_0.orders_0 in its index by_v");
    servers.at_source("DROP INDEX by_v ON shop_1.orders_0");
    servers.run("copy", &MERGE).fails().says("--origin-column");
    for flags in [["--if-exists", "upsert"], ["--if-exists", "repair"]] {
        servers.run("copy", &with(&flags)).fails().says("--origin-column");
    }
    servers
        .run("copy", &[&with(&ORIGIN)[..], &["--if-exists", "recreate", "--verify"]].concat())
        .succeeds();
    let all = "1|10|shop_0.orders_0\n1|20|shop_0.orders_1\n3|30|shop_1.orders_0";
    assert_eq!(servers.at_target(ORDERS), all);
    servers.run("verify", &with(&ORIGIN)).succeeds();
    servers
        .run("verify", &with(&["--repair", "--delete-extra"]))
        .fails()
        .says("--origin-column shard");

    let one = [&["--databases", "shop_1"], &MERGE[2..], &ORIGIN].concat();
    servers.at_target("UPDATE shop.orders SET v = v + 1; INSERT INTO shop.orders VALUES (9, 90, 'shop_1.orders_0')");
    servers.run("verify", &[&one[..], &["--repair"]].concat()).succeeds();
    servers
        .run("copy", &[&one[..], &["--if-exists", "recreate"]].concat())
        .fails()
        .says("has rows of other sources");
    servers.run("copy", &[&one[..], &["--if-exists", "truncate", "--verify"]].concat()).succeeds();
    assert_eq!(servers.at_target("SELECT v FROM shop.orders ORDER BY v"), "11\n21\n30");

    servers.at_source("DROP TABLE shop_0.orders_1");
    servers.run("verify", &[&with(&ORIGIN)[..], &["--repair"]].concat()).succeeds();
    assert_eq!(servers.at_target("SELECT v FROM shop.orders ORDER BY v"), "10\n30");
}

#[test]
fn without_an_origin_column_a_repair_keeps_other_shards_and_their_objects_are_not_bent() {
    let servers = shards(2);
    for shop in ["shop_0", "shop_1"] {
        servers.at_source(&format!("CREATE TABLE {shop}.log (n INT); INSERT INTO {shop}.log VALUES (1); CREATE VIEW {shop}.logged AS SELECT n FROM {shop}.log"));
    }
    servers.at_source("CREATE VIEW shop_0.both_halves AS SELECT id FROM shop_0.orders_0 UNION ALL SELECT id FROM shop_0.orders_1");
    servers
        .run("copy", &MERGE)
        .fails()
        .says("view shop_0.both_halves: left out, as it names the shard shop_0.orders_0");
    assert_eq!(servers.at_target("SELECT COUNT(*) FROM shop.logged"), "2");
    servers.run("verify", &with(&["--exclude", "both_halves"])).succeeds();
    let one = [&["--databases", "shop_1"], &MERGE[2..], &["--repair"]].concat();
    servers.run("verify", &one).fails().says("also has rows from");
    assert_eq!(servers.at_target("SELECT COUNT(*) FROM shop.orders"), "3");
}

#[test]
fn busy_shards_with_the_same_keys_are_followed_and_compared() {
    let servers = shards(1);
    let home = servers.source.database().unwrap();
    let application = Application::start(&home, Duration::from_millis(2), |session, turn| {
        format!(
            "REPLACE INTO shop_{session}.orders_0 VALUES ({turn} % 20 + 1, {turn}); DELETE FROM shop_{session}.orders_0 WHERE id = {turn} % 7"
        )
    });
    let flags = with(&ORIGIN);
    let follower = servers.follower(&flags);
    servers.at_source("TRUNCATE shop_0.orders_1");
    servers.run("verify", &flags).succeeds().says("compared as of");
    assert!(application.stop().unwrap() > 0);
    servers.run("cutover", &[]).succeeds();
    follower.ends().succeeds().never_says("the target refuses");
    assert_eq!(
        servers.at_target("SELECT * FROM shop.orders ORDER BY 3, 1"),
        servers.at_source("SELECT *, 'shop_0.orders_0' FROM shop_0.orders_0 UNION ALL SELECT *, 'shop_1.orders_0' FROM shop_1.orders_0 ORDER BY 3, 1")
    );
}

#[test]
fn what_only_some_shards_have_does_not_act_on_all() {
    let shop = |n| {
        format!(
            "CREATE DATABASE shop_{n}; USE shop_{n}; CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (p INT, KEY (p)); \
         INSERT INTO p VALUES ({n}); INSERT INTO c VALUES ({n}); CREATE VIEW v AS SELECT id FROM p;"
        )
    };
    let accounts = "CREATE USER tenant, clerk; GRANT SELECT ON shop_0.* TO tenant, clerk; GRANT SELECT, DELETE ON shop_1.* TO clerk";
    let (servers, merge) = (Servers::new(&(shop(0) + &shop(1) + accounts)), &MERGE[..4]);
    servers.at_source("CREATE PROCEDURE shop_0.wipe() DELETE FROM c");
    servers
        .run("copy", &[merge, &["--users"]].concat())
        .fails()
        .says("procedure shop_0.wipe: left out")
        .says("only some of its shards");
    assert_eq!(
        servers.at_target("SELECT User, Select_priv, Delete_priv FROM mysql.db WHERE Db = 'shop'"),
        "clerk|Y|N"
    );
    assert_eq!(servers.at_target("SHOW PROCEDURE STATUS LIKE 'wipe'"), "");

    servers.at_source("DROP PROCEDURE shop_0.wipe");
    servers.catch_up(&[merge, &["--if-exists", "truncate"]].concat()).succeeds();
    servers.at_source("ALTER VIEW shop_1.v AS SELECT id + 1 AS id FROM shop_1.p");
    servers.run("cutover", &[]).fails().says("shop_1 defines it in another way");

    let cascade = |n| {
        format!(
            "ALTER TABLE shop_{n}.c ADD FOREIGN KEY (p) REFERENCES shop_{n}.p (id) ON DELETE CASCADE"
        )
    };
    servers.at_source(&format!("{}; DELETE FROM shop_0.p", cascade(0)));
    servers.catch_up(merge).fails().says("in its foreign key");
    servers.at_source(&cascade(1));
    servers.catch_up(merge).succeeds();
    assert_eq!(servers.at_target("SELECT * FROM shop.c"), "1");
}
