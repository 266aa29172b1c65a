//! `--dirty-file` keeps every dirty record whole.

use serde_json::{Value, json};

use crate::support::{DatabasePair, KEYED, ProxiedJob, ROWS};

fn lines(path: &std::path::Path) -> Vec<Value> {
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn every_dirty_record_is_a_line_with_its_values_in_full() {
    for pair in DatabasePair::both() {
        pair.create("id BIGINT UNSIGNED PRIMARY KEY, t TEXT, g VARCHAR(9) CHARACTER SET gbk, b BLOB, d DECIMAL(30,10), f FLOAT, at DATETIME(6), day DATE, nothing INT");
        pair.fill(30, "18446744073709551615 - CAST(n AS UNSIGNED), REPEAT('é\\n', 3000), '中', X'00FF', 12345678901234567890.5, 16777216, '2024-02-29 01:02:03.000004', '2024-02-29', NULL");
        let file = tempfile::NamedTempFile::new().unwrap();
        let run =
            || pair.job().tolerant().command(&["--dirty-file", file.path().to_str().unwrap()]);
        std::fs::write(&file, "from an earlier job\n").unwrap();
        run().counts(30, 0);
        assert!(lines(file.path()).is_empty());
        run().counts(30, 30);

        let lines = lines(file.path());
        assert_eq!((lines.len(), &lines[29]["task"]), (30, &json!(0)));
        assert!(lines[29]["reason"].as_str().unwrap().contains("Duplicate entry"));
        let expected = json!([
            {"name": "id", "type": "LONG", "value": "18446744073709551615"},
            {"name": "t", "type": "STRING", "value": "é\n".repeat(3000)},
            {"name": "g", "type": "STRING", "charset": "gbk", "hex": "d6d0", "value": "中"},
            {"name": "b", "type": "BYTES", "hex": "00ff"},
            {"name": "d", "type": "DOUBLE", "value": "12345678901234567890.5000000000"},
            {"name": "f", "type": "DOUBLE", "value": "16777216.0"},
            {"name": "at", "type": "DATE", "value": "2024-02-29 01:02:03.000004"},
            {"name": "day", "type": "DATE", "value": "2024-02-29"},
            {"name": "nothing", "type": "LONG", "value": null},
        ]);
        assert_eq!(lines[29]["columns"], expected);
    }
}

#[test]
fn a_continued_run_adds_to_the_file() {
    let proxied = ProxiedJob::new(DatabasePair::loading(), KEYED, KEYED).with(|job| job.tolerant());
    proxied.pair.at_target("INSERT INTO t VALUES (3, ''), (4900, '')");
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    proxied.kill_midway(&["--dirty-file", path]);
    proxied.job.command(&["--resume", "--dirty-file", path]).counts(ROWS, 2);
    let ids: Vec<_> =
        lines(file.path()).iter().map(|line| line["columns"][0]["value"].clone()).collect();
    assert_eq!(ids, ["3", "4900"]);
}

#[test]
fn a_file_that_cannot_be_written_fails_the_job() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    pair.fill(1, "9");
    pair.at_target("INSERT INTO t VALUES (9)");
    let emptying = pair.job().writer(json!({"preSql": ["delete from t"]}));
    emptying
        .command(&["--dirty-file", "no/such/directory"])
        .fails()
        .says("--dirty-file: cannot write");
    assert_eq!(pair.at_target("SELECT id FROM t"), "9");
    #[cfg(target_os = "linux")]
    pair.job().tolerant().command(&["--dirty-file", "/dev/full"]).fails().says("No space left");
}

#[test]
fn a_job_that_fails_its_check_leaves_the_file_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}\n").unwrap();
    let arguments = ["--dirty-file", file.path().to_str().unwrap()];
    DatabasePair::loading().job().command(&arguments).fails().says("doesn't exist");
    assert_eq!(lines(file.path()), [json!({})]);
}
