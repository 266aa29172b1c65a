//! `copy --users`.

use datax_testdb::{Address, Client, Flavour, Server};

use crate::support::{DatabasePair, INSERT};

fn copies_accounts(from: Flavour, to: Flavour) {
    let [source, target] = [from, to]
        .map(|flavour| Server::local(flavour, &["--loose-mysql-native-password=ON"]).unwrap());
    let pair = DatabasePair::new(&source, &target, INSERT);
    let (name, has_roles) = (&pair.source.name, from != Flavour::Mysql57);
    let native =
        if from != to && from == Flavour::Mysql84 { "WITH mysql_native_password" } else { "" };
    for user in ["app", "known", "member", "stranger", "owner"] {
        pair.at_source(&format!("CREATE USER {user} IDENTIFIED {native} BY 'Pass-{user}'"));
    }
    pair.at_source(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, secret INT); INSERT INTO t VALUES (1, 2); CREATE PROCEDURE p() SELECT 7;
        CREATE DEFINER = owner VIEW v AS SELECT 1 one; ALTER USER owner ACCOUNT LOCK;
        GRANT SELECT (id), INSERT ON t TO app; GRANT EXECUTE ON PROCEDURE p TO app; GRANT PROCESS ON *.* TO app;
        GRANT SELECT ON `{}%`.* TO known; GRANT SELECT ON mysql.* TO stranger",
        &name[..9]
    ));
    if has_roles {
        let to = if from == Flavour::MariaDb { "FOR" } else { "TO" };
        pair.at_source(&format!("CREATE ROLE reading; GRANT SELECT ON {name}.* TO reading; GRANT reading TO member; SET DEFAULT ROLE reading {to} member"));
    }
    pair.at_target("CREATE USER known IDENTIFIED BY 'Own-1'");
    let flags = ["--users", "--rename", "t=u", "--strict"];
    let hash = pair.at_source("SELECT HEX(authentication_string), RIGHT(authentication_string, 20) FROM mysql.user WHERE User = 'app'");
    for outcome in [pair.copy(&[&flags[..], &["--dry-run"]].concat()), pair.copy(&flags)] {
        let outcome = outcome.succeeds().says(": its global privileges are not copied");
        hash.split('|').fold(outcome, |outcome, form| outcome.never_says(form));
    }
    let login = |user: &str, password: &str| {
        let address = Address {
            user: user.to_owned(),
            password: password.to_owned(),
            ..target.address.clone()
        };
        Client::connect(&address, Some(&pair.target.name))
    };
    let mut app = login("app", "Pass-app").unwrap();
    assert_eq!(app.value("SELECT id FROM u").unwrap(), "1");
    assert_eq!(app.value("CALL p()").unwrap(), "7");
    assert!(
        app.value("SELECT secret FROM u").is_err()
            && !app.value("SHOW GRANTS").unwrap().contains("PROCESS")
    );
    assert_eq!(login("known", "Own-1").unwrap().value("SELECT secret FROM u").unwrap(), "2");
    assert!(format!("{:#}", login("owner", "Pass-owner").err().unwrap()).contains("locked"));
    assert_eq!(
        pair.at_target(
            "SELECT DEFINER FROM information_schema.VIEWS WHERE TABLE_SCHEMA = DATABASE()"
        ),
        "owner@%"
    );
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM mysql.user WHERE User = 'stranger'"), "0");
    if has_roles {
        assert_eq!(
            login("member", "Pass-member").unwrap().value("SELECT secret FROM u").unwrap(),
            "2"
        );
    }
}

#[test]
fn accounts_arrive_with_their_passwords_and_only_this_databases_grants() {
    copies_accounts(Flavour::Mysql84, Flavour::Mysql84);
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn accounts_cross_versions() {
    copies_accounts(Flavour::Mysql57, Flavour::Mysql84);
    copies_accounts(Flavour::MariaDb, Flavour::Mysql84);
    copies_accounts(Flavour::Mysql84, Flavour::MariaDb);
}

#[test]
fn what_a_new_account_will_lack_is_lost() {
    let [source, target] = [(); 2].map(|()| Server::local(Flavour::Mysql84, &[]).unwrap());
    let pair = DatabasePair::new(&source, &target, INSERT);
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY); CREATE USER admin, app IDENTIFIED BY 'a', ''@'10.9.9.9'; GRANT SELECT ON *.* TO admin;
        GRANT SELECT ON t TO app, ''@'10.9.9.9'; ALTER USER app IDENTIFIED BY 'b' RETAIN CURRENT PASSWORD; CREATE DEFINER = admin VIEW v AS SELECT * FROM t");
    pair.copy(&["--users", "--strict"])
        .fails()
        .says("account admin@%: defines views")
        .says("account app@%: has only its current password")
        .says("account @10.9.9.9: left out")
        .says("2 items were lost");
}

#[test]
fn a_new_account_takes_no_login_from_one_of_the_targets() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY)");
    let (source, target) = (&pair.source.name, &pair.target.name);
    for (at, (new, held, is_created)) in [
        ("127.0.0.1", "%", false),
        ("127.0.0.0/255.255.255.0", "127.%", false),
        ("%", "127.0.0.1", true),
    ]
    .into_iter()
    .enumerate()
    {
        let user = format!("u{at}{}", &source[source.len() - 8..]);
        pair.at_source(&format!(
            "CREATE USER {user}@'{new}' IDENTIFIED BY 'old'; GRANT SELECT ON {source}.* TO {user}@'{new}'"
        ));
        pair.at_target(&format!(
            "CREATE USER {user}@'{held}' IDENTIFIED BY 'new'; GRANT SELECT ON {target}.* TO {user}@'{held}'"
        ));
        pair.copy(&["--users"]).fails().says(&format!("account {user}@{new}: "));
        let address = Address {
            user: user.clone(),
            password: "new".to_owned(),
            ..pair.target.address.clone()
        };
        Client::connect(&address, Some(target)).unwrap();
        let count = format!("SELECT COUNT(*) FROM mysql.user WHERE User = '{user}'");
        assert_eq!(pair.at_target(&count), if is_created { "2" } else { "1" });
        pair.at_source(&format!("DROP USER {user}@'{new}'"));
        pair.at_target(&format!("DROP USER IF EXISTS {user}@'{new}', {user}@'{held}'"));
    }
}
