//! One schema of every kind of thing, from server to server.

use datax_testdb::{Database, Flavour, Server};

use super::{copy, remove};
use crate::support::numbers;

const FERRIES: &str = include_str!("../fixtures/ferries.sql");
/// What 5.7 cannot hold. Its six keys are distinct under 8.4's default collation.
const NEWER: &str = "\
    CREATE TABLE berth (code VARCHAR(9) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, depth INT DEFAULT (2 + 3), \
      secret INT INVISIBLE, KEY doubled ((depth * 2)), CONSTRAINT deep CHECK (depth > 0)); \
    INSERT INTO berth (code, secret) VALUES ('a', 1), ('a ', 2), ('🚢', 3), ('🛳', 4), ('ß', 5), ('s', 6); \
    CREATE TABLE price (v INT, w VARCHAR(20) AS (CONCAT(v, '元''s')) STORED, t TEXT DEFAULT ('中文'), \
      s CHAR(1), CHECK (s IN ('男', '女'))); INSERT INTO price (v, s) VALUES (5, '男')";
const FACTS: [(&str, &str); 12] = [
    ("SELECT people, total FROM a_total", "600|2405002.17"),
    ("SELECT GROUP_CONCAT(`备注` ORDER BY 1) FROM `晚点 view`", "晚点0,晚点1,晚点2"),
    ("SELECT whole FROM masters WHERE name = 'port 0'", "g0 f0"),
    ("SELECT tickets_of(5)", "27"),
    ("SELECT born, seen FROM passenger WHERE id = 0", "0000-00-00|0000-00-00 00:00:00"),
    ("SELECT UNIX_TIMESTAMP(left_at) FROM sailing WHERE id = 1", "1600003600.000001"),
    ("SELECT COUNT(*) FROM sailing PARTITION (early)", "1098"),
    ("SELECT destination FROM route WHERE MATCH (about) AGAINST ('lighthouse')", "7"),
    ("SELECT COUNT(*) FROM ticket FORCE INDEX (by_fare)", "16000"),
    (
        "SELECT COUNT(*) FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()",
        "8",
    ),
    (
        "SELECT TABLE_COMMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'country'",
        "it's where, (ports) are",
    ),
    ("SELECT COUNT(*) FROM audit", "0"),
];

fn server(flavour: Flavour, zone: &str) -> Server {
    let options = ["--log-bin-trust-function-creators=1", &format!("--default-time-zone={zone}")];
    Server::local(flavour, &options).unwrap()
}

#[track_caller]
fn assert_works(database: &Database) {
    for (query, answer) in FACTS {
        assert_eq!(database.value(query).unwrap(), answer, "{query}");
    }
    let mut client = database.connect().unwrap();
    client
        .run(
            "SET sql_mode = ''; BEGIN; INSERT INTO passenger (handle) VALUES ('new'); CALL post('late'); \
             INSERT INTO ticket (passenger, sailing, fare) VALUES (1, 1, 9); \
             INSERT INTO port (country, name, place) VALUES ('AX', 'new', POINT(0, 0))",
        )
        .unwrap();
    let effects = "SELECT (SELECT handle FROM passenger WHERE id >= 600), (SELECT what FROM audit), \
        (SELECT body FROM notice), (SELECT MAX(id) >= 5000 FROM port)";
    assert_eq!(client.value(effects).unwrap(), "new12|sold 9.00|late; done|1");
    assert!(client.run("INSERT INTO shift VALUES (999, '2024-01-01')").is_err());
    client.run("ROLLBACK").unwrap();
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn a_whole_schema_goes_through_three_servers_and_back() {
    let servers = std::thread::scope(|scope| {
        [(Flavour::Mysql57, "+08:00"), (Flavour::Mysql84, "-05:00"), (Flavour::MariaDb, "+01:00")]
            .map(|(flavour, zone)| scope.spawn(move || server(flavour, zone)))
            .map(|starting| starting.join().unwrap())
    });
    let [old, middle, maria] = servers.each_ref().map(|server| server.database().unwrap());
    old.run(&FERRIES.replace("{{numbers}}", &numbers(16_000)).replace("{{database}}", &old.name))
        .unwrap();
    assert_works(&old);
    let event = "SELECT STATUS FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()";
    let move_on = |from: &Database, to: &Database, flags: &[&str]| {
        remove(to);
        let outcome = copy(from, to, &[&["--verify"], flags].concat())
            .succeeds()
            .says("2 functions, 1 procedure, 5 views, 3 triggers, 1 event.")
            .says("Adding 4 indexes and foreign keys to ticket.")
            .says("2 orphan rows have no parent in passenger");
        crate::verify::verify(from, to, &[]).succeeds();
        // Whatever still pointed at the source would now fail.
        remove(from);
        assert_works(to);
        assert_eq!(to.value(event).unwrap(), "DISABLED");
        outcome
    };
    move_on(&old, &middle, &[]).says("Created 17 tables");

    middle.run(&format!("{NEWER}; ANALYZE TABLE ticket")).unwrap();
    let assert_newer = |database: &Database| {
        assert_eq!(database.value("SELECT * FROM berth WHERE secret = 2").unwrap(), "a |5");
        assert_eq!(database.value("SELECT COUNT(*) FROM berth").unwrap(), "6");
        assert!(database.run("INSERT INTO berth VALUES ('z', 0)").is_err());
        let fresh = "INSERT INTO price (v, s) VALUES (6, '女'); SELECT w, t FROM price WHERE v = 6; DELETE FROM price WHERE v = 6";
        let mut client = database.connect().unwrap();
        let answers: Vec<_> = fresh.split("; ").map(|sql| client.value(sql).unwrap()).collect();
        assert_eq!(answers[1], "6元's|中文");
        database.run("ANALYZE TABLE ticket").unwrap();
    };
    move_on(&middle, &maria, &["--no-strict"])
        .says("utf8mb4_0900_ai_ci becomes utf8mb4_uca1400_nopad_ai_ci")
        .says("berth (index doubled): left out");
    assert_newer(&maria);

    let again = servers[1].database().unwrap();
    move_on(&maria, &again, &[]);
    assert_newer(&again);

    // 5.7 has no collation that counts trailing spaces, and must not merge 'a' and 'a '.
    copy(&again, &old, &["--tables", "berth"]).fails().says("MySQL error 1062");
    again.run("DROP TABLE berth, price").unwrap();
    move_on(&again, &old, &["--no-strict"]).says("as the target has no checks");
}
