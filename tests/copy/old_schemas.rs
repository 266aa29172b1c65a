//! Definitions that old servers and odd clients have left. The source says what is right.

use datax_testdb::{Database, Flavour, Server};
use serde::Deserialize;

use super::{copy, remove};

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    source: String,
    target: String,
    setup: String,
    check: String,
    or_listed: Option<String>,
}

fn answers(database: &Database, check: &str) -> Vec<String> {
    let mut client = database.connect().unwrap();
    check.trim().lines().map(|statement| format!("{:?}", client.rows(statement).unwrap())).collect()
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn each_arrives_and_works_without_its_source() {
    let flavours = [Flavour::Mysql57, Flavour::Mysql84, Flavour::MariaDb];
    let servers = flavours
        .map(|flavour| Server::local(flavour, &["--log-bin-trust-function-creators=1"]).unwrap());
    let database = |name: &str| {
        servers[flavours.iter().position(|known| name.parse() == Ok(*known)).unwrap()]
            .database()
            .unwrap()
    };
    for case in toml::from_str::<Cases>(include_str!("old_schemas.toml")).unwrap().case {
        println!("{}", case.name);
        let (source, target) = (database(&case.source), database(&case.target));
        source
            .run(&format!(
                "ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci; {}",
                case.setup.trim_end()
            ))
            .unwrap();
        remove(&target);
        let outcome = copy(&source, &target, &["--verify"]).succeeds();
        let expected = answers(&source, &case.check);
        remove(&source);
        match case.or_listed {
            Some(remark) => assert!(regex::Regex::new(&remark).unwrap().is_match(&outcome.stdout)),
            None => assert_eq!(answers(&target, &case.check), expected),
        }
    }
}
