//! `--resume` from files into MySQL.

use serde_json::json;

use super::Files;
use crate::support::{Job, eventually, numbers};

const ROWS: usize = 3000;

pub fn kill_midway(files: &Files, job: &Job) {
    let mut child =
        job.clone().with("/job/setting/speed", json!({"record": 300})).spawn(&["--resume"]);
    eventually("rows arrive", || files.pair.at_target("SELECT COUNT(*) FROM t") != "0");
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn a_load_continues_unless_its_files_have_changed() {
    let files = Files::with_table("id INT, v TEXT");
    let text: String = (0..ROWS).map(|id| format!("{id},\"a\nb\"\n")).collect();
    files.put("a", &text);
    let (job, path) = (files.load(json!({})), files.directory().join("a"));
    kill_midway(&files, &job);

    let modified = path.metadata().unwrap().modified().unwrap();
    let rewrite = |text: &str| {
        files.put("a", text);
        std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    };
    files.put("a", &text);
    job.command(&["--resume"]).fails().says("/a has changed").says("--restart");
    rewrite(&text.replacen('a', "z", 1));
    job.command(&["--resume"]).fails().says("the file has changed since the run began");
    rewrite(&text);
    files.put("b", "9,new\n");
    job.command(&["--resume"]).fails().says("/b is new");
    std::fs::remove_file(files.directory().join("b")).unwrap();

    job.command(&["--resume"]).counts(ROWS, 0).says("Continuing");
    assert_eq!(
        files.pair.at_target("SELECT COUNT(*), COUNT(DISTINCT id), MAX(v) FROM t"),
        format!("{ROWS}|{ROWS}|a\nb")
    );
}

#[test]
fn a_file_that_grows_while_it_is_read_fails_the_job() {
    let files = Files::with_table("id INT");
    let text: String = (0..ROWS).map(|id| format!("{id}\n")).collect();
    files.put("a", &text);
    let job = files.load(json!({})).with("/job/setting/speed", json!({"record": 1000}));
    let child = job.start();
    eventually("rows arrive", || files.pair.at_target("SELECT COUNT(*) FROM t") != "0");
    crate::support::signal(&child, "STOP");
    files.put("a", format!("{text}3000\n"));
    crate::support::signal(&child, "CONT");
    crate::support::Outcome::from(child).fails().says("changed while the job ran");
}

#[test]
fn a_load_that_the_last_release_began_continues() {
    let files = Files::with_table("id INT, v TEXT");
    files.put("a", String::from_iter((0..ROWS).map(|id| format!("{id},\"a\nb\"\n"))));
    let (pair, job, path) = (&files.pair, files.load(json!({})), files.directory().join("a"));
    let modified = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
    std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    kill_midway(&files, &job);
    let created = "SELECT UNIX_TIMESTAMP(CREATE_TIME) DIV 1 FROM information_schema.TABLES \
                   WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'";
    let fixture = include_str!("../fixtures/released-file-load.sql")
        .replace("{{job}}", &pair.at_target("SELECT DISTINCT job FROM _datax_rs_ledger"))
        .replace("{{path}}", path.to_str().unwrap())
        .replace("{{created}}", &pair.at_target(created));
    pair.at_target(&format!("DROP TABLE _datax_rs_ledger; DELETE FROM t;\n{}", fixture.trim_end()));
    pair.at_target(&format!(
        "INSERT INTO t SELECT n, 'before' FROM {} WHERE n < 1110",
        numbers(ROWS)
    ));
    job.command(&["--resume", "--resume-max-age", "100000d"]).counts(ROWS, 0).says("Continuing");
    assert_eq!(
        pair.at_target("SELECT COUNT(*), COUNT(DISTINCT id), SUM(v = 'before') FROM t"),
        "3000|3000|1110"
    );
}
