//! Huge rows take turns, so that memory stays bounded.

use std::process::Child;
use std::time::Duration;

use serde_json::json;

use crate::support::DatabasePair;

#[test]
fn forty_rows_of_20_mb_copy_in_under_256_mb() {
    let pairs = DatabasePair::both();
    let unlogged = json!({"session": ["set sql_log_bin = 0"]});
    for (pair, reader) in pairs.iter().zip([json!({"splitPk": "id"}), json!({})]) {
        // The source makes the values as it reads, which spares the disk.
        pair.create_unlike("id INT PRIMARY KEY", "id INT PRIMARY KEY, v LONGBLOB");
        pair.fill(40, "n");
        let job = pair.job().channels(8).reader(reader).writer(unlogged.clone());
        let job =
            job.reader(json!({"column": ["id", "repeat(unhex(sha2(id, 256)), 655360 + 0 * id)"]}));
        let megabytes = peak_megabytes(job.start());
        assert!((20..256).contains(&megabytes), "{}: {megabytes} MB", pair.path);
        let intact = "SELECT COUNT(*) FROM t WHERE v = REPEAT(UNHEX(SHA2(id, 256)), 655360)";
        assert_eq!(pair.at_target(intact), "40");
    }
}

/// Not from `wait4`, whose figure starts at the size of the process that forked.
fn peak_megabytes(mut child: Child) -> u64 {
    let (status_file, mut kilobytes) = (format!("/proc/{}/status", child.id()), 0);
    loop {
        let status = std::fs::read_to_string(&status_file).unwrap();
        if let Some((_, rest)) = status.split_once("VmHWM:") {
            kilobytes = rest.split_whitespace().next().unwrap().parse().unwrap();
        }
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success());
            return kilobytes >> 10;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
