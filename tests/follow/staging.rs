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
    let pair = DatabasePair::to_follow(&SOURCE, "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(50) CHARSET latin1, pay DECIMAL(6,2), note TEXT); CREATE TABLE log (phone VARCHAR(20));
        INSERT INTO t VALUES (1, 'secret@a', 1.5, 'secret'), (2, NULL, NULL, NULL); INSERT INTO log VALUES ('555-1234');
        CREATE TRIGGER idle BEFORE INSERT ON t FOR EACH ROW SET @a = 1");
    pair.with_key("k", "copy", &[RULES, CATCH_UP]).succeeds();
    pair.at_source("INSERT INTO t VALUES (-30, 'Secret.é\\'@b', -0.25, 'secret'); UPDATE t SET email = 'secret@c', id = 77 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE log SET phone = '555-9999'");
    pair.with_key("k", "copy", &[RULES, CATCH_UP, &["--verify"]]).succeeds().never_says("repaired");
    assert_eq!(pair.at_target("SELECT COUNT(*), SUM(email LIKE '%@example.com'), SUM(id IN (77, -30)), MAX(note) FROM u"), "2|2|0|x");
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
