//! Following under renames and masks, and what a follower's record guards.

use super::{SOURCE, TABLE};
use crate::copy::{copy, copy_between};
use crate::support::{DatabasePair, INSERT, INSERTING, User, numbers};

const RULES: &[&str] = &[
    "--rename",
    "t=u",
    "--mask",
    "t.email=email",
    "--mask",
    "t.id=digits",
    "--mask",
    "t.pay=digits",
    "--mask",
    "log.phone=digits",
    "--mask",
    "t.note=constant:x",
];
const CATCH_UP: &[&str] = &["--follow", "--until-caught-up"];

#[test]
fn changes_arrive_masked_and_ddl_cannot_unmask_them() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(50) CHARSET latin1, pay DECIMAL(6,2), note TEXT); CREATE TABLE log (phone VARCHAR(20));
        INSERT INTO t VALUES (1, 'secret@a', 1.5, 'secret'), (2, NULL, NULL, NULL); INSERT INTO log VALUES ('555-1234');
        CREATE TRIGGER idle BEFORE INSERT ON t FOR EACH ROW SET @a = 1",
    );
    pair.with_key("k", "copy", &[RULES, CATCH_UP]).succeeds();
    pair.at_source("INSERT INTO t VALUES (-30, 'Secret.é\\'@b', -0.25, 'secret'); UPDATE t SET email = 'secret@c', id = 77 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE log SET phone = '555-9999'");
    pair.with_key("k", "copy", &[RULES, CATCH_UP, &["--verify"]]).succeeds().never_says("repaired");
    assert_eq!(
        pair.at_target("SELECT COUNT(*), SUM(email LIKE '%@example.com'), SUM(id IN (77, -30)), MAX(note) FROM u"),
        "2|2|0|x"
    );
    pair.with_key("k", "copy", &[CATCH_UP]).fails().says("is followed with --rename t=u");
    pair.with_key("k", "verify", &[&["--repair"]]).fails().says("is followed with");

    pair.at_source("CREATE TABLE ghost LIKE log; INSERT INTO ghost SELECT * FROM log");
    pair.with_key("k", "copy", &[RULES, CATCH_UP])
        .fails()
        .says("ghost could bring unmasked values");
    let more = &["--mask", "ghost.phone=digits"][..];
    pair.with_key("k", "copy", &[RULES, more, CATCH_UP, &["--restart"]]).succeeds();
    assert_eq!(
        pair.at_target(
            "SELECT COUNT(*) FROM ghost JOIN log USING (phone) WHERE phone <> '555-9999'"
        ),
        "1"
    );
    pair.at_source("ALTER TABLE t RENAME COLUMN email TO mail");
    pair.with_key("k", "copy", &[RULES, more, CATCH_UP]).fails().says("may have been renamed");
    pair.at_source("ALTER TABLE t RENAME COLUMN mail TO email");
    pair.with_key("k", "copy", &[RULES, more, CATCH_UP, &["--verify"]]).succeeds();

    pair.at_source("UPDATE t SET pay = 3");
    pair.with_key("other", "cutover", &[]).fails().says("another key");
    pair.with_key("k", "cutover", &[]).succeeds().says("Triggers created: idle");
    pair.with_key("k", "verify", &[RULES, more]).succeeds();
}

#[test]
fn masked_values_cannot_move_under_a_known_name() {
    for ddl in [
        "ALTER TABLE t CHANGE email email_old TEXT, ADD email TEXT",
        "ALTER TABLE t DROP contact, RENAME COLUMN email TO contact",
        "RENAME TABLE t TO spare; ALTER TABLE old RENAME t; RENAME TABLE spare TO old",
    ] {
        let pair = DatabasePair::to_follow(
            &SOURCE,
            "CREATE TABLE t (id INT PRIMARY KEY, email TEXT, contact TEXT); CREATE TABLE old LIKE t; INSERT INTO t VALUES (1, 'secret@a', '')",
        );
        let follow = || pair.with_key("k", "copy", &[&["--mask", "t.email=email"], CATCH_UP]);
        follow().succeeds();
        pair.at_source("ALTER TABLE old ADD KEY (email(5)), COMMENT 'harmless'");
        follow().succeeds();
        pair.at_source(ddl);
        follow().fails().says("could bring unmasked values");
        assert_eq!(
            pair.at_target("SELECT COUNT(*) FROM (SELECT * FROM t UNION ALL SELECT * FROM old) b WHERE CONCAT(email, contact) LIKE '%secret%'"),
            "0"
        );
    }
}

#[test]
fn a_column_that_was_generated_from_a_masked_one_brings_no_real_value() {
    for ddl in [
        "ALTER TABLE t MODIFY folded TEXT",
        "ALTER TABLE t CHANGE folded plain TEXT",
        "ALTER TABLE t ADD COLUMN later TEXT AS (CONCAT(folded)) STORED; ALTER TABLE t MODIFY later TEXT",
        "ALTER TABLE t ADD later TEXT DEFAULT (email)",
        "ALTER TABLE t ADD later VARCHAR(50) DEFAULT (email); ALTER TABLE t ALTER later DROP DEFAULT",
    ] {
        let pair = DatabasePair::to_follow(
            &SOURCE,
            "CREATE TABLE t (id INT PRIMARY KEY, email TEXT, folded TEXT AS (LOWER(email)) STORED); INSERT INTO t (id, email) VALUES (1, 'secret@a')",
        );
        let follow =
            |flags| pair.with_key("k", "copy", &[&["--mask", "t.email=email"], CATCH_UP, flags]);
        follow(&[]).succeeds();
        pair.at_source("ALTER TABLE t ADD size INT AS (LENGTH(email)), ADD other INT");
        follow(&[]).succeeds();
        pair.at_source(ddl);
        for flags in [&[][..], &["--restart"]] {
            follow(flags).fails().says("could bring unmasked values");
        }
        assert!(!pair.at_target("SELECT * FROM t").contains("secret"));
    }
}

#[test]
fn neither_a_new_table_name_nor_a_restart_hides_where_a_column_came_from() {
    for ddl in [
        "ALTER TABLE t MODIFY folded TEXT; RENAME TABLE t TO u",
        "RENAME TABLE t TO u; ALTER TABLE u CHANGE folded plain TEXT",
        "ALTER TABLE t CHANGE folded plain TEXT",
    ] {
        let pair = DatabasePair::to_follow(
            &SOURCE,
            "CREATE TABLE t (id INT PRIMARY KEY, email TEXT, folded TEXT AS (LOWER(email)) STORED); CREATE TABLE kept (id INT PRIMARY KEY);
            INSERT INTO t (id, email) VALUES (1, 'secret@a')",
        );
        let follow =
            |flags| pair.with_key("k", "copy", &[&["--mask", "*.email=email"], CATCH_UP, flags]);
        follow(&[]).succeeds();
        pair.at_source(ddl);
        for flags in [&["--restart"][..], &[]] {
            follow(flags).fails().says("could bring unmasked values");
        }
        assert!(!format!("{:?}", super::contents(&pair.target, "")).contains("secret"));
        let mask = if ddl.contains("plain") { "*.plain=null" } else { "*.folded=null" };
        pair.with_key(
            "k",
            "copy",
            &[&["--mask", "*.email=email", "--mask", mask, "--restart"], CATCH_UP],
        )
        .succeeds();
        assert!(!format!("{:?}", super::contents(&pair.target, "")).contains("secret"));
    }
}

#[test]
fn a_mask_does_not_hide_a_day_that_the_target_computes_otherwise() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, email TEXT, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED, \
         tag TEXT AS (CONCAT(email, YEAR(at))) STORED)",
    );
    let mask = &["--mask", "t.email=email"][..];
    let follow = |flags| pair.with_key("k", "copy", &[mask, CATCH_UP, flags]);
    let insert = |row| {
        pair.at_source(&format!(
            "SET time_zone = '+08:00'; INSERT INTO t (id, email, at) VALUES {row}"
        ))
    };
    follow(&[]).succeeds();
    insert("(1, 'secret@a', '2024-03-01 12:00:00')");
    follow(&["--verify"]).succeeds();
    insert("(2, 'secret@b', '2024-03-01 02:00:00')");
    follow(&[]).fails().says("t.day depends on the session's time zone").says("in the source, or");
    pair.at_source("ALTER TABLE t MODIFY day DATE");
    follow(&["--restart"]).succeeds();
    pair.assert_same("id, day");
}

#[test]
fn verify_compares_a_generated_column_that_no_mask_reaches() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, email TEXT, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED, folded TEXT AS (LOWER(email)));
        SET time_zone = '+00:00'; INSERT INTO t (id, email, at) VALUES (1, 'secret@a', '2024-02-29 18:00:00')",
    );
    let mask = &["--mask", "t.email=email"][..];
    pair.with_key("k", "copy", &[mask, &["--verify"]]).succeeds();
    pair.with_key("k", "verify", &[mask]).succeeds();
    pair.at_source("DELETE FROM t; SET time_zone = '+08:00'; INSERT INTO t (id, email, at) VALUES (1, 'secret@a', '2024-03-01 02:00:00')");
    pair.with_key("k", "verify", &[mask]).fails().says("in day").never_says("secret");
}

#[test]
fn a_first_copy_names_a_remedy_for_a_local_day_that_a_follower_takes() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED); CREATE TABLE kept (id INT PRIMARY KEY);
        SET time_zone = '+08:00'; INSERT INTO t (id, at) VALUES (1, '2024-03-01 02:00:00')",
    );
    pair.catch_up(&[])
        .fails()
        .says("leave the table out with --exclude and copy it after the cutover");
    pair.catch_up(&["--exclude", "t"]).succeeds();
    pair.run("cutover", &[]).succeeds();
    pair.at_target("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE)");
    pair.copy(&["--tables", "t"]).succeeds();
    pair.assert_same("id, day");
}

#[test]
fn a_followers_target_is_copied_back_only_after_the_cutover() {
    let pair = DatabasePair::new(&SOURCE, &SOURCE, INSERT);
    let DatabasePair { source, target, .. } = &pair;
    pair.at_source(TABLE);
    pair.catch_up(&[]).succeeds();
    let third = INSERTING.database().unwrap();
    copy(target, &third, CATCH_UP).succeeds();
    let truncate = &["--if-exists", "truncate"][..];
    for from in [target, &third] {
        copy(from, source, truncate).fails().says("follows the target");
    }
    copy(target, source, &[CATCH_UP, truncate].concat()).fails().says("follows the target");
    crate::verify::verify(target, source, &["--repair"]).fails().says("follows the target");
    pair.run("cutover", &[]).succeeds();
    pair.at_target("INSERT INTO t VALUES (3, 3)");
    copy(target, source, &[CATCH_UP, truncate].concat()).succeeds();
    assert_eq!(pair.at_source("SELECT COUNT(*) FROM t"), "3");
}

#[test]
fn a_restart_with_more_tables_keeps_their_masks_and_their_own_rows() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        &format!(
            "{TABLE}; CREATE TABLE people (email TEXT); INSERT INTO people VALUES ('secret'); CREATE TABLE own (id INT)"
        ),
    );
    pair.copy(&["--tables", "people", "--mask", "people.email=null"]).succeeds();
    pair.at_target("CREATE TABLE own (id INT); INSERT INTO own VALUES (7)");
    pair.catch_up(&["--tables", "t"]).succeeds();
    for flags in [&["--restart"][..], &["--restart", "--if-exists", "truncate"]] {
        pair.catch_up(flags).fails().says("would get real values");
    }
    let more = ["--restart", "--exclude", "people", "--if-exists", "truncate"];
    pair.catch_up(&more[..3]).fails().says("own: is not followed yet");
    assert_eq!(pair.at_target("SELECT * FROM people, own"), "NULL|7");
    pair.catch_up(&more).succeeds();
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM own"), "0");
}

#[test]
fn a_restart_from_an_emptier_database_removes_nothing_and_a_real_truncate_is_followed() {
    let rows = format!(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM {}",
        numbers(300)
    );
    let pair = DatabasePair::to_follow(&SOURCE, &rows);
    pair.catch_up(&[]).succeeds();
    let other = SOURCE.database().unwrap();
    let restart = || {
        copy(&other, &pair.target, &[CATCH_UP, &["--restart", "--if-exists", "truncate"]].concat())
    };
    restart().fails().says("t: would be dropped");
    other.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)").unwrap();
    restart().fails().says("has 300 rows in the target, and only 1");
    pair.assert_same("*");
    pair.at_source("TRUNCATE t; INSERT INTO t VALUES (5)");
    pair.catch_up(&[]).succeeds();
    assert_eq!(pair.at_target("SELECT * FROM t"), "5");
}

#[test]
fn a_loss_fails_each_run_until_it_is_accepted() {
    let pair = DatabasePair::to_follow(&SOURCE, &format!("{TABLE}; CREATE VIEW v AS SELECT 1"));
    let user = User::create(
        &pair.target,
        "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, TRIGGER, LOCK TABLES",
    );
    let follow = |flags| {
        copy_between(&pair.source.url(), &user.url(&pair.target), &[CATCH_UP, flags].concat())
    };
    for _ in 0..2 {
        follow(&[])
            .fails()
            .says("view v: left out")
            .says("--no-strict")
            .never_says("--create-missing");
    }
    pair.at_target(&format!("GRANT ALL ON {}.* TO {}", pair.target.name, user.name));
    follow(&["--no-strict"]).succeeds();
    assert_eq!(pair.at_target("SELECT * FROM v"), "1");
    follow(&[]).succeeds();
    pair.assert_same("*");

    pair.at_target(&format!("REVOKE CREATE VIEW ON {}.* FROM {}", pair.target.name, user.name));
    pair.at_source("CREATE VIEW later AS SELECT 2");
    for _ in 0..2 {
        follow(&[]).fails().says("view later: left out").says("--no-strict");
    }
    pair.at_target(&format!("GRANT ALL ON {}.* TO {}", pair.target.name, user.name));
    follow(&["--no-strict"]).succeeds();
    assert_eq!(pair.at_target("SELECT * FROM later"), "2");
}

#[test]
fn a_follower_that_the_last_release_began_continues() {
    let pair = DatabasePair::to_follow(
        &SOURCE,
        "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(50));
        CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
        CREATE VIEW ids AS SELECT id FROM child;
        INSERT INTO t VALUES (1, 'a@b'), (2, 'c@d'); INSERT INTO child VALUES (1, 1), (2, 2)",
    );
    let rules = &["--rename", "t=u", "--mask", "t.email=email"][..];
    pair.with_key("k", "copy", &[rules, CATCH_UP]).succeeds();
    let mut fixture = include_str!("../fixtures/released-follower.sql")
        .replace("{{server}}", &pair.at_source("SELECT @@server_uuid"))
        .replace("{{database}}", &pair.at_source("SELECT DATABASE()"));
    for part in ["position.file", "position.offset", "file_time"] {
        let query = format!(
            "SELECT JSON_EXTRACT(CONVERT(checkpoint USING utf8mb4), '$.{part}') FROM _datax_rs_follow"
        );
        fixture = fixture.replace(&format!("{{{{{part}}}}}"), &pair.at_target(&query));
    }
    pair.at_target("DROP TABLE IF EXISTS _datax_rs_follow, _datax_rs_ledger, _datax_rs_rules, _datax_rs_origins");
    pair.at_target(fixture.trim_end());
    pair.at_source("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'a@b')");
    pair.with_key("k", "copy", &[rules, CATCH_UP]).succeeds().never_says("epaired");
    // The release gave the same masked values.
    let expected = "2|455f7f4fb817669a@example.com\n3|2a212ef595941069@example.com";
    assert_eq!(pair.at_target("SELECT * FROM u ORDER BY id"), expected);
    assert_eq!(pair.at_target("SELECT id FROM ids"), "2");
}
