//! `--create-table`.

use serde_json::json;

use crate::support::DatabasePair;

const FLAGS: [&str; 2] = ["--create-table", "--verify"];

fn pair() -> DatabasePair {
    let pair = DatabasePair::loading();
    pair.at_source(
        "CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20) CHARACTER SET gbk, price DECIMAL(20, 6), \
         at DATETIME(6), ratio FLOAT, KEY by_name (name), KEY by_price (price)) COMMENT 'kept'",
    );
    pair.fill(
        50,
        "n, CONCAT('名', n), n / 7, '2024-01-01 00:00:00.000001' + INTERVAL n DAY, n / 3",
    );
    pair
}

#[test]
fn a_missing_target_is_made_like_its_source() {
    let pair = pair();
    pair.job().run().fails().says("--create-table");
    let job = pair.job().writer(json!({"preSql": ["truncate table @table"]}));
    job.command(&FLAGS).counts(50, 0).says("Created t");
    assert_eq!(pair.at_target("SHOW CREATE TABLE t"), pair.at_source("SHOW CREATE TABLE t"));
    job.command(&FLAGS).counts(50, 0).never_says("Created t");
    pair.assert_same("*");
}

#[test]
fn chosen_columns_keep_the_keys_that_fit() {
    let pair = pair();
    let columns = json!({"column": ["id", "name"]});
    pair.job()
        .reader(columns.clone())
        .writer(columns)
        .command(&FLAGS)
        .counts(50, 0)
        .says("by_price: left out");
    let made = pair.at_target("SHOW CREATE TABLE t");
    assert!(
        made.contains("PRIMARY KEY") && made.contains("by_name") && !made.contains("price"),
        "{made}"
    );
}

#[test]
fn a_query_gives_its_result_columns() {
    let pair = pair();
    let columns = "id, CONCAT(name, '!') loud, price * 1000 more, at, ratio, NULL nothing";
    let job = pair.job().queries(&[format!("SELECT {columns} FROM t")]);
    job.command(&FLAGS).counts(50, 0).says("has no key or index");
    assert_eq!(
        pair.at_target("SELECT * FROM t ORDER BY id"),
        pair.at_source(&format!("SELECT {columns} FROM t ORDER BY id"))
    );
}
