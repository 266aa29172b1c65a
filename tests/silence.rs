//! Connections that die with no reset, and waits that only look like that.

use std::process::Command;

use datax_testdb::Fault;
use serde_json::json;

use crate::support::{DatabasePair, INSERTING, KEYED, Outcome, ProxiedJob, ROWS, eventually};

#[test]
fn a_connection_that_a_proxy_has_silenced_is_noticed() {
    let [reading, writing] =
        [(); 2].map(|()| ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED));
    let jobs = [
        reading.fault_reader(Fault::Silence).start(),
        writing.fault_writer(Fault::Silence).start(),
    ];
    for (job, proxied) in jobs.into_iter().zip([reading, writing]) {
        Outcome::from(job).counts(ROWS, 0).says("it went silent");
        proxied.assert_exact();
    }
}

#[test]
fn a_long_wait_is_named_and_not_cut() {
    let pair = DatabasePair::inserting();
    pair.create("n INT");
    pair.job()
        .queries(&["select 7 + sleep(65)"])
        .run()
        .counts(1, 0)
        .says("Waiting for")
        .says("User sleep")
        .never_says("silent");
    assert_eq!(pair.at_target("SELECT n FROM t"), "7");
}

const IN_NAMESPACE: &str = "DATAX_TEST_IN_NAMESPACE";

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// It runs itself again in a network namespace, with servers of its own there.
#[test]
#[ignore = "needs unshare, ip and nft"]
fn connections_whose_packets_are_dropped_are_replaced() {
    if std::env::var_os(IN_NAMESPACE).is_none() {
        let mut command = Command::new("unshare");
        command.args(["--net", "--map-root-user"]).arg(std::env::current_exe().unwrap());
        command.args([
            "--exact",
            "--ignored",
            "silence::connections_whose_packets_are_dropped_are_replaced",
        ]);
        Outcome::from(
            command.env(IN_NAMESPACE, "1").env_remove("DATAX_TEST_SOURCE").output().unwrap(),
        )
        .succeeds()
        .says("1 passed");
        return;
    }
    shell(
        "ip link set lo up; nft add table ip t; nft add chain ip t in '{ type filter hook input priority 0; }'",
    );
    let pair = DatabasePair::new(&INSERTING, &INSERTING, crate::support::INSERT);
    pair.create("id INT PRIMARY KEY, v VARCHAR(2000)");
    pair.fill(20_000, "n, RPAD(n, 2000, '.')");
    let job = pair.job().with("/job/setting/speed", json!({"record": 4000})).spawn(&["--resume"]);
    eventually("rows arrive", || pair.at_target("SELECT COUNT(*) > 0 FROM t") == "1");
    let ports = pair.at_target("SELECT GROUP_CONCAT(SUBSTRING_INDEX(HOST, ':', -1)) FROM information_schema.PROCESSLIST WHERE HOST LIKE '%:%' AND ID <> CONNECTION_ID()");
    shell(&format!(
        "for end in sport dport; do nft add rule ip t in tcp $end '{{ {ports} }}' drop; done"
    ));
    Outcome::from(job).counts(20_000, 0).says("it went silent");
    pair.assert_same("*");
}
