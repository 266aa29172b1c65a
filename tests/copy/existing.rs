//! A target that has tables already.

use super::copy_between;
use crate::support::{DatabasePair, User};

const ROWS: &str = "SELECT GROUP_CONCAT(id, v ORDER BY id, v) FROM t";

fn pair(columns: &str) -> DatabasePair {
    let pair = DatabasePair::loading();
    pair.create(columns);
    pair.at_source("INSERT INTO t VALUES (1, 'a'), (2, 'b'); CREATE TABLE other (a INT)");
    pair.at_target("INSERT INTO t VALUES (2, 'x'), (3, 'y')");
    pair
}

#[test]
fn rows_are_kept_unless_the_command_says_what_to_do() {
    let keyed = pair("id INT PRIMARY KEY, v CHAR(1)");
    keyed.copy(&[]).fails().says("t: already has rows in the target; add --if-exists");
    assert_eq!((keyed.at_target(ROWS), keyed.copied_names()), ("2x,3y".into(), "t".into()));
    keyed.copy(&["--if-exists", "append"]).fails().says("`t`: Duplicate entry");
    keyed.copy(&["--if-exists", "upsert", "--verify"]).succeeds();
    assert_eq!(keyed.at_target(ROWS), "1a,2b,3y");
    keyed.copy(&["--if-exists", "truncate", "--verify"]).succeeds();
    assert_eq!(keyed.at_target(ROWS), "1a,2b");

    let keyless = pair("id INT, v CHAR(1)");
    keyless.copy(&["--if-exists", "upsert"]).fails().says("an upsert would double its rows");
    keyless.copy(&["--if-exists", "append"]).succeeds();
    assert_eq!(keyless.at_target(ROWS), "1a,2b,2x,3y");
}

#[test]
fn a_table_that_lacks_a_column_is_not_emptied() {
    let pair = pair("id INT, v CHAR(1)");
    pair.at_source("ALTER TABLE t ADD w INT");
    pair.copy(&["--if-exists", "truncate"]).fails().says("lacks the column w");
    assert_eq!(pair.at_target(ROWS), "2x,3y");
}

#[test]
fn triggers_of_the_target_do_not_alter_rows_unasked() {
    let pair = pair("id INT PRIMARY KEY, v CHAR(1)");
    let trigger = "CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW SET NEW.v = UPPER(NEW.v)";
    pair.at_target(trigger);
    pair.copy(&["--if-exists", "truncate"]).fails().says("--fire-triggers");
    pair.copy(&["--if-exists", "truncate", "--fire-triggers"]).succeeds();
    assert_eq!(pair.at_target(ROWS), "1A,2B");

    // The source's own trigger, which an earlier copy made, is lifted and put back.
    pair.at_source(trigger);
    pair.copy(&["--if-exists", "truncate", "--emit-job"]).fails().says("a job would fire");
    pair.copy(&["--if-exists", "truncate"]).succeeds();
    pair.at_target("INSERT INTO t VALUES (3, 'c')");
    assert_eq!(pair.at_target(ROWS), "1a,2b,3C");
}

#[test]
fn a_bad_row_stops_a_table_that_cannot_roll_back_and_none_is_doubled() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (id INT) ENGINE=MyISAM");
    pair.fill(200, "n");
    pair.at_target("CREATE TABLE t (id INT, small TINYINT AS (id) STORED) ENGINE=MyISAM");
    pair.copy(&[]).fails().says("Out of range").never_says("Most likely to help");
    assert_eq!(pair.at_target("SELECT COUNT(*), COUNT(DISTINCT id) FROM t"), "128|128");
}

#[test]
fn an_upsert_needs_keys_that_tell_the_sources_rows_apart() {
    let source = "a INT, b INT, u DATETIME, PRIMARY KEY (a, b)";
    for (target, is_fit) in [
        ("id INT AUTO_INCREMENT PRIMARY KEY, a INT, b INT, u DATETIME", false),
        ("a INT PRIMARY KEY, b INT, u DATETIME", false),
        ("a INT, b INT, u DATETIME UNIQUE, PRIMARY KEY (a, b)", false),
        (
            "id INT AUTO_INCREMENT PRIMARY KEY, a INT NOT NULL, b INT NOT NULL, u DATETIME, UNIQUE (b, a)",
            true,
        ),
    ] {
        let pair = DatabasePair::loading();
        pair.create_unlike(source, target);
        pair.at_source("INSERT INTO t VALUES (1, 1, '2024-01-01'), (1, 2, '2024-01-01')");
        let copy = || pair.copy(&["--incremental", "u", "--no-strict"]);
        if is_fit {
            copy().succeeds();
            copy().succeeds();
            pair.assert_same("a, b, u");
        } else {
            copy().fails().says("has other unique keys in the target");
        }
    }
}

#[test]
fn an_upsert_moves_unique_values_but_deletes_no_row_that_only_the_target_has() {
    const MAILS: &str = "SELECT GROUP_CONCAT(id, v ORDER BY id) FROM t";
    for flags in [&["--if-exists", "upsert"][..], &["--if-exists", "upsert", "--incremental", "at"]]
    {
        let pair = DatabasePair::loading();
        pair.create("id INT PRIMARY KEY, v CHAR(1) NOT NULL UNIQUE, at DATE");
        pair.at_source("INSERT INTO t (id, v) VALUES (1, 'a'), (2, 'b')");
        pair.at_target("INSERT INTO t (id, v) VALUES (900, 'a')");
        for _ in 0..2 {
            pair.copy(flags).fails().says("only the target has that row");
            assert_eq!(pair.at_target("SELECT v FROM t WHERE id = 900"), "a");
        }
        pair.at_target("UPDATE t SET v = 'z' WHERE id = 900");
        pair.copy(flags).succeeds();
        pair.at_source("DELETE FROM t; INSERT INTO t (id, v) VALUES (1, 'b'), (2, 'a')");
        pair.copy(flags).succeeds();
        assert_eq!(pair.at_target(MAILS), "1b,2a,900z");
        // A run has succeeded by now, and the table is still no mirror.
        pair.at_source("INSERT INTO t (id, v) VALUES (3, 'z')");
        pair.copy(flags).fails().says("only the target has that row");
        assert_eq!(pair.at_target(MAILS), "1b,2a,900z");
    }
}

#[test]
fn recreate_drops_nothing_that_the_targets_own_foreign_key_would_keep_out() {
    const RECREATE: &[&str] = &["--if-exists", "recreate"];
    for (parent, is_fit) in [
        ("id BIGINT PRIMARY KEY", false),
        ("id INT UNSIGNED PRIMARY KEY", false),
        ("code INT PRIMARY KEY", false),
        ("id INT", false),
        ("id INT PRIMARY KEY COMMENT 'new'", true),
    ] {
        let pair = DatabasePair::loading();
        pair.create_unlike(parent, "id INT PRIMARY KEY");
        pair.at_source("INSERT INTO t VALUES (1)");
        pair.at_target(
            "INSERT INTO t VALUES (7); CREATE TABLE own (id INT, CONSTRAINT up FOREIGN KEY (id) REFERENCES t (id))",
        );
        if is_fit {
            pair.copy(RECREATE).succeeds();
            assert!(pair.target.run("INSERT INTO own VALUES (7)").is_err());
        } else {
            pair.copy(RECREATE).fails().says("own (foreign key up): is the target's own");
        }
        assert_eq!(pair.at_target("SELECT * FROM t"), if is_fit { "1" } else { "7" });
        assert_eq!(pair.copied_names(), "own t");
    }
}

#[test]
fn no_table_is_dropped_or_emptied_that_could_not_be_filled_again() {
    let pair = pair("id INT PRIMARY KEY, v CHAR(1)");
    let user = User::create(&pair.target, "SELECT, INSERT, DROP");
    copy_between(&pair.source.url(), &user.url(&pair.target), &["--if-exists", "recreate"])
        .fails()
        .says("could not be made again");
    pair.at_source("ALTER TABLE t DISCARD TABLESPACE");
    for action in ["recreate", "truncate"] {
        pair.copy(&["--if-exists", action]).fails().says("discarded");
    }
    assert_eq!(pair.at_target(ROWS), "2x,3y");
}

#[test]
fn an_event_is_called_disabled_only_if_the_copy_has_made_it_so() {
    let pair = DatabasePair::inserting();
    pair.at_source(
        "CREATE TABLE t (id INT PRIMARY KEY); CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1",
    );
    let status = "SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()";
    for (action, expected) in [
        ("fail", "DISABLED"),
        ("repair", "ENABLED"),
        ("truncate", "ENABLED"),
        ("recreate", "DISABLED"),
    ] {
        let outcome = pair.copy(&["--if-exists", action]);
        match expected {
            "DISABLED" => outcome.succeeds().says("event nightly: left disabled"),
            _ => outcome.succeeds().never_says("left disabled"),
        };
        assert_eq!(pair.at_target(status), expected, "{action}");
        pair.at_target("ALTER EVENT nightly ENABLE");
    }
}
