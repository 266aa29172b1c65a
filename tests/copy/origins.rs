//! The target knows where its rows came from, and no command writes against that.

use datax_testdb::{Database, Flavour, Server};
use serde_json::json;

use super::{copy, copy_between};
use crate::support::{DatabasePair, INSERT, INSERTING, Job, LOADING, User};
use crate::verify::verify;

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];
const UPSERT: &[&str] = &["--if-exists", "upsert"];
const MASK: &[&str] = &["--mask", "t.v=constant:x"];
const COLUMNS: &str = "id INT PRIMARY KEY, v VARCHAR(9), at DATE";
const IDS: &str = "SELECT GROUP_CONCAT(id ORDER BY id) FROM t";
const VALUES: &str = "SELECT GROUP_CONCAT(v ORDER BY id) FROM t";
const SWAPPED: &str = "check the order of the URLs";

fn production() -> DatabasePair {
    let pair = DatabasePair::loading();
    pair.at_source(&format!(
        "CREATE TABLE t ({COLUMNS}); INSERT INTO t VALUES (1, 'a', '2024-06-01'), (2, 'b', '2024-06-01')"
    ));
    pair
}

fn by_name(database: &Database) -> String {
    database.url().replace("127.0.0.1", "localhost")
}

#[test]
fn masked_rows_never_go_back() {
    let pair = production();
    let DatabasePair { source: real, target: staging, .. } = &pair;
    pair.copy(&[MASK, &["--where", "t: id = 1"]].concat()).succeeds();
    let script = tempfile::NamedTempFile::new().unwrap();
    for flags in [
        &["--repair"][..],
        &["--repair", "--delete-extra"],
        &["--sql", script.path().to_str().unwrap()],
    ] {
        verify(staging, real, flags).fails().says(SWAPPED);
    }
    for action in ["append", "upsert", "truncate", "recreate"] {
        copy_between(&staging.url(), &by_name(real), &["--if-exists", action])
            .fails()
            .says(SWAPPED);
    }
    let back = || Job::between(staging, real);
    back().tolerant().run().fails().says(SWAPPED);
    for writer in [json!({}), json!({"writeMode": "replace"}), json!({"preSql": ["TRUNCATE t"]})] {
        pair.job().writer(writer).run().fails().says("would get real values");
    }
    back().writer(json!({"writeMode": "replace"})).run().fails().says(SWAPPED);
    back().writer(json!({"preSql": ["TRUNCATE t"]})).run().fails().says(SWAPPED);
    back().command(&["verify", "--repair"]).fails().says(SWAPPED);
    pair.job().command(&["verify", "--repair"]).fails().says("which the repair would undo");

    // A copy of the staging copy is as masked, and can be refreshed from it alone.
    let laptop = INSERTING.database().unwrap();
    copy(staging, &laptop, &[]).succeeds();
    copy(staging, &laptop, TRUNCATE).succeeds();
    Job::between(staging, &laptop).writer(json!({"writeMode": "replace"})).run().succeeds();
    laptop.run("DELETE FROM t").unwrap();
    verify(staging, &laptop, &["--repair"]).succeeds();
    verify(&laptop, real, &["--repair"]).fails().says(SWAPPED);
    verify(&laptop, staging, &[MASK, &["--where", "t: id = 1", "--repair"]].concat())
        .fails()
        .says(SWAPPED);
    copy(real, &laptop, UPSERT).fails().says("would get real values");
    assert_eq!([real, staging, &laptop].map(|side| side.value(VALUES).unwrap()), ["a,b", "x", "x"]);

    // A release that recorded no origins has left just the rules.
    pair.at_target("DROP TABLE _datax_rs_origins");
    verify(staging, real, &["--repair"]).fails().says(SWAPPED);
    pair.at_target("DELETE FROM t");
    pair.copy(&[]).fails().says("would get real values");
}

#[test]
fn a_partial_or_older_copy_does_not_replace_its_origin_and_a_plain_one_may() {
    for (flags, may_replace, may_add) in [
        (&["--where", "t: id = 1"][..], false, true),
        (&["--incremental", "at"], false, false),
        (UPSERT, true, true),
        (&[], true, true),
    ] {
        let pair = production();
        let DatabasePair { source, target, .. } = &pair;
        pair.copy(flags).succeeds();
        pair.at_source("INSERT INTO t VALUES (3, 'c', NULL)");
        assert_eq!(verify(target, source, &["--repair"]).status == Some(0), may_replace);
        assert_eq!(copy(target, source, TRUNCATE).status == Some(0), may_replace);
        assert_eq!(copy(target, source, UPSERT).status == Some(0), may_add);
        assert_eq!(pair.at_source(IDS), if may_replace { "1,2" } else { "1,2,3" });
        pair.at_source("DROP TABLE t");
        copy(target, source, &[]).succeeds();
        pair.assert_same("*");
    }
}

#[test]
fn tables_that_are_renamed_into_one_have_a_watermark_each() {
    let pair = production();
    pair.at_source("CREATE TABLE u LIKE t; INSERT INTO u VALUES (3, 'c', '2024-01-01'), (4, 'd', '2024-02-01')");
    let merge = |from: &str, flags: &[&str]| {
        let flags = [flags, UPSERT, &["--incremental", "at", "--verify"]].concat();
        copy_between(from, &pair.target.url(), &flags).succeeds()
    };
    let (first, second) = (&["--tables", "t"], &["--tables", "u", "--rename", "u=t"]);
    merge(&pair.source.url(), first);
    merge(&pair.source.url(), second);
    assert_eq!(pair.at_target(IDS), "1,2,3,4");
    pair.at_source("INSERT INTO u VALUES (5, 'e', '2024-03-01')");
    merge(&pair.source.url(), first);
    merge(&by_name(&pair.source), second).says("Moved 2 rows");
    assert_eq!(pair.at_target(IDS), "1,2,3,4,5");
    pair.verify(&["--tables", "t", "--repair"]).fails().says("also has rows from");
}

#[test]
fn a_wider_where_reads_the_rows_before_the_watermark() {
    let pair = production();
    pair.at_source("INSERT INTO t VALUES (3, 'c', '2020-01-01')");
    for condition in ["t: id < 3", "t: id < 9"] {
        pair.copy(&["--incremental", "at", "--where", condition]).succeeds();
    }
    pair.assert_same("*");
}

#[test]
fn a_repair_from_one_shard_deletes_no_row_of_another() {
    for actions in [["fail", "append"], ["fail", "upsert"], ["upsert", "upsert"]] {
        let pair = production();
        let shard = LOADING.database().unwrap();
        shard
            .run(&format!("CREATE TABLE t ({COLUMNS}); INSERT INTO t (id) VALUES (3), (4)"))
            .unwrap();
        for (source, action) in [&pair.source, &shard].into_iter().zip(actions) {
            copy(source, &pair.target, &["--if-exists", action]).succeeds();
        }
        for source in [&pair.source, &shard] {
            verify(source, &pair.target, &["--repair"]).fails().says("also has rows from");
        }
        pair.at_target("DELETE FROM t WHERE id = 1");
        pair.verify(&["--repair", "--allow-extra"]).succeeds().says("not looked at");
        assert_eq!(pair.at_target(IDS), "1,2,3,4");
        pair.verify(&["--repair", "--delete-extra"]).succeeds();
        pair.at_source("DELETE FROM t WHERE id = 2");
        pair.verify(&["--repair"]).succeeds();
        assert_eq!(pair.at_target(IDS), "1");
    }
}

#[test]
fn an_upsert_over_a_plain_copy_of_the_same_source_is_no_merge() {
    let pair = production();
    pair.copy(&[]).succeeds();
    pair.at_source("DELETE FROM t WHERE id = 1");
    copy_between(&by_name(&pair.source), &pair.target.url(), UPSERT).succeeds();
    pair.verify(&["--repair"]).succeeds();
    assert_eq!(pair.at_target(IDS), "2");
    pair.copy(TRUNCATE).succeeds();
    assert_eq!(pair.copied_names(), "t");
}

#[test]
fn a_login_that_cannot_record_still_appends() {
    let pair = production();
    pair.at_target(&format!("CREATE TABLE t ({COLUMNS}); INSERT INTO t (id) VALUES (9)"));
    let user = User::create(&pair.target, "SELECT, INSERT");
    copy_between(&pair.source.url(), &user.url(&pair.target), &["--if-exists", "append"])
        .succeeds()
        .says("is not recorded");
    assert_eq!(pair.at_target(IDS), "1,2,9");
}

#[test]
fn a_repair_deletes_most_of_a_table_only_if_told_to() {
    for (rows, kept, is_refused) in [(201, 100, true), (202, 101, false), (100, 0, false)] {
        let pair = DatabasePair::loading();
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY)");
        pair.fill(rows, "n");
        pair.copy(&[]).succeeds();
        pair.at_source(&format!("DELETE FROM t WHERE id >= {kept}"));
        let count = || pair.at_target("SELECT COUNT(*) FROM t");
        if is_refused {
            let script = tempfile::NamedTempFile::new().unwrap();
            pair.verify(&["--sql", script.path().to_str().unwrap()]).fails().says("--delete-extra");
            pair.verify(&["--repair"]).fails().says("would delete 101 of its 201 rows");
            assert_eq!(count(), "201");
        }
        pair.verify(&["--repair", "--delete-extra"][..1 + usize::from(is_refused)]).succeeds();
        assert_eq!(count(), kept.to_string());
    }
}

#[test]
fn recreate_brings_no_real_value_in_a_column_that_was_generated() {
    let pair = production();
    pair.at_source("ALTER TABLE t ADD loud TEXT AS (UPPER(v)) STORED");
    pair.copy(MASK).succeeds();
    pair.at_source("ALTER TABLE t MODIFY loud TEXT");
    pair.copy(&[MASK, &["--if-exists", "recreate"]].concat()).fails().says("real values in loud");
    assert_eq!(pair.at_target("SELECT DISTINCT loud FROM t"), "X");
}

#[test]
fn recreate_takes_a_new_column_of_a_masked_table_only_if_it_is_masked_or_vouched_for() {
    let pair = production();
    pair.at_source("ALTER TABLE t ADD loud TEXT AS (UPPER(v)) STORED");
    let recreate = |flags: &[&str]| {
        pair.copy(&[&["--mask", "*.v=constant:x", "--if-exists", "recreate"], flags].concat())
    };
    recreate(&[]).succeeds();
    pair.at_source("ALTER TABLE t CHANGE loud plain TEXT, ADD size INT DEFAULT 7");
    recreate(&[]).fails().says("its new column plain");
    let more = &["--mask", "*.plain=null"];
    recreate(more).fails().says("its new column size");
    pair.at_target("ALTER TABLE t ADD size INT");
    recreate(more).succeeds();
    assert_eq!(pair.at_target("SELECT DISTINCT v, plain, size FROM t"), "x|NULL|7");
    pair.at_source("RENAME TABLE t TO u");
    recreate(&[]).fails().says("may be the masked table t renamed");
    recreate(more).succeeds();
}

#[test]
fn a_default_that_is_made_of_a_masked_column_needs_a_mask() {
    let pair = production();
    pair.at_source(
        "ALTER TABLE t ADD again VARCHAR(9) DEFAULT (UPPER(v)), ADD word CHAR(1) DEFAULT 'v'",
    );
    pair.copy(MASK).fails().says("t.again: could bring unmasked values");
    pair.copy(&[MASK, &["--mask", "t.again=null"]].concat()).succeeds();
    assert_eq!(pair.at_target("SELECT DISTINCT again, word FROM t"), "NULL|v");
}

#[test]
fn a_job_restores_only_an_empty_table_from_its_incremental_copy() {
    let pair = production();
    pair.copy(&["--incremental", "at"]).succeeds();
    pair.at_source("DELETE FROM t WHERE id = 1");
    let from_afar = format!("SELECT * FROM {}.t", pair.target.name);
    let elsewhere = LOADING.database().unwrap();
    let back = Job::between(&elsewhere, &pair.source).queries(&[from_afar]);
    back.run().fails().says(SWAPPED);
    assert_eq!(pair.at_source(IDS), "2");
    pair.at_source("DELETE FROM t");
    back.run().succeeds();
    pair.assert_same("*");
}

#[test]
fn origins_of_format_1_still_guard_their_table() {
    let pair = production();
    pair.copy(&[]).succeeds();
    pair.at_target(include_str!("../fixtures/origins-format-1.sql").trim_end());
    pair.at_target("INSERT INTO t (id) VALUES (9)");
    pair.verify(&["--repair"]).fails().says("also has rows from elsewhere, db1:3306/shop.t_0");
    pair.at_target("UPDATE _datax_rs_origins SET format = 2");
    pair.copy(TRUNCATE).fails().says("is in format 2");
    assert_eq!(pair.at_target(IDS), "1,2,9");
}

#[test]
fn a_staging_server_that_ignores_case_still_knows_its_masks() {
    let ignoring = Server::local(Flavour::Mysql84, &["--lower-case-table-names=1"]).unwrap();
    let pair = DatabasePair::new(&INSERTING, &ignoring, INSERT);
    pair.at_source("CREATE TABLE People (v TEXT); INSERT INTO People VALUES ('a')");
    pair.copy(&["--mask", "People.v=null"]).succeeds();
    let back = ["--rename", "people=People", "--if-exists", "truncate"];
    copy(&pair.target, &pair.source, &back).fails().says(SWAPPED);
    assert_eq!(pair.at_source("SELECT * FROM People"), "a");
}

#[test]
fn an_incremental_run_merges_no_new_key_with_an_old_one() {
    let pair = DatabasePair::loading();
    let columns = |collation| format!("v VARCHAR(9) COLLATE {collation} PRIMARY KEY, at DATE");
    pair.create_unlike(&columns("utf8mb4_bin"), &columns("utf8mb4_general_ci"));
    pair.at_source("INSERT INTO t VALUES ('a', '2020-01-01'), ('b', '2024-01-01')");
    pair.copy(&["--incremental", "at"]).succeeds();
    pair.at_source("INSERT INTO t VALUES ('A', '2024-02-01')");
    pair.copy(&["--incremental", "at"]).fails().says("two rows of the source are duplicates");
    assert_eq!(pair.at_target("SELECT * FROM t WHERE v = 'a'"), "a|2020-01-01");
}

#[test]
fn no_table_of_a_masked_copy_is_repaired_back_into_its_origin() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE u (email VARCHAR(99)); CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    pair.copy(&["--mask", "u.email=null"]).succeeds();
    pair.at_target("DELETE FROM t WHERE id = 2");
    let swapped = crate::verify::verify(&pair.target, &pair.source, &["--repair", "--tables", "t"]);
    swapped.fails().says("t: is part of a masked copy of the target");
    assert_eq!(pair.at_source("SELECT * FROM t"), "1\n2");
}
