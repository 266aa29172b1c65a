//! A far server costs a round trip for each statement, so many tables must not cost many before the rows.

use std::time::Duration;

use datax_testdb::{Direction, Proxy};

use crate::support::{DatabasePair, Outcome, User, datax};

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
    run("copy", &[]).succeeds().says("so 6 channels are used");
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
