//! Settings and grants as hosted servers have them.

use datax_testdb::{Flavour, Server};

use super::copy_between;
use crate::support::{DatabasePair, INSERT, LOAD_DATA, User, numbers};

#[test]
fn a_servers_limits_on_queries_do_not_stop_a_copy_and_a_refusal_names_its_setting() {
    let server = Server::local(Flavour::Mysql84, &["--disabled-storage-engines=ARCHIVE"]).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, at DATE); INSERT INTO t SELECT n, '2024-01-01' FROM {}",
        numbers(20_000)
    ));
    let mut admin = server.connect().unwrap();
    admin.run("SET GLOBAL max_execution_time = 1, GLOBAL max_join_size = 10, GLOBAL sql_safe_updates = 1").unwrap();
    pair.copy(&["--incremental", "at"]).succeeds();
    pair.copy(&["--incremental", "at", "--verify"]).succeeds().says("all 20000 rows");
    admin.run("SET GLOBAL max_execution_time = 0, GLOBAL max_join_size = DEFAULT, GLOBAL sql_safe_updates = 0").unwrap();

    let other = DatabasePair::new(&crate::support::INSERTING, &server, INSERT);
    other.at_source("CREATE TABLE t (n INT) ENGINE = ARCHIVE; INSERT INTO t VALUES (1)");
    admin.run("SET GLOBAL sql_require_primary_key = ON").unwrap();
    other.copy(&[]).fails().says("turn sql_require_primary_key off");
    admin.run("SET GLOBAL sql_require_primary_key = OFF").unwrap();
    other.copy(&[]).succeeds().says("becomes InnoDB");
    other.assert_same("*");
}

#[test]
fn a_grant_by_wildcard_counts() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    pair.fill(3, "n");
    let user = User::create(&pair.target, "USAGE");
    pair.at_target(&format!(
        "GRANT ALL ON `{}%`.* TO {}",
        &pair.target.name[..pair.target.name.len() - 2],
        user.name
    ));
    copy_between(&pair.source.url(), &user.url(&pair.target), &[])
        .succeeds()
        .says(LOAD_DATA)
        .never_says("grant it");
}
