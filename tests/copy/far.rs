//! A far server costs a round trip for each statement, so many tables must not cost many before the rows.

use std::time::Duration;

use datax_testdb::{Direction, Flavour, Proxy, Server};
use serde_json::json;

use crate::support::{DatabasePair, INSERT, INSERTING, Outcome, User, datax, eventually};

const FAR: Duration = Duration::from_millis(25);

fn with_tables(count: usize) -> DatabasePair {
    let pair = DatabasePair::inserting();
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO t{n} VALUES ({n}, 'é')"
        )
    };
    pair.at_source(&Vec::from_iter((0..count).map(table)).join("; "));
    pair
}

/// Runs a command whose target is behind the `proxy`.
fn through(proxy: &Proxy, pair: &DatabasePair, words: &[&str]) -> Outcome {
    let urls = [pair.source.url(), pair.target.default_url_at(&proxy.address)];
    datax().args(words).args(urls).output().unwrap().into()
}

#[test]
fn a_far_server_gets_more_channels_within_the_logins_limit() {
    let pair = with_tables(12);
    let proxy = Proxy::start(&pair.target.address, Duration::from_millis(30)).unwrap();
    let writer = User::create(&pair.target, "ALL");
    pair.at_target(&format!("ALTER USER {} WITH MAX_USER_CONNECTIONS 24", writer.name));
    let far = writer
        .url(&pair.target)
        .replace(&format!(":{}/", pair.target.address.port), &format!(":{}/", proxy.address.port));
    let run = |command: &str, flags: &[&str]| -> Outcome {
        datax().args([command, &pair.source.url(), &far]).args(flags).output().unwrap().into()
    };
    run("copy", &[]).succeeds().says("so 5 channels are used");
    run("verify", &["--channels", "2"])
        .succeeds()
        .says("all 12 rows")
        .never_says("channels are used");
}

#[test]
fn a_table_at_fault_is_named_among_many_that_are_checked_at_once() {
    let pair = with_tables(12);
    pair.copy(&["--schema-only"]).succeeds();
    let writer = User::create(&pair.target, "SELECT");
    for n in (0..12).filter(|&n| n != 7) {
        pair.at_target(&format!("GRANT INSERT ON t{n} TO {}", writer.name));
    }
    let arguments =
        ["copy", &pair.source.url(), &writer.url(&pair.target), "--if-exists", "append"];
    Outcome::from(datax().args(arguments).output().unwrap()).fails().says("t7").never_says("t8");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t0"), "0");
}

#[test]
fn rows_for_a_far_target_are_compressed_on_both_write_paths() {
    for pair in DatabasePair::both() {
        pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)");
        pair.fill(3000, "n, REPEAT(n, 300)");
        for (delay, parameter, is_compressed) in [
            (25, "", true),
            (25, "&useCompression=false", false),
            (0, "&useCompression=true", true),
        ] {
            let proxy = Proxy::start(&pair.target.address, Duration::from_millis(delay)).unwrap();
            let urls = [pair.source.url(), pair.target.default_url_at(&proxy.address) + parameter];
            Outcome::from(
                datax().arg("copy").args(urls).args(["--if-exists", "truncate"]).output().unwrap(),
            )
            .succeeds();
            assert_eq!(proxy.bytes(Direction::ToServer) < 1_000_000, is_compressed, "{parameter}");
            pair.assert_same("*");
        }
    }
}

#[test]
fn a_slow_link_gets_compressed_rows_and_checksums() {
    let pair = DatabasePair::inserting();
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)");
    pair.fill(3000, "n, REPEAT(n, 500)");
    let bytes = |words: &[&str], direction| {
        let proxy = Proxy::start(&pair.target.address, Duration::ZERO).unwrap();
        proxy.limit_bandwidth(40);
        through(&proxy, &pair, words).succeeds();
        proxy.bytes(direction)
    };
    assert!(bytes(&["copy"], Direction::ToServer) < 1_500_000);
    pair.assert_same("*");
    assert!(bytes(&["verify"], Direction::ToClient) < 1_500_000);
    assert!(bytes(&["verify", "--no-checksums"], Direction::ToClient) > 5_000_000);
}

#[test]
fn tied_tables_with_triggers_are_copied_far_on_few_logins() {
    let pair = with_tables(30);
    for n in 1..30 {
        pair.at_source(&format!(
            "ALTER TABLE t{n} ADD parent INT, ADD FOREIGN KEY (parent) REFERENCES t{} (id); \
             CREATE TRIGGER g{n} BEFORE INSERT ON t{n} FOR EACH ROW SET NEW.name = 'fired'",
            n - 1
        ));
    }
    for flags in [&[][..], &["--if-exists", "truncate"]] {
        let proxy = Proxy::start(&pair.target.address, FAR).unwrap();
        through(&proxy, &pair, &[&["copy", "--channels", "8"], flags].concat()).succeeds();
        assert!(proxy.connections() <= 30, "{} logins", proxy.connections());
        pair.verify(&[]).succeeds().says("all 30 rows");
    }
}

#[test]
fn a_far_source_is_split_on_several_connections() {
    let pair = with_tables(12);
    (0..12).for_each(|n| drop(pair.at_source(&format!("ALTER TABLE t{n} ADD c{n} INT"))));
    let proxy = Proxy::start(&pair.source.address, FAR).unwrap();
    let urls = [pair.source.url_at(&proxy.address), pair.target.url()];
    Outcome::from(datax().arg("copy").args(urls).output().unwrap()).succeeds();
    pair.verify(&[]).succeeds().says("all 12 rows");
}

#[test]
fn every_far_session_has_the_servers_init_connect() {
    let server = Server::local(Flavour::Mysql84, &["--init-connect=SET @origin = 'init'"]).unwrap();
    let pair = DatabasePair::new(&INSERTING, &server, INSERT);
    pair.create("id INT PRIMARY KEY, origin VARCHAR(9)");
    pair.fill(3, "n, ''");
    pair.at_target("CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.origin = @origin");
    let (proxy, writer) =
        (Proxy::start(&pair.target.address, FAR).unwrap(), User::create(&pair.target, "ALL"));
    // Without compression, the writer could take the connection that has checked the job.
    let url = pair.target.jdbc_url_at(&proxy.address);
    pair.job().writer(writer.login()).writing(json!({"jdbcUrl": url})).run().counts(3, 0);
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t WHERE origin = 'init'"), "3");
}

#[test]
fn a_busy_server_gets_fewer_channels_unless_they_are_given() {
    let server = Server::local(Flavour::Mysql84, &[]).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.at_source("CREATE TABLE t (id INT PRIMARY KEY)");
    pair.copy(&[]).succeeds().never_says("channels are used");
    let mut holder = server.connect().unwrap();
    holder.run("DO GET_LOCK('busy', 0)").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| server.connect().unwrap().run("DO GET_LOCK('busy', 60)").unwrap());
        }
        let waiting =
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User lock'";
        eventually("the clients are busy", || holder.value(waiting).unwrap() == "20");
        let outcomes = [pair.copy(&[]), pair.copy(&["--channels", "4"])];
        drop(holder);
        let [chosen, given] = outcomes.map(Outcome::succeeds);
        chosen.says("statements of other clients, so 2 channels are used");
        given.never_says("channels are used");
    });
}

#[test]
fn a_table_that_the_target_refuses_in_a_batch_is_fitted_and_the_rest_go_on() {
    let pair = with_tables(20);
    pair.at_source("ALTER TABLE t11 ADD CONSTRAINT taken CHECK (id > 0)");
    pair.at_target("CREATE TABLE own (id INT, CONSTRAINT taken CHECK (id > 0))");
    pair.copy(&["--no-strict"]).succeeds().says("t11").says("taken").says("Created 20 tables");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t11, t12, t19"), "1");
}

#[test]
fn a_filter_at_fault_is_named_among_many_that_are_checked_at_once() {
    let pair = with_tables(12);
    pair.copy(&["--schema-only"]).succeeds();
    pair.at_source("ALTER TABLE t7 CHANGE name title VARCHAR(9)");
    let tables = json!({"table": Vec::from_iter((0..12).map(|n| format!("t{n}")))});
    let job = pair.job().reader(json!({"where": "name <> ''"})).reading(tables.clone());
    job.writing(tables).command(&["check"]).fails().says("(t7)").never_says("(t8)");
}
