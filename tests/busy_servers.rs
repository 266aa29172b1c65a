//! `--max-threads-running`.

use std::io::{BufRead, BufReader};

use datax_testdb::{Flavour, Server};

use crate::support::{DatabasePair, INSERT, KEYED, ProxiedJob, ROWS, eventually};

#[test]
fn other_clients_pause_a_job_and_its_own_threads_do_not() {
    // The shared servers are busy with other tests.
    let server = Server::local(Flavour::Mysql84, &[]).unwrap();
    let proxied = ProxiedJob::new(DatabasePair::new(&server, &server, INSERT), KEYED, KEYED);
    let job = proxied.pair.job().channels(4).reader(serde_json::json!({"splitPk": "id"}));
    let flags = ["--max-threads-running", "0"];
    let started = std::time::Instant::now();
    job.command(&flags).counts(ROWS, 0).never_says("Paused");
    let unpaused = started.elapsed();
    proxied.pair.at_target("TRUNCATE t");

    let mut holder = server.connect().unwrap();
    holder.run("DO GET_LOCK('busy', 0)").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| server.connect().unwrap().run("DO GET_LOCK('busy', 60)").unwrap());
        let waiting =
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User lock'";
        eventually("a client is busy", || holder.value(waiting).unwrap() == "1");
        let mut child = job.spawn(&flags);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut log = String::new();
        let is_pause =
            |line: String| line.contains("Paused") && line.contains("threads besides ours");
        assert!(lines.by_ref().inspect(|line| log += line).any(is_pause), "{log}");
        assert_eq!(proxied.target_rows(), 0);
        // The pause is to outweigh the copy, however slow this machine is.
        std::thread::sleep(unpaused * 4);
        drop(holder);
        assert!(lines.any(|line| line.contains("Going on after a pause")));
        assert!(lines.any(|line| line.contains("A busy server held it back")));
        assert!(child.wait().unwrap().success());
    });
    proxied.pair.assert_same("*");
}
