//! `--reverse`, and `--if-exists repair`.

use super::{SOURCE, TABLE, contents};
use crate::support::{DatabasePair, Outcome, User, datax};

const AUDIT: &str = "CREATE TABLE audit (t INT); CREATE TRIGGER noting AFTER INSERT ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.id)";
const REVERSE: [&str; 3] = ["--follow", "--until-caught-up", "--reverse"];

fn back(pair: &DatabasePair, command: &str, flags: &[&str]) -> Outcome {
    datax()
        .args([command, &pair.target.url(), &pair.source.url()])
        .args(flags)
        .output()
        .unwrap()
        .into()
}

#[test]
fn the_old_server_follows_the_new_one_and_is_cut_over_to_again() {
    let event = "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1";
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!("{TABLE}; {AUDIT}; {event}; CREATE TABLE own (n INT)"),
    );
    let events = "SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()";
    pair.catch_up(&["--rename", "t=u", "--exclude", "own"]).succeeds();
    back(&pair, "copy", &REVERSE).fails().says("has not been cut over to");
    pair.run("cutover", &[]).succeeds().says("can be followed from here");
    pair.at_target("INSERT INTO u VALUES (3, 0); ALTER TABLE u ADD w INT DEFAULT 1; CREATE TABLE later (name TEXT)");
    back(&pair, "copy", &REVERSE[..2]).fails().says("add --reverse");
    back(&pair, "copy", &REVERSE).succeeds().never_says("will be compared").never_says("Repaired");
    pair.at_target("INSERT INTO u (id) VALUES (4)");
    back(&pair, "copy", &REVERSE).succeeds();
    assert_eq!(
        (pair.at_source("SELECT t FROM audit"), pair.at_source(events)),
        ("3\n4".into(), "DISABLED".into())
    );
    pair.run("status", &[]).succeeds().says("has been followed back");
    back(&pair, "cutover", &[])
        .succeeds()
        .says("Triggers created: noting")
        .says("Events enabled again: nightly");
    pair.at_source("INSERT INTO t (id) VALUES (5)");
    assert_eq!(
        (pair.at_source("SELECT t FROM audit"), pair.at_source(events)),
        ("3\n4\n5".into(), "ENABLED".into())
    );
    pair.catch_up(&[]).fails().says("add --reverse");
    pair.catch_up(&["--reverse"]).succeeds().never_says("Repaired");
    assert_eq!(pair.at_target("SELECT COUNT(*), SUM(w) FROM u JOIN audit ON t = id"), "3|3");
}

#[test]
fn an_old_server_that_has_changed_is_followed_back_only_with_a_repair() {
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {AUDIT}"));
    pair.catch_up(&[]).succeeds();
    pair.run("cutover", &[]).succeeds();
    pair.at_source("INSERT INTO t VALUES (8, 8)");
    pair.at_target("INSERT INTO t VALUES (9, 9)");
    back(&pair, "copy", &REVERSE)
        .fails()
        .says("the old source has changed")
        .says("--if-exists repair");
    assert_eq!(pair.at_source("SELECT t FROM audit"), "8");
    back(&pair, "copy", &[&REVERSE[..], &["--if-exists", "repair"]].concat()).succeeds();
    assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
}

#[test]
fn a_restored_backup_is_adopted() {
    for flags in [&[][..], &["--follow", "--until-caught-up"]] {
        let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; {AUDIT}"));
        pair.at_target(&format!("{TABLE}; {AUDIT}"));
        pair.at_source("INSERT INTO t VALUES (3, 0); DELETE FROM t WHERE id = 1; CREATE TABLE later AS SELECT 1 n");
        let flags = [flags, &["--if-exists", "repair"]].concat();
        pair.copy(&flags).succeeds().says(": 1 rows inserted, 0 updated, 1 deleted");
        assert_eq!(contents(&pair.source, ""), contents(&pair.target, ""));
        if flags.contains(&"--follow") {
            pair.run("cutover", &[]).succeeds();
        }
        pair.at_target("INSERT INTO t VALUES (4, 0)");
        assert_eq!(pair.at_target("SELECT t FROM audit"), "3\n4");
    }
}

#[test]
fn an_event_that_runs_in_the_target_is_disabled_or_stops_the_follower() {
    let setup = format!(
        "{TABLE}; CREATE EVENT tick ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM t"
    );
    let pair = DatabasePair::to_follow(&SOURCE, &setup);
    pair.at_target(&setup);
    let (writer, flags) =
        (User::create(&pair.target, "ALL"), ["--until-caught-up", "--if-exists", "repair"]);
    // The event's definer has SYSTEM_USER.
    for _ in 0..2 {
        let follower =
            super::Follower::start(&pair.source.url(), &writer.url(&pair.target), &flags);
        follower.ends().fails().says("ALTER EVENT `tick` DISABLE");
    }
    pair.catch_up(&[]).succeeds();
    let status = "SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()";
    assert_eq!(pair.at_target(status), "DISABLED");
}

#[test]
fn a_repair_does_not_empty_a_table_for_the_wrong_source() {
    for flags in [&[][..], &["--follow", "--until-caught-up"]] {
        let pair = DatabasePair::to_follow(&SOURCE, TABLE);
        pair.at_target(&format!(
            "{TABLE}; INSERT INTO t SELECT n + 3, 0 FROM {}",
            crate::support::numbers(500)
        ));
        pair.copy(&[flags, &["--if-exists", "repair"]].concat()).fails().says("check the");
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "502");
    }
}
