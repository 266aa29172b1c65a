//! Output appears only when its job has succeeded.

use std::process::Command;

use datax_testdb::{Direction, Fault, Proxy};
use serde_json::json;

use super::{Files, names_in};
use crate::support::{Outcome, eventually, signal};

fn with_old_export() -> Files {
    let files = Files::with_table("id INT PRIMARY KEY");
    files.pair.fill(3000, "n");
    files.put("t__old", "old\n");
    files
}

#[track_caller]
fn assert_untouched(files: &Files) {
    assert_eq!(
        (files.text().as_str(), names_in(files.root.path())),
        ("old\n", vec!["data".to_owned()])
    );
}

#[test]
fn write_modes_touch_only_the_jobs_own_files() {
    let files = with_old_export();
    files.put("t___old", "");
    files
        .export(json!({"writeMode": "nonConflict"}))
        .run()
        .fails()
        .says("t__old exists, and writeMode is nonConflict");
    files.export(json!({"writeMode": "append"})).run().succeeds();
    assert_eq!(files.names().len(), 3);
    files.export(json!({})).run().succeeds().says("truncate spares");
    let names = files.names();
    let shape = regex::Regex::new("^t__[0-9a-f]{8}(_[0-9a-f]{4}){3}_[0-9a-f]{12}$").unwrap();
    assert!(
        names.len() == 2
            && names.iter().any(|name| shape.is_match(name))
            && names.contains(&"t___old".to_owned()),
        "{names:?}"
    );
    assert_eq!(files.text().lines().count(), 3000);
}

#[test]
fn a_failed_job_leaves_the_old_files() {
    let files = with_old_export();
    files
        .export(json!({}))
        .queries(&["select id from t", "select (select id from t)"])
        .run()
        .fails();
    assert_untouched(&files);
}

#[test]
fn a_full_disk_fails_the_job() {
    let files = with_old_export();
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"trap "" XFSZ; ulimit -f 1; exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_datax-rs"),
    ]);
    // The compressor holds every byte until the file is closed.
    Outcome::from(files.export(json!({"compress": "bzip2"})).start_with(&mut limited))
        .fails()
        .says("cannot write");
    assert_untouched(&files);
}

#[test]
fn a_stopped_or_killed_job_leaves_nothing_to_read() {
    let files = with_old_export();
    let slow = files.export(json!({})).with("/job/setting/speed", json!({"record": 100}));
    let has_written = || {
        names_in(files.root.path())
            .iter()
            .any(|name| name != "data" && !names_in(&files.root.path().join(name)).is_empty())
    };
    let child = slow.start();
    eventually("it writes", has_written);
    signal(&child, "TERM");
    Outcome::from(child).exits(143);
    assert_untouched(&files);

    let mut child = slow.start();
    eventually("it writes", has_written);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(files.names(), ["t__old"]);
    files.export(json!({})).run().succeeds().says("holds the files of a run that was killed");
}

#[test]
fn a_task_that_starts_again_doubles_no_row() {
    let files = Files::with_table("id INT, v TEXT");
    files.pair.fill(30_000, "n, REPEAT('x', 200)");
    let proxy = Proxy::start(&files.pair.source.address, std::time::Duration::ZERO).unwrap();
    proxy.inject(Fault::Cut, Direction::ToClient, 4 << 20);
    files
        .export(json!({}))
        .reading(json!({"jdbcUrl": files.pair.source.jdbc_url_at(&proxy.address)}))
        .run()
        .counts(30_000, 0)
        .says("was cut short");
    assert_eq!((files.names().len(), files.text().lines().count()), (1, 30_000));
}
