//! splitPk puts each row in exactly one task, whatever the key's type.

use serde_json::json;

use crate::support::DatabasePair;

/// The number of source rows in each task, by task id.
fn task_sizes(pair: &DatabasePair, job: &crate::support::Job) -> Vec<usize> {
    let plan = job.plan();
    let mut tasks: Vec<_> = plan["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["tasks"].as_array().unwrap())
        .collect();
    tasks.sort_by_key(|task| task["id"].as_u64());
    let size =
        |sql: &str| pair.at_source(&format!("SELECT COUNT(*) FROM ({sql}) task")).parse().unwrap();
    tasks.iter().map(|task| size(task["read"].as_str().unwrap())).collect()
}

#[test]
fn keys_of_all_ordered_types_split_exactly_and_evenly() {
    let pair = DatabasePair::loading();
    for (kind, value) in [
        ("BIGINT", "(n - 500) * 18000000000000000"),
        ("BIGINT UNSIGNED", "18446744073709551615 - n * n * n * n * n"),
        ("DECIMAL(40,20)", "10000000000000000 + (n - 500) * 0.00000000000000000001"),
        ("FLOAT", "16777000 + n / 3"),
        ("DOUBLE", "POW(-1.5, n)"),
        (
            "VARCHAR(20) COLLATE utf8mb4_unicode_ci",
            "CONCAT(ELT(1 + n % 7, 'ß', 'SS', 'é', 'E', '😀', '''', '\\\\'), n DIV 7, ELT(1 + n % 3, '', ' ', '\t'))",
        ),
        ("VARCHAR(20) CHARACTER SET gbk", "CONCAT(ELT(1 + n % 3, '北', '上', '昞'), n)"),
        (
            "CHAR(8) CHARACTER SET latin1 COLLATE latin1_german2_ci",
            "CONCAT(ELT(1 + n % 4, 'ä', 'ae', 'Z', 'ö'), n)",
        ),
        ("VARCHAR(20) CHARACTER SET utf16", "LEFT(SHA2(n, 256), 20)"),
        ("VARBINARY(16)", "UNHEX(LEFT(SHA2(n, 256), 32))"),
        ("DATE", "IF(n % 50 = 1, '0000-00-00', '2024-01-01' + INTERVAL n DAY)"),
        ("DATETIME(6)", "'2024-01-01' + INTERVAL n MICROSECOND"),
        ("TIMESTAMP(3) NULL", "'2024-01-01' + INTERVAL n * 100001000 MICROSECOND"),
        ("TIME(6)", "SEC_TO_TIME((n - 500) * 3000.5)"),
        ("YEAR", "IF(n % 50 = 1, 0, 1901 + n % 250)"),
    ] {
        for index in ["", ", KEY (k)"] {
            println!("{kind}{index}");
            pair.create(&format!("id INT, k {kind}{index}"));
            pair.fill(1000, &format!("n, IF(n % 100 = 0, NULL, {value})"));
            let job = pair
                .job()
                .channels(2)
                .reader(json!({"splitPk": "k", "where": "id < 900 or id >= 900 -- all"}));
            let job = job.writer(json!({"session": ["set sql_mode = ''"]}));
            let sizes = task_sizes(&pair, &job);
            assert!(
                sizes.len() == 11 && sizes[10] == 10 && sizes.iter().all(|&size| size < 200),
                "{sizes:?}"
            );
            job.run().counts(1000, 0);
            pair.assert_same("*");
            pair.at_source("DROP TABLE t");
            pair.at_target("DROP TABLE t");
        }
    }
}

#[test]
fn a_zero_date_in_a_not_null_key_is_copied_once() {
    let pair = DatabasePair::loading();
    pair.create("id INT, k DATE NOT NULL, KEY (k)");
    pair.fill(100, "n, IF(n < 60, '0000-00-00', '2024-01-01' + INTERVAL n DAY)");
    pair.job()
        .channels(2)
        .reader(json!({"splitPk": "k"}))
        .writer(json!({"session": ["set sql_mode = ''"]}))
        .run()
        .counts(100, 0);
    pair.assert_same("*");
}

#[test]
fn long_text_keys_with_a_common_start_are_copied_once() {
    let pair = DatabasePair::loading();
    pair.create("id INT, k TEXT");
    pair.fill(300, "n, CONCAT(REPEAT('a', n % 3 * 1000), MD5(CONCAT(n)))");
    pair.job()
        .channels(3)
        .reader(json!({"splitPk": "k"}))
        .run()
        .counts(300, 0)
        .says("splits to [16] tasks");
    pair.assert_same("*");
}

#[test]
fn an_enum_or_expression_key_is_read_as_one_task() {
    let pair = DatabasePair::loading();
    pair.create("id INT, k ENUM('z', 'a', 'm')");
    pair.fill(30, "n, 1 + n % 3");
    pair.job()
        .channels(3)
        .reader(json!({"splitPk": "k"}))
        .run()
        .counts(30, 0)
        .says("no column that compares as it sorts");
    pair.job()
        .channels(3)
        .reader(json!({"splitPk": "rand()"}))
        .writer(json!({"preSql": "delete from t"}))
        .run()
        .counts(30, 0);
    pair.assert_same("*");
}

#[test]
fn task_counts_are_those_of_datax() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY");
    let job = pair.job().channels(2).reader(json!({"splitPk": "id"}));
    for (rows, tasks) in [(0, 1), (1, 2), (4, 4), (100, 11)] {
        pair.at_source("DELETE FROM t");
        pair.fill(rows, "n");
        let sizes = task_sizes(&pair, &job);
        assert_eq!((sizes.len(), sizes.iter().sum()), (tasks, rows));
    }
    assert_eq!(job.clone().channels(1).plan()["tasks"], 1);
    // The factor of a one-table connection carries into the next: 2 * 5 and 2 * 5 * 5 ranges.
    let connection = json!({"jdbcUrl": pair.source.jdbc_url(), "table": ["t"]});
    assert_eq!(
        job.channels(4).reader(json!({"connection": [connection, connection]})).plan()["tasks"],
        11 + 51
    );
}

#[test]
fn large_skewed_and_sparse_ids_split_evenly() {
    let pair = DatabasePair::loading();
    for id in
        ["n", "IF(n < 10, n, 9000000000000000000 + n)", "FLOOR(POW(1.03, n DIV 100)) * 1000000 + n"]
    {
        pair.create("id BIGINT UNSIGNED PRIMARY KEY, v CHAR(100)");
        pair.fill(60_000, &format!("{id}, ''"));
        let job = pair.job().channels(2).reader(json!({"splitPk": "id"}));
        let sizes = task_sizes(&pair, &job);
        assert!(sizes.len() == 11 && sizes.iter().all(|&size| size < 12_000), "{id}: {sizes:?}");
        job.run().counts(60_000, 0);
        pair.assert_same("*");
        pair.at_source("DROP TABLE t");
        pair.at_target("DROP TABLE t");
    }
}

#[test]
fn ranges_are_even_in_the_rows_that_where_selects() {
    let pair = DatabasePair::loading();
    pair.create("id INT PRIMARY KEY, day INT");
    pair.fill(60_000, "n, n = 0 OR n > 57000");
    for filter in ["id = 0 or id > 57000", "day = 1"] {
        let job = pair.job().channels(2).reader(json!({"splitPk": "id", "where": filter}));
        let sizes = task_sizes(&pair, &job);
        assert_eq!(sizes.iter().sum::<usize>(), 3000);
        assert!(sizes.iter().all(|&size| size < 600), "{filter}: {sizes:?}");
    }
}
