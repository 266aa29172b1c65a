//! After its first copy, a follower reads again only the tables that the log may have changed.

use std::time::Duration;

use datax_testdb::{Flavour, Proxy};

use super::{Follower, logging_server};
use crate::support::{DatabasePair, Outcome, User, eventually};

const TABLES: &str = "CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE still (v INT); \
    CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE); \
    INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO still VALUES (1)";

/// Makes the `change` once the first copy has read every row, and lets the follower catch up.
fn catch_up_after(pair: &DatabasePair, change: impl FnOnce() -> String) -> Outcome {
    let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
    proxy.hold("phase = 'following'");
    let target = pair.target.url_at(&proxy.address);
    let follower = Follower::start(&pair.source.url(), &target, &["--until-caught-up"]);
    eventually("the copy has ended", || proxy.is_holding());
    change();
    proxy.release();
    follower.ends()
}

#[test]
fn only_tables_that_have_changed_during_the_copy_are_read_again() {
    // On a shared server, another test's statement could count as a change.
    let source = logging_server(Flavour::Mysql84, &[]);
    let prepared = "XA START 'x'; INSERT INTO still VALUES (2); XA END 'x'; XA PREPARE 'x'";
    for (before, during, spared) in [
        ("DO 0", "DO 0", Some(3)),
        ("DO 0", "INSERT INTO child VALUES (3, 1)", Some(2)),
        ("DO 0", "DELETE FROM parent WHERE id = 1", Some(1)),
        ("DO 0", "TRUNCATE still", None),
        (prepared, "XA COMMIT 'x'", None),
    ] {
        let pair = DatabasePair::to_follow(&source, TABLES);
        pair.at_source(before);
        let outcome = catch_up_after(&pair, || pair.at_source(during)).succeeds();
        match spared {
            Some(tables) => outcome.says(&format!("no change to {tables} of 3 tables")),
            None => outcome.never_says("no change to"),
        };
        pair.verify(&[]).succeeds();
    }
}

#[test]
fn what_an_event_of_the_target_has_changed_during_the_copy_is_repaired() {
    let source = logging_server(Flavour::Mysql84, &["--event-scheduler=OFF"]);
    let event = "CREATE EVENT e ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY DO UPDATE still SET v = 9";
    let pair = DatabasePair::to_follow(&source, &format!("{TABLES}; {event}"));
    pair.at_target(event);
    catch_up_after(&pair, || pair.at_target("UPDATE still SET v = 9")).succeeds();
    assert_eq!(pair.at_target("SELECT v FROM still"), "1");
}

#[test]
fn a_login_with_few_connections_follows_many_busy_tables_or_is_refused_at_once() {
    let source = logging_server(Flavour::Mysql84, &[]);
    let tables = |sql: &str| {
        Vec::from_iter((0..12).map(|number| sql.replace('#', &number.to_string()))).join("; ")
    };
    let pair = DatabasePair::to_follow(
        &source,
        &tables("CREATE TABLE t# (id INT PRIMARY KEY, v INT); INSERT INTO t# VALUES (1, 0)"),
    );
    let user = User::create(&pair.source, "SELECT, TRIGGER");
    for (limit, repairs) in [(5, false), (6, true), (40, true)] {
        let name = &user.name;
        pair.at_source(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}; ALTER USER {name} WITH MAX_USER_CONNECTIONS {limit}"));
        let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
        proxy.hold("phase = 'following'");
        let flags = ["--until-caught-up", "--restart", "--if-exists", "truncate"];
        let follower =
            Follower::start(&user.url(&pair.source), &pair.target.url_at(&proxy.address), &flags);
        if !repairs {
            follower.ends().fails().says("WITH MAX_USER_CONNECTIONS 6");
            continue;
        }
        eventually("the copy has ended", || proxy.is_holding());
        pair.at_source(&tables("UPDATE t# SET v = v + 1"));
        proxy.release();
        follower.ends().succeeds().says("Repaired t11");
        assert_eq!(
            pair.at_target("SELECT * FROM t0, t5, t11"),
            pair.at_source("SELECT * FROM t0, t5, t11")
        );
    }
}
