//! `--where`, `--rename` and `--mask`.

use super::large_table;
use crate::support::DatabasePair;

const SHOP: &str = "CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(60) CHARSET latin1 NOT NULL UNIQUE, phone VARCHAR(20), born DATE, note TEXT,
        pay DECIMAL(8,2), shout VARCHAR(60) AS (UPPER(email)));
    CREATE TABLE orders (id INT PRIMARY KEY, person INT, email VARCHAR(40) CHARSET latin1, at DATETIME,
        FOREIGN KEY (person) REFERENCES people (id), FOREIGN KEY (email) REFERENCES people (email));
    CREATE TABLE items (id INT PRIMARY KEY, orders INT, FOREIGN KEY (orders) REFERENCES orders (id));
    INSERT INTO people (id, email, phone, born, note, pay) VALUES (1, 'secret.é@a.org', '+44 (0)20-7946', '1980-01-02', 'secret', 1234.50), (2, 'secret.b@b.org', NULL, NULL, NULL, NULL);
    INSERT INTO orders VALUES (1, 1, 'SECRET.É@a.org', NOW()), (2, 2, NULL, NOW() - INTERVAL 90 DAY);
    INSERT INTO items VALUES (1, 1), (2, 2);
    CREATE VIEW totals AS SELECT orders.id, items.orders FROM orders JOIN items ON items.orders = orders.id;
    CREATE TRIGGER counting AFTER INSERT ON orders FOR EACH ROW INSERT INTO items (id, orders) SELECT 100 + COUNT(*), MAX(orders.id) FROM orders";
const RULES: &[&str] = &[
    "--where",
    "orders: at > NOW() - INTERVAL 30 DAY",
    "--rename",
    "orders=recent",
    "--mask",
    "*.email=email",
    "--mask",
    "people.phone=digits",
    "--mask",
    "people.born=constant:2000-01-01",
    "--mask",
    "people.note=null",
    "--mask",
    "people.pay=digits",
    "--mask",
    "people.id=hash",
    "--mask",
    "orders.person=hash",
];

#[test]
fn a_staging_copy_keeps_its_joins_and_shows_no_real_value() {
    for pair in DatabasePair::both() {
        pair.at_source(SHOP);
        pair.with_key("k", "copy", &[RULES, &["--verify", "--loglevel", "debug"]])
            .fails()
            .says("Verified")
            .says(
                "1 orphan row has no parent in recent, of which --where leaves rows out; --subset",
            )
            .never_says("secret");
        // Stored targets rely on these very values.
        assert_eq!(
            pair.at_target("SELECT p.id, p.email, phone, born, note, pay FROM people p JOIN recent r ON r.person = p.id AND r.email = p.email"),
            "3|d6c6f878129fb687@example.com|+54 (5)17-8798|2000-01-01|NULL|7207.37"
        );
        assert_eq!(
            pair.at_target("SELECT phone, born, pay FROM people WHERE pay IS NULL"),
            "NULL|NULL|NULL"
        );
        assert_eq!(pair.at_target("SELECT * FROM totals"), "1|1");
        pair.with_key("k", "verify", &[RULES]).succeeds();
        pair.with_key("k", "verify", &[RULES, &["--use-checksums"]]).succeeds();

        pair.at_target("INSERT INTO recent (id) VALUES (5); UPDATE people SET phone = 'x'");
        assert_eq!(pair.at_target("SELECT orders FROM items WHERE id = 102"), "5");
        pair.with_key("k", "verify", &[RULES])
            .fails()
            .says("phone")
            .never_says("secret")
            .never_says("7946");
        for (key, flags) in [("k", &[][..]), ("other", RULES), ("k", &RULES[2..])] {
            pair.with_key(key, "verify", &[flags, &["--repair"]])
                .fails()
                .says("Nothing was repaired")
                .never_says("secret");
        }
        pair.with_key("k", "verify", &[])
            .fails()
            .says("--mask people.email=email")
            .never_says("secret");
        pair.with_key("k", "copy", &[&["--if-exists", "upsert", "--tables", "people"]])
            .fails()
            .says("give the same masks");
        pair.with_key("k", "verify", &[RULES, &["--repair"]]).succeeds();
        assert_eq!(
            pair.at_target("SELECT COUNT(*) FROM people WHERE phone = 'x' OR email LIKE 'secret%'"),
            "0"
        );
    }
}

#[test]
fn rules_that_do_not_fit_are_refused_before_any_write() {
    let pair = DatabasePair::inserting();
    pair.at_source(SHOP);
    for (flag, rule, cause) in [
        ("--where", "order: id = 1", "did you mean orders?"),
        ("--where", "orders: ids = 1", "Unknown column"),
        ("--where", "orders: 1) or (1", "one SQL condition"),
        ("--rename", "nothing=x", "matches no table"),
        ("--rename", "orders=items", "the same name in the target"),
        ("--mask", "*.mail=hash", "matches no column"),
        ("--mask", "people.email=email", "both need the same mask"),
        ("--mask", "*.email=null", "is NOT NULL"),
        ("--mask", "*.email=constant:a", "one constant cannot fill"),
        ("--mask", "people.born=hash", "does not fit"),
        ("--mask", "people.shout=hash", "is generated"),
        ("--mask", "people.note=blur", "the masks are"),
    ] {
        pair.with_key("k", "copy", &[&[flag, rule]]).fails().says(cause);
    }
    pair.with_key("", "copy", &[RULES]).fails().says("set DATAX_MASK_KEY");
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--rules", file.path().to_str().unwrap()];
    std::fs::write(&file, r#"{"masks": {"*.email": "hash"}}"#).unwrap();
    pair.with_key("k", "copy", &[&flags]).fails().says("is no kind of rule");
    std::fs::write(&file, r#"{"mask": {"people.note": null}, "mask": {"people.pay": null}}"#)
        .unwrap();
    pair.with_key("k", "copy", &[&flags]).fails().says("in its object twice");
    assert_eq!(pair.copied_names(), "");
    std::fs::write(&file, "\u{feff}{\"mask\": {\"people.note\": null},\r\n\"where\": [\"items: id = 2\"], \"rename\": {\"items\": \"parts\"}}").unwrap();
    pair.with_key("", "copy", &[&flags]).succeeds();
    assert_eq!(pair.at_target("SELECT id, (SELECT COUNT(note) FROM people) FROM parts"), "2|0");
}

#[test]
fn a_resume_and_a_verify_keep_the_clock_and_the_ledger_holds_no_masked_key() {
    let proxied = large_table(DatabasePair::inserting(), "id INT, v VARCHAR(200) PRIMARY KEY");
    let pair = &proxied.pair;
    pair.at_source("ALTER TABLE t ADD at BIGINT DEFAULT 0");
    let rules = ["--where", "t: id < 19000 AND at < UNIX_TIMESTAMP()", "--mask", "t.v=hash"];
    let urls = [pair.source.url(), pair.target.url_at(&proxied.target.address)];
    let copy = || {
        let mut command = crate::support::datax();
        command
            .env("DATAX_MASK_KEY", "k")
            .arg("copy")
            .args(&urls)
            .args(rules)
            .args(["--resume", "--verify"]);
        command.stdout(std::process::Stdio::piped()).spawn().unwrap()
    };
    proxied.target.inject(datax_testdb::Fault::Silence, datax_testdb::Direction::ToServer, 300_000);
    let child = copy();
    crate::support::eventually("the writer hangs", || proxied.target.has_injected());
    super::kill(child);
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM _datax_rs_ledger WHERE CONVERT(CONCAT(definition, standing, IFNULL(sample, '')) USING latin1) REGEXP '[.]{9}|(2E){9}'"), "0");
    // By a running clock, this row would be chosen from the next second on.
    pair.at_source("INSERT INTO t VALUES (-1, 'late', UNIX_TIMESTAMP()); DO SLEEP(1.1)");
    crate::support::Outcome::from(copy()).succeeds().says("all 19000 rows");
    pair.with_key("k", "verify", &[&rules]).succeeds();
    assert_eq!(
        pair.at_target("SELECT COUNT(DISTINCT v), MIN(id), MAX(LENGTH(v)) FROM t"),
        "19000|0|16"
    );
}

#[test]
fn a_record_of_format_1_still_guards_its_table() {
    let pair = DatabasePair::inserting();
    pair.create("id INT PRIMARY KEY, v VARCHAR(20)");
    pair.at_source("INSERT INTO t VALUES (1, 'secret')");
    pair.at_target(include_str!("../fixtures/rules-format-1.sql").trim_end());
    pair.with_key("k", "verify", &[&["--repair"]]).fails().says("--mask t.v=null");
    pair.with_key("k", "verify", &[&["--repair", "--mask", "t.v=null"]]).succeeds();
    assert_eq!(pair.at_target("SELECT * FROM t"), "1|NULL");
}

#[test]
fn a_plain_column_does_not_get_what_the_source_generates_from_a_masked_one() {
    let pair = DatabasePair::loading();
    pair.create_unlike("email TEXT, lowered TEXT AS (LOWER(email))", "email TEXT, lowered TEXT");
    pair.at_source("INSERT INTO t (email) VALUES ('secret')");
    pair.with_key("k", "copy", &[&["--mask", "t.email=hash"]]).fails().says("which no mask hides");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn routines_follow_a_rename_and_a_later_run_must_repeat_it() {
    let pair = DatabasePair::loading();
    pair.at_source("CREATE TABLE t (id INT); CREATE TABLE other (id INT);
        CREATE PROCEDURE p() BEGIN CREATE TEMPORARY TABLE spare LIKE t; DELETE other, t FROM other JOIN t USING (id); DESCRIBE t; END");
    pair.copy(&["--rename", "t=u", "--strict"]).succeeds();
    assert!(pair.at_target("CALL p()").starts_with("id|int"));
    pair.copy(&["--schema-only", "--create-missing"]).fails().says("add --rename t=u");
}

#[test]
fn only_the_orphans_that_a_condition_makes_are_lost() {
    let pair = DatabasePair::inserting();
    pair.at_source(&format!(
        "{SHOP}; SET foreign_key_checks = 0; INSERT INTO items VALUES (3, 99)"
    ));
    let cutting = ["--where", "orders: orders.id = 1"];
    pair.copy(&[&cutting[..], &["--dry-run"]].concat())
        .fails()
        .says("2 orphan rows have no parent in orders, of which");
    pair.copy(&["--where", "orders: id < 9"])
        .succeeds()
        .says("1 orphan row has no parent in orders");
    pair.copy(&[&cutting[..], &["--tables", "orders", "--if-exists", "truncate"]].concat())
        .fails()
        .says("2 orphan rows have no parent in orders, of which this copy");
    pair.copy(&[&cutting[..], &["--if-exists", "truncate", "--no-strict"]].concat())
        .succeeds()
        .says("--subset keeps every parent");
}

#[test]
fn names_are_readable_and_dates_stay_near_and_distinct() {
    for pair in DatabasePair::both() {
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, first VARCHAR(5) CHARSET latin1, whole TEXT, born DATE UNIQUE, seen TIMESTAMP(3) NULL)");
        pair.fill(300, "n, 'Zoé', CONCAT('Zoé Secret', n), '1980-01-01' + INTERVAL n DAY, '2024-02-29 10:11:12.345'");
        pair.at_source(
            "SET sql_mode = ''; INSERT INTO t VALUES (300, NULL, NULL, '0000-00-00', NULL)",
        );
        let masks = ["t.first=name", "t.whole=name", "t.born=date:30", "t.seen=date:7"]
            .map(|rule| ["--mask", rule])
            .concat();
        pair.with_key("k", "copy", &[&masks, &["--verify"]]).succeeds();
        let shift = "ABS(DATEDIFF(born, '1980-01-01') - id)";
        assert_eq!(
            pair.at_target(&format!("SELECT MIN({shift}) > 0, MAX({shift}) <= 30, COUNT(DISTINCT whole), COUNT(DISTINCT first) FROM t WHERE id < 300")),
            "1|1|300|1"
        );
        // Stored targets rely on these very values.
        assert_eq!(
            pair.at_target(
                "SELECT id, first, whole, born, seen + 0 FROM t WHERE id IN (0, 300) ORDER BY id"
            ),
            "0|Boger|Kegasas Babanit|1980-01-02|20240227101112.345\n300|NULL|NULL|0000-00-00|NULL"
        );
        pair.with_key("k", "verify", &[&masks]).succeeds();
        pair.with_key("k", "copy", &[&masks, &["--if-exists", "upsert"]])
            .fails()
            .says("could merge rows");
    }
}

#[test]
fn a_constant_that_its_column_refuses_is_found_before_any_write() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE t (n TINYINT, m DECIMAL(4,2), e ENUM('a','b'), s SET('a','b'), d DATE, ts TIMESTAMP NULL, tm TIME,
            j JSON, l VARCHAR(9) CHARSET latin1, y YEAR, p POINT, f FLOAT, b BIT(3));
        INSERT INTO t VALUES (1, 1, 'a', 'a', NOW(), NOW(), '1:00', '{}', 'x', 2000, POINT(1, 1), 1, 1)");
    let mask =
        |rule: &str| ["--mask".to_owned(), format!("t.{}", rule.replacen('=', "=constant:", 1))];
    for rule in [
        "n=x",
        "n=1.5",
        "m=1.234",
        "y=5",
        "n=128",
        "n=",
        "m=100",
        "e=c",
        "s=a,c",
        "d=soon",
        "d=2020-13-01",
        "d=2020-01-01x",
        "ts=1960-01-01",
        "tm=noon",
        "j={",
        "l=漢",
        "y=1800",
        "p=x",
        "f=1e99",
        "b=1",
        "d=2020-02-31",
        "tm=12",
    ] {
        let [flag, text] = mask(rule);
        pair.copy(&[&flag, &text]).fails().says("give a constant that it takes");
        assert_eq!(pair.copied_names(), "", "{rule}");
    }
    let fitting = [
        "n=-128",
        "m=99.5",
        "e=b",
        "s=a,b",
        "d=2020-02-29",
        "ts=2001-01-01 10:00:00",
        "tm=-1:30:00",
        "j=[]",
        "l=é",
        "y=1999",
        "f=0.5",
    ]
    .map(mask)
    .concat();
    pair.copy(&Vec::from_iter(fitting.iter().map(String::as_str))).succeeds();
    assert_eq!(
        pair.at_target("SELECT n, m, e, s, d, tm, j, l, y, f FROM t"),
        "-128|99.50|b|a,b|2020-02-29|-01:30:00|[]|é|1999|0.5"
    );
}
