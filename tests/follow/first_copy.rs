//! After its first copy, a follower reads again only the tables that the log may have changed.

use std::time::Duration;

use datax_testdb::{Flavour, Proxy};

use super::{Follower, logging_server};
use crate::support::{DatabasePair, eventually};

const TABLES: &str = "CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE still (v INT); \
    CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE); \
    INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO still VALUES (1)";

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
        let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
        // The copy has read every row by then.
        proxy.hold("phase = 'following'");
        let target = pair.target.url_at(&proxy.address);
        let follower = Follower::start(&pair.source.url(), &target, &["--until-caught-up"]);
        eventually("the copy has ended", || proxy.is_holding());
        pair.at_source(during);
        proxy.release();
        let outcome = follower.ends().succeeds();
        match spared {
            Some(tables) => outcome.says(&format!("no change to {tables} of 3 tables")),
            None => outcome.never_says("no change to"),
        };
        pair.verify(&[]).succeeds();
    }
}
