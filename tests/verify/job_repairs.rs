//! `verify JOB --repair` minds what other jobs and the target's own columns hold.

use serde_json::json;

use crate::support::{DatabasePair, Job};

#[test]
fn a_job_deletes_only_when_told_to_and_keeps_the_targets_own_columns() {
    let pair = DatabasePair::inserting();
    pair.create_unlike(
        "id INT PRIMARY KEY, v VARCHAR(9)",
        "id INT PRIMARY KEY, v VARCHAR(9) UNIQUE, own INT",
    );
    pair.fill(100, "n, n");
    let columns = json!({"column": ["id", "v"]});
    let job = pair
        .job()
        .reader(columns.clone())
        .writer(columns)
        .writer(json!({"preSql": ["truncate t"]}));
    job.run().counts(100, 0);
    pair.at_target("UPDATE t SET v = 'x', own = 7 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (-1, 'other', 0)");
    let outcome =
        job.command(&["verify", "--repair"]).fails().says("1 rows inserted, 1 updated, 0 deleted");
    outcome.says("0 rows missing, 1 extra, 0 changed").says("--delete-extra");
    assert_eq!(
        pair.at_target("SELECT * FROM t WHERE own IS NOT NULL ORDER BY id"),
        "-1|other|0\n1|1|7"
    );
    job.command(&["verify", "--repair", "--allow-extra"])
        .succeeds()
        .says("nothing is copied to: own");
    job.command(&["verify", "--repair", "--delete-extra"]).succeeds().says("1 deleted");
    pair.assert_same("id, v");
}

#[test]
fn a_job_that_does_more_than_copy_is_not_repaired() {
    let pair = DatabasePair::inserting();
    pair.create("id INT PRIMARY KEY, v VARCHAR(40)");
    pair.fill(3, "n, 'abc'");
    let cut = json!({"transformer": [{"name": "dx_substr", "parameter": {"columnIndex": 1, "paras": ["0", "1"]}}]});
    for (job, cause) in [
        (pair.job().writer(json!({"postSql": ["update t set v = upper(v)"]})), "postSql"),
        (pair.job().with("/job/content/0", cut), "transformers"),
        (pair.job().queries(&["select id, uuid() from t"]), "UUID()"),
        (
            Job::between(&pair.source, &pair.source).reader(json!({"where": "id > 0"})),
            "Nothing was repaired",
        ),
    ] {
        job.command(&["verify", "--repair", "--delete-extra"]).fails().says(cause);
    }
    assert_eq!(
        [pair.at_source("SELECT COUNT(*) FROM t"), pair.at_target("SELECT COUNT(*) FROM t")],
        ["3", "0"]
    );
}

#[test]
fn a_row_that_the_target_would_alter_is_not_added_again_and_again() {
    let pair = DatabasePair::inserting();
    pair.create_unlike("v VARCHAR(9)", "v CHAR(9)");
    pair.fill(1, "'a '");
    pair.job().command(&["verify", "--repair"]).fails().says("stores other values");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn the_verdict_names_the_entries_that_were_not_compared() {
    let pair = DatabasePair::inserting();
    pair.create("id INT PRIMARY KEY");
    pair.fill(4, "n");
    let mut job = pair.job().reader(json!({"where": "id < 2"}));
    let second = pair.job().reader(json!({"where": "id >= 2"})).0["job"]["content"][0].clone();
    job.run().counts(2, 0);
    job.0["job"]["content"].as_array_mut().unwrap().push(second);
    job.command(&["verify"]).fails().says("--all-content").never_says("Verified");
    job.command(&["verify", "--all-content"]).fails().says("2 rows missing");
    job.command(&["verify", "--all-content", "--repair", "--delete-extra"])
        .fails()
        .says("another entry");
    job.command(&["verify", "--all-content", "--repair"]).succeeds();
    pair.assert_same("id");
}

#[test]
fn a_row_is_not_replaced_if_that_would_lose_the_targets_own_values() {
    let pair = DatabasePair::inserting();
    pair.create_unlike(
        "id INT PRIMARY KEY, a INT",
        "own INT AUTO_INCREMENT PRIMARY KEY, id INT UNIQUE, a INT",
    );
    pair.fill(1, "1, 2");
    pair.at_target("INSERT INTO t VALUES (10, 1, 1)");
    let job = pair.job().writer(json!({"column": ["id", "a"], "writeMode": "update"}));
    job.command(&["verify", "--repair", "--delete-extra"])
        .fails()
        .says("lose the columns that only the target has");
    assert_eq!(pair.at_target("SELECT * FROM t"), "10|1|1");
}

#[test]
fn a_value_that_is_too_long_or_null_is_refused_before_any_row_is_deleted() {
    for value in ["'toolong'", "NULL"] {
        let pair = DatabasePair::inserting();
        pair.create_unlike(
            "id INT PRIMARY KEY, u INT, s VARCHAR(9)",
            "id INT PRIMARY KEY, u INT UNIQUE, s VARCHAR(3) NOT NULL",
        );
        pair.fill(1, &format!("1, 2, {value}"));
        pair.at_target("ALTER TABLE t ENGINE = MyISAM; INSERT INTO t VALUES (1, 1, 'a')");
        pair.job()
            .command(&["verify", "--repair"])
            .fails()
            .says("Nothing was repaired")
            .says("s (varchar(3))");
        assert_eq!(pair.at_target("SELECT * FROM t"), "1|1|a");
    }
}

#[test]
fn a_table_counts_as_often_as_the_job_lists_it_however_skewed_its_split_key() {
    let pair = DatabasePair::inserting();
    pair.create("id INT, total DECIMAL(10,2)");
    pair.fill(3000, "n, IF(n > 1000, 5, n)");
    for tables in [&["t"][..], &["t", "t"]] {
        let rows = 3000 * tables.len();
        let job = pair.job().reading(json!({"table": tables})).channels(12);
        let job = job.reader(json!({"splitPk": "total"})).writer(json!({"preSql": ["TRUNCATE t"]}));
        job.command(&["--verify"]).counts(rows, 0).says(&format!("holds all {rows} rows"));
        job.command(&["verify", "--repair"]).succeeds();
        assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), rows.to_string());
    }
}
