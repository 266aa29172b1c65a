//! A plan is not followed once the tables or the flags that it was made from have changed.

use super::{kill, large_table};
use crate::support::{DatabasePair, KEYED, KEYLESS, Outcome, eventually};

#[test]
fn a_run_is_not_continued_over_a_changed_column() {
    for change in ["ADD w INT DEFAULT 7", "DROP v", "MODIFY v VARBINARY(200)"] {
        let proxied = large_table(DatabasePair::inserting(), KEYED);
        let pair = &proxied.pair;
        proxied.kill_copy_midway(&[]);
        let resume = || proxied.start_copy(&["--resume"]);
        pair.at_source(&format!("ALTER TABLE t {change}"));
        Outcome::from(resume()).fails().says("have changed").says("--restart");
        pair.at_target(&format!("ALTER TABLE t {change}"));
        Outcome::from(resume()).fails().says("have changed").says("--restart");
        proxied.copy(&["--restart", "--if-exists", "truncate"]).succeeds();
        pair.assert_same("*");
    }
}

#[test]
fn a_job_is_not_continued_over_a_changed_column() {
    let proxied = crate::support::ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED);
    proxied.kill_midway(&[]);
    for database in [&proxied.pair.source, &proxied.pair.target] {
        database.run("ALTER TABLE t ADD w INT").unwrap();
    }
    proxied.job.command(&["--resume"]).fails().says("have changed").says("--restart");
}

#[test]
fn truncate_starts_over_after_an_unfinished_append() {
    let proxied = large_table(DatabasePair::inserting(), KEYED);
    proxied
        .pair
        .at_target(&format!("CREATE TABLE t ({KEYED}); INSERT INTO t VALUES (-1, 'stale')"));
    proxied.kill_copy_midway(&["--if-exists", "append"]);
    let flags = ["--if-exists", "truncate"];
    proxied.kill_copy_midway(&flags);
    // That run did truncate, so the next one continues it.
    proxied.copy(&[&flags[..], &["--resume"]].concat()).succeeds().says("Continuing");
    proxied.pair.assert_same("*");
}

#[test]
fn a_snapshot_has_the_definitions_of_its_own_instant() {
    let proxied = large_table(DatabasePair::loading(), KEYED);
    proxied.source.hold("LOCK TABLES");
    let copy = proxied.start_copy(&["--snapshot", "--verify"]);
    eventually("the snapshot is next", || proxied.source.is_holding());
    proxied.pair.at_source(
        "ALTER TABLE t ADD w INT DEFAULT 7; CREATE TABLE late (a INT); INSERT INTO late VALUES (1)",
    );
    proxied.source.release();
    Outcome::from(copy).succeeds();
    proxied.pair.assert_same("*");
    assert_eq!(proxied.pair.at_target("SELECT * FROM late"), "1");
}

#[test]
fn a_column_that_comes_during_a_copy_fails_it_and_a_table_is_named() {
    let proxied = large_table(DatabasePair::loading(), KEYED);
    let copy = proxied.copy_until("CREATE TABLE", &[]);
    proxied.pair.at_source("ALTER TABLE t ADD w INT DEFAULT 7; CREATE TABLE late (a INT)");
    proxied.target.release();
    Outcome::from(copy).fails().says("has gained t.w").says("late: left out");
}

#[test]
fn a_run_is_continued_after_its_own_index_build() {
    let proxied =
        large_table(DatabasePair::loading(), &format!("{KEYLESS}, KEY by_v (v), KEY by_id (id)"));
    proxied.pair.at_source("CREATE VIEW `some` AS SELECT id FROM t");
    let copy = proxied.copy_until("VIEW `some`", &["--resume"]);
    assert!(proxied.pair.at_target("SHOW CREATE TABLE t").contains("by_v"));
    kill(copy);
    proxied.target.release();
    proxied.copy(&["--resume", "--verify"]).succeeds().says("Continuing");
    proxied.pair.assert_same("*");
    assert_eq!(proxied.pair.at_target("SELECT COUNT(*) FROM `some`"), "20000");
}
