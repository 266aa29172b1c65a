//! Definitions that old servers and odd clients have left. The source says what is right.

use datax_testdb::{Flavour, Server};
use serde::Deserialize;

use super::definitions::answers;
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
        // The history of its rows is lost.
        let has_history = case.setup.contains("WITH SYSTEM VERSIONING");
        copy(&source, &target, &["--verify"]).exits(has_history.into());
        let expected = answers(&source, &case.check);
        remove(&source);
        assert_eq!(answers(&target, &case.check), expected);
    }
}
