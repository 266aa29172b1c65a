//! `--users` between whole servers.

use super::{ESTATE, Servers, run, url};

const ACCOUNTS: &str = "CREATE USER monitor IDENTIFIED BY 'watch', app IDENTIFIED BY 'a', idle, rdsadmin@localhost; CREATE ROLE ops; \
    GRANT PROCESS, RELOAD ON *.* TO monitor; GRANT SELECT ON performance_schema.* TO monitor; GRANT BACKUP_ADMIN ON *.* TO ops; \
    GRANT ops TO monitor; GRANT SELECT ON `c%`.* TO app; GRANT INSERT ON crm.customer TO app; GRANT UPDATE ON billing.* TO app; \
    CREATE USER seller; GRANT SELECT ON `sal%`.* TO seller; GRANT DELETE ON sales.* TO seller";

#[test]
fn every_account_arrives_with_its_global_grants_and_under_new_names() {
    let servers = Servers::new(&format!("{ESTATE}; {ACCOUNTS}"));
    let flags = ["--users", "--rename-database", "crm=sales", "--if-exists", "truncate"];
    for _ in 0..2 {
        servers.run("copy", &flags).succeeds();
        for name in ["monitor", "ops", "idle"] {
            servers.assert_same(&format!("SHOW GRANTS FOR {name}"));
        }
    }
    let grants = servers.at_target("SHOW GRANTS FOR app");
    for grant in [
        "SELECT ON `c%`.*",
        "SELECT ON `sales`.*",
        "INSERT ON `sales`.`customer`",
        "UPDATE ON `billing`.*",
    ] {
        assert!(grants.contains(grant), "{grants}");
    }
    assert_eq!(servers.at_target("SHOW GRANTS FOR seller"), "GRANT USAGE ON *.* TO `seller`@`%`");
    assert_eq!(servers.at_target("SELECT COUNT(*) FROM mysql.user WHERE User = 'rdsadmin'"), "0");
}

#[test]
fn what_cannot_be_granted_safely_is_listed() {
    let revoked = "SET GLOBAL partial_revokes = ON; CREATE USER most; GRANT SELECT, PROCESS ON *.* TO most; REVOKE SELECT ON mysql.* FROM most";
    let accounts = "CREATE USER monitor IDENTIFIED BY 'watch', app IDENTIFIED BY 'a'; GRANT PROCESS, RELOAD ON *.* TO monitor, app";
    let servers = Servers::new(&format!("CREATE DATABASE d; {accounts}; {revoked}"));
    servers.at_target(
        "CREATE USER app IDENTIFIED BY 'another', mover IDENTIFIED BY 'x'; \
         GRANT SELECT, CREATE, CREATE USER, PROCESS ON *.* TO mover WITH GRANT OPTION",
    );
    let mover = format!("mysql://mover:x@127.0.0.1:{}", servers.target.address.port);
    run("copy", [&url(&servers.source), &mover], &["--users"])
        .fails()
        .says("the target refuses GRANT RELOAD ON *.* TO `monitor`")
        .says("may be someone else's")
        .says("does not get SELECT ON *.*");
    let first = |name| {
        servers
            .at_target(&format!("SHOW GRANTS FOR {name}"))
            .split(" ON ")
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        ["monitor", "app", "most"].map(first),
        ["GRANT PROCESS", "GRANT USAGE", "GRANT PROCESS"]
    );
}
