//! `--dry-run` and `--emit-job`.

use super::remove;
use crate::support::{DatabasePair, Job, Outcome, datax};

#[test]
fn the_script_and_the_job_make_the_same_copy_by_hand() {
    let pair = DatabasePair::inserting();
    pair.at_source(
        "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, day DATE, v TEXT); \
         INSERT INTO t VALUES (0, '0000-00-00', ''), (1, NULL, 'é'); CREATE TABLE `odd, name[1-2]` (`a,b` INT, `*` INT, `c``d` INT, ```` INT); \
         INSERT INTO `odd, name[1-2]` VALUES (4, 5, 6, 7); CREATE VIEW v AS SELECT * FROM `odd, name[1-2]`; \
         CREATE TABLE `st``ar` (`*` INT PRIMARY KEY); INSERT INTO `st``ar` VALUES (8)",
    );
    remove(&pair.target);
    let [from, to] = [&pair.source, &pair.target].map(|side| side.address.password.as_str());
    let script = pair.copy(&["--dry-run"]).succeeds().says("-- ").never_says(to).stdout;
    let job = pair.copy(&["--emit-job"]).succeeds().never_says(from).never_says(to).stdout;
    assert!(pair.target.connect().is_err(), "the database was created");

    datax_testdb::Client::connect(&pair.target.address, None).unwrap().run(&script).unwrap();
    let mut command = datax();
    command
        .arg("--all-content")
        .env("DATAX_READER_PASSWORD", from)
        .env("DATAX_WRITER_PASSWORD", to);
    Outcome::from(Job(serde_json::from_str(&job).unwrap()).start_with(&mut command)).counts(4, 0);
    pair.assert_same("*");
    assert_eq!(pair.at_target("SELECT * FROM v, `st``ar`"), "4|5|6|7|8");
}
