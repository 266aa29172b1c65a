//! `--subset` and `--reference`.

use std::collections::BTreeSet;
use std::time::Duration;

use datax_testdb::{Application, Direction, Fault, Flavour, Server};

use super::copy_between;
use crate::support::{DatabasePair, INSERT, Outcome, ProxiedJob, User, eventually, numbers};

const SHOP: &str = "CREATE TABLE customer (id INT PRIMARY KEY, referrer INT, FOREIGN KEY (referrer) REFERENCES customer (id));
    CREATE TABLE product (maker VARCHAR(20) CHARSET latin1, day DATE, PRIMARY KEY (maker, day));
    CREATE TABLE review (maker VARCHAR(20) CHARSET latin1, day DATE, FOREIGN KEY (maker, day) REFERENCES product (maker, day));
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT, maker VARCHAR(20) CHARSET latin1, day DATE,
        FOREIGN KEY (customer) REFERENCES customer (id), FOREIGN KEY (maker, day) REFERENCES product (maker, day));
    CREATE TABLE note (about BIGINT, v TEXT); CREATE TABLE setting (v INT);
    INSERT INTO customer VALUES (2, NULL), (1, 2), (3, NULL), (4, 1);
    INSERT INTO product VALUES ('secret''é', '2020-01-01'), ('secret''é', '2020-01-02'), ('b', '2020-01-01');
    INSERT INTO review SELECT * FROM product;
    INSERT INTO orders VALUES (10, 1, 'SECRET''É', '2020-01-01'), (20, 2, 'b', '2020-01-01'), (30, 3, 'b', NULL), (40, 4, NULL, '2020-01-02');
    INSERT INTO note VALUES (10, 'a'), (10, 'a'), (20, 'b'), (NULL, 'c'); INSERT INTO setting VALUES (1), (2)";
const SEED: &[&str] = &["--subset", "customer: id = 1", "--reference", "note.about=orders.id"];

fn ids(pair: &DatabasePair, table: &str) -> String {
    pair.at_target(&format!("SELECT id FROM {table} ORDER BY id")).replace('\n', ",")
}

#[test]
fn a_subset_has_the_seeds_their_descendants_and_their_parents_and_no_more() {
    for pair in DatabasePair::both() {
        pair.at_source(SHOP);
        let reader = User::create(&pair.source, "SELECT");
        let flags = [SEED, &["--verify", "--rename", "customer=people"]].concat();
        copy_between(&reader.url(&pair.source), &pair.target.url(), &flags)
            .succeeds()
            .says("setting: not limited by --subset")
            .never_says("orphan");
        assert_eq!([ids(&pair, "people"), ids(&pair, "orders")], ["1,2,4", "10,40"]);
        assert_eq!(pair.at_target("SELECT * FROM product"), "secret'é|2020-01-01");
        let counts = "SELECT COUNT(*), (SELECT COUNT(*) FROM review), (SELECT COUNT(*) FROM setting) FROM note";
        assert_eq!(pair.at_target(counts), "2|0|2");

        let rules = [SEED, &["--rename", "customer=people"]].concat();
        pair.verify(&rules).succeeds();
        pair.at_source("UPDATE orders SET customer = 3 WHERE id = 10; UPDATE orders SET customer = 1 WHERE id = 20");
        pair.verify(&rules).fails();
        pair.verify(&["--rename", "customer=people", "--repair"])
            .fails()
            .says("was copied with")
            .says("--subset \"customer: id = 1\"");
        pair.verify(&[&rules[..], &["--repair", "--delete-extra"]].concat()).succeeds();
        assert_eq!(
            [ids(&pair, "orders"), pair.at_target("SELECT maker FROM product")],
            ["20,40", "b"]
        );
    }
}

#[test]
fn a_condition_limits_the_way_down_and_no_parent() {
    let pair = DatabasePair::inserting();
    pair.at_source(SHOP);
    pair.copy(
        &[SEED, &["--where", "customer: id = 1", "--where", "note: FALSE", "--verify"]].concat(),
    )
    .succeeds();
    assert_eq!(
        [ids(&pair, "customer"), ids(&pair, "orders"), pair.at_target("SELECT COUNT(*) FROM note")],
        ["1,2", "10", "0"]
    );
}

#[test]
fn the_keys_of_a_masked_subset_are_shown_nowhere() {
    let pair = DatabasePair::inserting();
    pair.at_source(SHOP);
    for flags in [&["--dry-run"][..], &["--verify", "--resume", "--loglevel", "debug"]] {
        pair.with_key("k", "copy", &[SEED, &["--mask", "*.maker=hash"], flags])
            .succeeds()
            .never_says("secret")
            .never_says("534543524554")
            .never_says("736563726574");
    }
    assert_eq!(pair.at_target("SELECT id FROM orders JOIN product USING (maker, day)"), "10");
}

#[test]
fn a_subset_that_cannot_be_had_is_refused_before_any_write() {
    let pair = DatabasePair::inserting();
    pair.at_source(SHOP);
    for (flags, cause) in [
        (&["--subset", "customers: id = 2"][..], "did you mean customer?"),
        (&["--subset", "orders: ids = 2"], "correct the column's name"),
        (&["--reference", "note.v=order.id"], "no table order"),
        (&["--reference", "note.x=orders.id"], "note has no column x"),
        (&["--reference", "note.v,about=orders.id"], "write it as"),
        (&["--mask", "note.about=hash"], "both need the same mask"),
        (&["--follow"], "cannot go with --follow"),
        (&["--emit-job"], "cannot go with"),
    ] {
        pair.with_key("k", "copy", &[SEED, flags]).fails().says(cause);
    }
    pair.copy(&SEED[2..]).fails().says("add --subset");
    assert_eq!(pair.copied_names(), "");
}

/// Each table has two foreign keys to any table, so there are cycles of every kind.
#[test]
fn random_graphs_give_the_rows_that_a_search_finds() {
    const TABLES: usize = 4;
    const ROWS: usize = 40;
    for seed in 0..6 {
        let (pair, mut random) = (DatabasePair::inserting(), fastrand::Rng::with_seed(seed));
        let (mut sql, mut edges) = ("SET foreign_key_checks = 0".to_owned(), Vec::new());
        for table in 0..TABLES {
            let parents = [table.saturating_sub(1), random.usize(..TABLES)];
            sql += &format!(
                "; CREATE TABLE t{table} (id INT PRIMARY KEY, a INT, b INT, FOREIGN KEY (a) REFERENCES t{} (id), FOREIGN KEY (b) REFERENCES t{} (id))",
                parents[0], parents[1]
            );
            for row in 0..ROWS {
                let [a, b] = parents.map(|parent| {
                    let id = (random.usize(..5) < 2).then(|| random.usize(..ROWS));
                    edges.extend(id.map(|id| ((table, row), (parent, id))));
                    id.map_or("NULL".to_owned(), |id| id.to_string())
                });
                sql += &format!("; INSERT INTO t{table} VALUES ({row}, {a}, {b})");
            }
        }
        pair.at_source(&sql);
        let mut wanted = BTreeSet::from_iter((0..5).map(|row| (1, row)));
        for goes_down in [true, false] {
            for _ in 0..TABLES * ROWS {
                for &(child, parent) in &edges {
                    let (from, to) = if goes_down { (parent, child) } else { (child, parent) };
                    wanted.extend(wanted.contains(&from).then_some(to));
                }
            }
        }
        pair.copy(&["--subset", "t1: id < 5", "--verify"]).succeeds().never_says("orphan");
        for table in 0..TABLES {
            let rows =
                wanted.iter().filter(|(own, _)| *own == table).map(|(_, row)| row.to_string());
            assert_eq!(
                ids(&pair, &format!("t{table}")),
                Vec::from_iter(rows).join(","),
                "seed {seed}"
            );
        }
    }
}

fn fill_orders(pair: &DatabasePair, rows: usize) {
    pair.at_source(&format!(
        "CREATE TABLE customer (id INT PRIMARY KEY, chosen INT, KEY (chosen)); CREATE TABLE product (id INT PRIMARY KEY);
        CREATE TABLE t (id INT PRIMARY KEY, customer INT, product INT, v VARCHAR(200),
            FOREIGN KEY (customer) REFERENCES customer (id), FOREIGN KEY (product) REFERENCES product (id));
        INSERT INTO customer SELECT n, n < 10 FROM {}; INSERT INTO product SELECT id FROM customer;
        INSERT INTO t SELECT id, id DIV 2, id, REPEAT('v', 200) FROM customer",
        numbers(rows)
    ));
}

#[test]
fn a_small_subset_reads_few_rows_of_large_tables() {
    // The counters are the whole server's.
    let source = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&source, &crate::support::INSERTING, INSERT);
    fill_orders(&pair, 50_000);
    let reads = || {
        let counters = pair.at_source("SHOW GLOBAL STATUS LIKE 'Handler_read%'");
        counters
            .lines()
            .map(|line| line.split_once('|').unwrap().1.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let before = reads();
    pair.copy(&["--subset", "customer: chosen = 1", "--verify"]).succeeds();
    assert!(reads() - before < 20_000, "{} rows were read", reads() - before);
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t JOIN product p ON p.id = product"), "20");
}

#[test]
fn a_subset_of_a_busy_source_is_of_one_instant() {
    let pair = DatabasePair::inserting();
    fill_orders(&pair, 1000);
    // At every instant, 10 customers are chosen, and they have 20 orders of 20 products.
    let application = Application::start(
        &pair.source,
        Duration::from_millis(1),
        |session, turn| {
            let place =
                |turn: usize| if turn == 0 { session } else { 10 + (turn * 2 + session) % 400 };
            format!(
                "UPDATE customer SET chosen = 0 WHERE id = {}; UPDATE customer SET chosen = 1 WHERE id = {}",
                place(turn),
                place(turn + 1)
            )
        },
    );
    for _ in 0..3 {
        pair.copy(&["--subset", "customer: chosen = 1", "--verify", "--if-exists", "truncate"])
            .succeeds();
        let counts = "SELECT SUM(chosen), COUNT(*), (SELECT COUNT(*) FROM t), (SELECT COUNT(*) FROM product) FROM customer";
        assert_eq!(pair.at_target(counts), "10|10|20|20");
    }
    application.stop().unwrap();
}

#[test]
fn a_resumed_subset_is_that_of_the_new_instant() {
    let proxied = ProxiedJob::over(DatabasePair::inserting());
    let pair = &proxied.pair;
    fill_orders(pair, 20_000);
    let flags = ["--subset", "customer: id >= 5000 AND NOT chosen", "--resume", "--verify"];
    proxied.target.inject(Fault::Silence, Direction::ToServer, 300_000);
    let child = proxied.start_copy(&flags);
    eventually("the writer hangs", || proxied.target.has_injected());
    super::kill(child);
    pair.at_source(
        "UPDATE customer SET chosen = 1 WHERE id < 5100; UPDATE t SET customer = 9000 WHERE id = 7",
    );
    Outcome::from(proxied.start_copy(&flags)).succeeds();
    assert_eq!(
        pair.at_target("SELECT COUNT(*), MIN(id), (SELECT COUNT(*) FROM product) FROM t"),
        "9801|7|9801"
    );
}

#[test]
fn a_reference_joins_as_the_source_would_and_its_orphans_are_lost() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE p (id INT PRIMARY KEY, name VARCHAR(20) COLLATE utf8mb4_general_ci); INSERT INTO p VALUES (1, 'jose'), (49, 'x');
        CREATE TABLE c (id INT PRIMARY KEY, p VARBINARY(9), name VARCHAR(20) COLLATE utf8mb4_general_ci); INSERT INTO c VALUES (1, '1', 'josé')");
    let seed = ["--subset", "c: id = 1", "--if-exists", "truncate", "--rename", "p=q"];
    pair.copy(&[&seed[..], &["--reference", "c.p=p.id"]].concat()).succeeds();
    assert_eq!(ids(&pair, "q"), "1");
    pair.with_key(
        "k",
        "copy",
        &[&seed, &["--reference", "c.name=p.name", "--mask", "*.name=hash"]],
    )
    .fails()
    .says("1 orphan row has no parent in q");
}

#[test]
fn orphans_of_a_filtered_parent_that_cannot_be_counted_are_a_loss() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE p (id CHAR(1) PRIMARY KEY); CREATE TABLE c (p CHAR(1), FOREIGN KEY (p) REFERENCES p (id))");
    // The target cannot compare these two.
    pair.at_target("CREATE TABLE p (id CHAR(1) COLLATE utf8mb4_unicode_ci PRIMARY KEY); CREATE TABLE c (p CHAR(1) COLLATE utf8mb4_general_ci)");
    let text = pair.copy(&["--where", "p: id = 'a'"]).fails().text;
    let (_, lost) = text.split_once("Lost:").unwrap();
    assert!(
        lost.split("Adapted:").next().unwrap().contains("its orphans could not be counted"),
        "{text}"
    );
}
