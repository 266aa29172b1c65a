//! Following under renames and masks.

use super::SOURCE;
use crate::support::DatabasePair;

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
