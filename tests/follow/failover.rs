//! A follower goes on from another server of its source's topology.

use std::time::Duration;

use datax_testdb::{Database, Flavour, Proxy, Server, unused_port};

use super::{Follower, TABLE};
use crate::support::{DatabasePair, INSERTING, Outcome, eventually};

fn catch_up(source: &Database, target: &Database) -> Outcome {
    Follower::start(&source.url(), &target.url(), &["--until-caught-up"]).ends()
}

fn fails_over(flavour: Flavour, tagged: &str) {
    let options = |id| [&Server::REPLICATING[..], &[id]].concat();
    let mut primary = Server::local(flavour, &options("--server-id=1")).unwrap();
    let replica = primary.replica(flavour, &options("--server-id=2")).unwrap();
    let pair =
        DatabasePair::to_follow(&primary, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    let mirror = pair.source.on(&replica.address);
    pair.catch_up(&[]).succeeds();
    // A record of the first release has no GTIDs.
    pair.at_target("UPDATE _datax_rs_follow SET checkpoint = JSON_REMOVE(CONVERT(checkpoint USING utf8mb4), '$.gtids')");
    replica.await_primary(&primary).unwrap();
    catch_up(&mirror, &pair.target).fails().says("a failover needs GTIDs");
    pair.catch_up(&[]).succeeds();

    mirror.run("STOP REPLICA").unwrap();
    pair.at_source(&format!("{tagged}; INSERT INTO t VALUES (2)"));
    pair.catch_up(&[]).succeeds();
    let lacking = if tagged == "DO 0" {
        "0-1-".to_owned()
    } else {
        format!("{}:ops:1", pair.at_source("SELECT @@server_uuid"))
    };
    catch_up(&mirror, &pair.target)
        .fails()
        .says("lacks transactions that the target has")
        .says(&lacking);
    mirror.run("START REPLICA").unwrap();
    pair.at_source("INSERT INTO t VALUES (3)");
    catch_up(&mirror, &pair.target)
        .succeeds()
        .says("another server of its topology")
        .never_says("will be compared");
    // Nothing is new on the way back.
    pair.catch_up(&[]).succeeds().says("another server of its topology");

    let proxy = Proxy::start(&primary.address, Duration::ZERO).unwrap();
    let url = pair.source.url_at(&proxy.address);
    let follower = Follower::start(&url, &pair.target.url(), &[]);
    pair.at_source("INSERT INTO t VALUES (4)");
    eventually("the follower runs", || pair.at_target("SELECT MAX(n) FROM t") == "4");
    replica.await_primary(&primary).and_then(|()| replica.promote()).unwrap();
    proxy.redirect(&replica.address);
    mirror.run("INSERT INTO t VALUES (5); ALTER TABLE t ADD w INT").unwrap();
    primary.crash(Duration::ZERO).unwrap();
    eventually("the follower has moved", || pair.at_target("SELECT MAX(n) FROM t") == "5");
    Outcome::from(
        crate::support::datax().args(["cutover", &url, &pair.target.url()]).output().unwrap(),
    )
    .succeeds();
    follower.ends().succeeds().never_says("will be compared");
    assert_eq!(pair.at_target("SELECT GROUP_CONCAT(n ORDER BY n), COUNT(w) FROM t"), "1,2,3,4,5|0");
}

#[test]
fn mysqls_gtids_carry_a_follower_over() {
    fails_over(Flavour::Mysql84, "SET gtid_next = 'AUTOMATIC:ops'");
}

#[test]
#[ignore = "needs MariaDB"]
fn mariadbs_gtids_carry_a_follower_over() {
    fails_over(Flavour::MariaDb, "DO 0");
}

#[test]
#[ignore = "needs MariaDB and Galera"]
fn a_galera_node_is_followed_only_if_it_logs_the_others_writes() {
    let ports = [(); 2].map(|()| unused_port().unwrap());
    let options = |at: usize| {
        let others = if at == 0 { String::new() } else { format!("127.0.0.1:{}", ports[0]) };
        format!(
            "--log-bin=binlog --binlog-format=ROW --server-id={} --log-slave-updates={at} --innodb-autoinc-lock-mode=2 --wsrep-on \
             --wsrep-provider=/usr/lib/galera/libgalera_smm.so --wsrep-node-address=127.0.0.1 --wsrep-sst-method=local \
             --wsrep-cluster-address=gcomm://{others} \
             --wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{};ist.recv_addr=127.0.0.1:{};gcache.size=8M",
            at + 1,
            ports[at],
            unused_port().unwrap(),
        )
    };
    let silent = Server::local(Flavour::MariaDb, &Vec::from_iter(options(0).split(' '))).unwrap();
    let logging = silent.sibling(Flavour::MariaDb, &Vec::from_iter(options(1).split(' '))).unwrap();
    let pair = DatabasePair::new(&silent, &INSERTING, "");
    pair.at_source(TABLE);
    let mirror = pair.source.on(&logging.address);
    let await_cluster = || {
        eventually("the nodes agree", || {
            mirror.run("SET wsrep_sync_wait = 1; SELECT * FROM t").is_ok()
        })
    };
    await_cluster();
    pair.catch_up(&[]).fails().says("log_slave_updates").says("Galera node");
    crate::copy::copy(&pair.source, &mirror, &["--if-exists", "truncate"])
        .fails()
        .says("one Galera cluster");
    catch_up(&mirror, &pair.target).succeeds();
    pair.at_source("UPDATE t SET v = 3; ALTER TABLE t ADD w INT DEFAULT 4");
    await_cluster();
    catch_up(&mirror, &pair.target).succeeds().never_says("will be compared");
    pair.assert_same("*");
    let outside = DatabasePair::new(&INSERTING, &silent, "");
    outside.at_source(TABLE);
    outside.copy(&["--bulk"]).says("cluster");
}
