//! A job whose ranges or order rest on a column outside the primary key loses and doubles no row.

use std::time::Duration;

use datax_testdb::{Application, Fault};
use serde_json::json;

use crate::support::{DatabasePair, Job, ProxiedJob, ROWS};

const INDEXED: &str = "id INT PRIMARY KEY, n INT, v VARCHAR(200), KEY (n)";
const KEYLESS: &str = "id INT, n INT, v VARCHAR(200)";

fn filled(source_columns: &str) -> ProxiedJob {
    let pair = DatabasePair::loading();
    pair.create_unlike(source_columns, KEYLESS);
    pair.fill(ROWS, "n, n, RPAD(n, 190, '.')");
    pair.at_source("ANALYZE TABLE t");
    ProxiedJob::over(pair)
}

#[test]
fn a_job_split_on_a_changing_column_reads_one_instant() {
    for (columns, channels) in [(INDEXED, 2), (KEYLESS, 3)] {
        let ProxiedJob { pair, .. } = filled(columns);
        let application = Application::start(
            &pair.source,
            Duration::from_millis(2),
            |session, turn| {
                let id = turn * 7919 % (ROWS / 2) * 2 + session;
                format!(
                    "DO GET_LOCK(DATABASE(), 9); UPDATE t SET n = {ROWS} - n WHERE id = {id}; COMMIT; DO RELEASE_LOCK(DATABASE())"
                )
            },
        );
        let job = pair.job().reader(json!({"splitPk": "n"})).channels(channels);
        job.with("/job/setting/speed", json!({"record": 5000})).run().counts(ROWS, 0);
        application.stop().unwrap();
        assert_eq!(pair.at_target("SELECT COUNT(DISTINCT id) FROM t"), ROWS.to_string());
    }
}

#[test]
fn a_run_of_two_instants_passes_only_if_no_row_has_moved() {
    let split = json!({"splitPk": "n"});
    let ordered = json!({"column": ["id", "n", "v"], "where": "n between 0 and 4999"});
    let covering = "id INT PRIMARY KEY, n INT, v VARCHAR(200), KEY (n, v)";
    for (columns, reader, channels) in [(INDEXED, split, 2), (covering, ordered, 1)] {
        let proxied = filled(columns).with(|job| job.reader(reader).channels(channels));
        proxied.fault_reader(Fault::Cut).run().counts(ROWS, 0);
        proxied.assert_exact();

        proxied.pair.at_target("DELETE FROM t");
        proxied.kill_midway(&[]);
        // One row would be doubled and one missed, so the counts agree.
        let swap = "UPDATE t SET n = 4999 - n WHERE id IN (0, 4999)";
        proxied.pair.at_source(swap);
        for _ in 0..2 {
            proxied.job.command(&["--resume"]).fails().says("may be missing or doubled");
        }
        proxied.job.command(&["--resume", "--no-snapshot"]).counts(ROWS, 0);
    }
}

#[test]
fn a_job_that_adds_to_the_myisam_table_that_it_reads_does_not_read_its_own_rows() {
    let pair = DatabasePair::loading();
    pair.at_source(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(9)) ENGINE=MyISAM",
    );
    pair.fill(1500, "n + 1, 'a'");
    let column = json!({"column": ["v"]});
    let job = Job::between(&pair.source, &pair.source).reader(column.clone()).writer(column);
    job.writer(json!({"batchSize": 100})).run().counts(1500, 0);
    assert_eq!(pair.at_source("SELECT COUNT(*) FROM t"), "3000");
}
