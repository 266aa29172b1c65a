//! Definitions that a server does not print as it holds them, or that the target refuses in part.

use datax_testdb::{Database, Flavour, Server};
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use super::{copy, copy_between, remove};
use crate::support::{DatabasePair, User};
use crate::verify::verify;

const SERVERS: [&str; 3] = ["5.7", "8.4", "mariadb"];
const INEXACT: &str = "CREATE TABLE t (id INT PRIMARY KEY, e ENUM('ok', '😀') NOT NULL DEFAULT '😀', \
    f FLOAT DEFAULT 1.2345678) CHARSET utf8mb4";

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    #[serde(default = "all_servers")]
    from: Vec<String>,
    #[serde(default = "all_servers")]
    to: Vec<String>,
    setup: String,
    check: String,
    lost: Option<String>,
    adapted: Option<String>,
}

fn all_servers() -> Vec<String> {
    SERVERS.map(String::from).into()
}

pub fn answers(database: &Database, check: &str) -> Vec<String> {
    let mut client = database.connect().unwrap();
    check.trim().lines().map(|statement| format!("{:?}", client.rows(statement).unwrap())).collect()
}

fn start_servers(options: &[&str]) -> [Server; 3] {
    let start = |name: &str| Server::local(name.parse().unwrap(), options).unwrap();
    std::thread::scope(|scope| {
        SERVERS.map(|name| scope.spawn(move || start(name))).map(|thread| thread.join().unwrap())
    })
}

impl Case {
    fn run(&self, source: &Database, target: &Database) {
        let collation = "ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci";
        source.run(&format!("SET NAMES utf8mb4; {collation}; {}", self.setup.trim_end())).unwrap();
        remove(target);
        let outcome = copy(source, target, &["--verify"]).exits(self.lost.is_some().into());
        let (lost, adapted) =
            outcome.stdout.split_once("\nAdapted:").unwrap_or((&outcome.stdout, ""));
        for (pattern, list) in [(&self.lost, lost), (&self.adapted, adapted)] {
            let is_listed = |pattern: &String| Regex::new(pattern).unwrap().is_match(list);
            assert!(pattern.iter().all(is_listed), "{}", outcome.stdout);
        }
        if self.lost.is_none() {
            verify(source, target, &[]).succeeds();
        }
        let expected = answers(source, &self.check);
        remove(source);
        assert_eq!(answers(target, &self.check), expected);
    }
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn each_behaves_as_in_its_source() {
    let servers = start_servers(&["--log-bin-trust-function-creators=1"]);
    let database = |name: &str| {
        servers[SERVERS.iter().position(|known| *known == name).unwrap()].database().unwrap()
    };
    let cases = toml::from_str::<Cases>(include_str!("definitions.toml")).unwrap().case;
    for (number, case) in cases.iter().enumerate() {
        for (turn, from) in case.from.iter().enumerate() {
            let to = &case.to[(number + turn) % case.to.len()];
            println!("{}, from {from} to {to}", case.name);
            case.run(&database(from), &database(to));
        }
    }
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn verify_sees_what_a_table_lacks_across_versions() {
    let [old, new, maria] = start_servers(&[]).map(|server| (server.database().unwrap(), server));
    let table = |options: &str, float: &str, member: &str| {
        format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, f FLOAT DEFAULT {float}, \
             e ENUM('a', '{member}') COLLATE utf8mb4_bin DEFAULT '{member}') COLLATE latin1_bin {options}"
        )
    };
    for (source, target) in [(&old.0, &new.0), (&new.0, &maria.0)] {
        target.run(&table("", "1", "?")).unwrap();
        for (statement, part) in [
            (table("COMMENT 'hello'", "1", "?"), "t (comment)"),
            (table("ENGINE MyISAM", "1", "?"), "t (engine)"),
            (table("PARTITION BY HASH (id) PARTITIONS 2", "1", "?"), "t (partitioning)"),
            (table("", "1.0000001", "?"), "t (column f)"),
            (table("", "1", "😀"), "t (column e)"),
        ] {
            source.run(&statement).unwrap();
            verify(source, target, &[]).fails().says(part);
        }
    }
    maria.0.run(&table("WITH SYSTEM VERSIONING", "1", "😀")).unwrap();
    let plain = maria.1.database().unwrap();
    plain.run(&table("", "1", "😀")).unwrap();
    verify(&maria.0, &plain, &[]).fails().says("t (system versioning)");
}

fn assert_exact_defaults(target: &Database) {
    target.run("INSERT INTO t (id) VALUES (9)").unwrap();
    let row = target.value("SELECT HEX(e), f + 0e0 FROM t WHERE id = 9").unwrap();
    assert_eq!(row, "F09F9880|1.2345677614212036");
}

#[test]
fn a_read_only_source_is_asked_only_about_what_may_be_inexact() {
    let server = Server::local(Flavour::Mysql84, &["--log-output=TABLE"]).unwrap();
    let (source, pair) = (server.database().unwrap(), DatabasePair::inserting());
    source.run(INEXACT).unwrap();
    source
        .run("CREATE TABLE ordinary (e ENUM('a', '中'), s CHAR(9) DEFAULT '中', f FLOAT DEFAULT 0, d DOUBLE DEFAULT 0.1)")
        .unwrap();
    let reader = User::create(&source, "SELECT");
    source.run("SET GLOBAL super_read_only = ON, GLOBAL general_log = ON").unwrap();
    copy_between(&reader.url(&source), &pair.target.url(), &[]).succeeds();
    source.run("SET GLOBAL general_log = OFF").unwrap();
    assert_exact_defaults(&pair.target);
    let questions = "SELECT SUM(argument LIKE '%`t`%'), SUM(argument LIKE '%`ordinary`%') FROM mysql.general_log \
        WHERE argument LIKE '%DEFAULT(%' OR argument LIKE '%RECURSIVE%'";
    assert_eq!(source.value(questions).unwrap(), "3|0");
}

#[test]
fn a_job_creates_the_true_table() {
    let pair = DatabasePair::inserting();
    pair.at_source(&format!("{INEXACT}; INSERT INTO t (id) VALUES (1)"));
    let job = pair.job().reader(json!({"column": ["*"]})).writer(json!({"column": ["*"]}));
    job.command(&["--create-table"]).succeeds();
    pair.assert_same("id, HEX(e)");
    assert_exact_defaults(&pair.target);
}

#[test]
#[ignore = "needs MySQL 5.7"]
fn a_refused_option_is_found_with_and_without_the_drop_privilege() {
    let old = Server::local(Flavour::Mysql57, &[]).unwrap();
    for privileges in ["ALL", "CREATE, ALTER, INDEX, SELECT, INSERT"] {
        let pair = DatabasePair { source: old.database().unwrap(), ..DatabasePair::inserting() };
        pair.at_source(
            "SET innodb_strict_mode = 0; CREATE TABLE t (id INT PRIMARY KEY, v INT, KEY k (v)) \
             ROW_FORMAT=COMPRESSED KEY_BLOCK_SIZE=3 STATS_PERSISTENT=0; INSERT INTO t VALUES (1, 2)",
        );
        let writer = User::create(&pair.target, privileges);
        copy_between(&pair.source.url(), &writer.url(&pair.target), &[])
            .succeeds()
            .says("t: KEY_BLOCK_SIZE=3 is left out");
        let tables = "SELECT table_name, create_options FROM information_schema.tables WHERE table_schema = DATABASE()";
        assert_eq!(pair.at_target(tables), "t|row_format=COMPRESSED stats_persistent=0");
        assert_eq!(pair.at_target("SELECT v FROM t FORCE INDEX (k)"), "2");
    }
}
