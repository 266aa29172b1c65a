//! Two copies into one database.

use datax_testdb::{Direction, Fault};

use super::{copy, copy_between, large_drill};
use crate::support::{INSERTING, KEYLESS, Outcome, Scene, User, eventually, signal};

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];
const APPEND: &[&str] = &["--if-exists", "append"];
const BUSY: &str = "another copy has its table t";

#[test]
fn a_table_has_one_copy_however_the_commands_are_spelt() {
    let drill = large_drill(Scene::loading(), KEYLESS);
    let Scene { source, target, .. } = &drill.scene;
    let user = User::create(target, "SELECT, INSERT, CREATE, DROP");
    let first = drill.copy_until("COMMIT", TRUNCATE);
    let by_name = |url: String| url.replace("127.0.0.1", "localhost");
    std::thread::scope(|scope| {
        for (from, to, flags) in [
            (by_name(source.url()), by_name(user.url(target)), TRUNCATE),
            (source.url(), target.url(), &["--if-exists", "truncate", "--tables", "t"]),
            (source.url(), target.url(), &["--if-exists", "truncate", "--resume"]),
            (source.url(), target.url(), APPEND),
        ] {
            scope.spawn(move || copy_between(&from, &to, flags).fails().says(BUSY));
        }
    });
    drill.target.release();
    Outcome::from(first).succeeds();
    drill.scene.assert_same("*");

    copy_between(&source.url(), &user.url(target), TRUNCATE).succeeds();
    drill.scene.assert_same("*");
    assert_eq!(drill.scene.copied_names(), "t");
}

#[test]
fn a_frozen_copy_commits_nothing_once_another_has_had_its_table() {
    std::thread::scope(|scope| {
        for (scene, engine) in [
            (Scene::loading(), "InnoDB"),
            (Scene::inserting(), "InnoDB"),
            (Scene::inserting(), "MyISAM"),
        ] {
            scope.spawn(move || {
                let drill = large_drill(scene, KEYLESS);
                drill.scene.at_target(&format!("CREATE TABLE t ({KEYLESS}) ENGINE={engine}"));
                drill.target.inject(
                    Fault::Stall(std::time::Duration::from_secs(1)),
                    Direction::ToServer,
                    2_000_000,
                );
                let frozen = drill.start_copy(TRUNCATE);
                eventually("the copy is midway", || drill.target.has_injected());
                signal(&frozen, "STOP");
                drill.scene.copy(TRUNCATE).succeeds();
                signal(&frozen, "CONT");
                Outcome::from(frozen).fails();
                drill.scene.assert_same("*");
            });
        }
    });
}

#[test]
fn a_frozen_copy_goes_on_if_nobody_has_come() {
    let drill = large_drill(Scene::loading(), KEYLESS);
    let frozen = drill.copy_until("COMMIT", &["--channels", "1"]);
    signal(&frozen, "STOP");
    let sessions = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND = 'Sleep'";
    let waited = format!("{sessions} AND TIME > 6 AND DB = DATABASE()");
    eventually("the locks have lapsed", || drill.scene.at_target(&waited) != "0");
    drill.target.release();
    signal(&frozen, "CONT");
    Outcome::from(frozen).succeeds().says("are held again");
    drill.scene.assert_same("*");
}

#[test]
fn copies_of_other_tables_and_appends_from_other_sources_run_side_by_side() {
    let drill = large_drill(Scene::loading(), KEYLESS);
    let other = INSERTING.database().unwrap();
    other.run(&format!("CREATE TABLE t ({KEYLESS}); INSERT INTO t VALUES (-1, 'other')")).unwrap();
    drill.scene.at_source("CREATE TABLE u (a INT); INSERT INTO u VALUES (1)");
    let first = drill.copy_until("LOAD DATA", &["--tables", "t", "--if-exists", "append"]);
    drill.scene.copy(&["--tables", "u", "--if-exists", "truncate"]).succeeds();
    copy(&other, &drill.scene.target, APPEND).succeeds();
    copy(&other, &drill.scene.target, TRUNCATE).fails().says(BUSY);
    drill.target.release();
    Outcome::from(first).succeeds();
    let counts = "SELECT COUNT(*), COUNT(DISTINCT id), (SELECT COUNT(*) FROM u) FROM t";
    assert_eq!(drill.scene.at_target(counts), "20001|20001|1");
}
