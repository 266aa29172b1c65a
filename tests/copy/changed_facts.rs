//! A plan is not followed once the tables or the flags that it was made from have changed.

use super::{kill, large_drill};
use crate::support::{KEYED, KEYLESS, Outcome, Scene, eventually};

#[test]
fn a_run_is_not_continued_over_a_changed_column() {
    for change in ["ADD w INT DEFAULT 7", "DROP v", "MODIFY v VARBINARY(200)"] {
        let drill = large_drill(Scene::inserting(), KEYED);
        let scene = &drill.scene;
        drill.kill_copy_midway(&[]);
        let resume = || drill.start_copy(&["--resume"]);
        scene.at_source(&format!("ALTER TABLE t {change}"));
        Outcome::from(resume()).fails().says("have changed").says("--restart");
        scene.at_target(&format!("ALTER TABLE t {change}"));
        Outcome::from(resume()).fails().says("have changed").says("--restart");
        drill.copy(&["--restart", "--if-exists", "truncate"]).succeeds();
        scene.assert_same("*");
    }
}

#[test]
fn a_job_is_not_continued_over_a_changed_column() {
    let drill = crate::support::Drill::new(Scene::loading(), KEYED, KEYED);
    drill.kill_midway(&[]);
    for database in [&drill.scene.source, &drill.scene.target] {
        database.run("ALTER TABLE t ADD w INT").unwrap();
    }
    drill.job.command(&["--resume"]).fails().says("have changed").says("--restart");
}

#[test]
fn truncate_starts_over_after_an_unfinished_append() {
    let drill = large_drill(Scene::inserting(), KEYED);
    drill.scene.at_target(&format!("CREATE TABLE t ({KEYED}); INSERT INTO t VALUES (-1, 'stale')"));
    drill.kill_copy_midway(&["--if-exists", "append"]);
    let flags = ["--if-exists", "truncate"];
    drill.kill_copy_midway(&flags);
    // That run did truncate, so the next one continues it.
    drill.copy(&[&flags[..], &["--resume"]].concat()).succeeds().says("Continuing");
    drill.scene.assert_same("*");
}

#[test]
fn a_snapshot_has_the_definitions_of_its_own_instant() {
    let drill = large_drill(Scene::loading(), KEYED);
    drill.source.hold("LOCK TABLES");
    let copy = drill.start_copy(&["--snapshot", "--verify"]);
    eventually("the snapshot is next", || drill.source.is_holding());
    drill.scene.at_source(
        "ALTER TABLE t ADD w INT DEFAULT 7; CREATE TABLE late (a INT); INSERT INTO late VALUES (1)",
    );
    drill.source.release();
    Outcome::from(copy).succeeds();
    drill.scene.assert_same("*");
    assert_eq!(drill.scene.at_target("SELECT * FROM late"), "1");
}

#[test]
fn a_column_that_comes_during_a_copy_fails_it_and_a_table_is_named() {
    let drill = large_drill(Scene::loading(), KEYED);
    let copy = drill.copy_until("CREATE TABLE", &[]);
    drill.scene.at_source("ALTER TABLE t ADD w INT DEFAULT 7; CREATE TABLE late (a INT)");
    drill.target.release();
    Outcome::from(copy).fails().says("has gained t.w").says("late: left out");
}

#[test]
fn a_run_is_continued_after_its_own_index_build() {
    let drill = large_drill(Scene::loading(), &format!("{KEYLESS}, KEY by_v (v), KEY by_id (id)"));
    drill.scene.at_source("CREATE VIEW `some` AS SELECT id FROM t");
    let copy = drill.copy_until("VIEW `some`", &["--resume"]);
    assert!(drill.scene.at_target("SHOW CREATE TABLE t").contains("by_v"));
    kill(copy);
    drill.target.release();
    drill.copy(&["--resume", "--verify"]).succeeds().says("Continuing");
    drill.scene.assert_same("*");
    assert_eq!(drill.scene.at_target("SELECT COUNT(*) FROM `some`"), "20000");
}
