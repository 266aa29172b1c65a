//! `cargo xtask demo --follow`: moves a database that takes writes.

use std::path::Path;

use anyhow::{Result, ensure};
use datax_testdb::{Database, Server, Wanted};

use super::commands::{LOGGING, Pair, succeed};
use crate::bench::checksum;
use crate::workspace;

pub fn run(binary: &Path, [source, target]: &[Wanted; 2]) -> Result<()> {
    let (source, target) = (Server::for_tests(source, &LOGGING)?, Server::for_tests(target, &[])?);
    let (from, to) = (source.database()?, target.database()?);
    from.run(&format!("SET @rows = 20000; {}", workspace::read("seed/orders.sql")?))?;
    let pair = Pair { binary, urls: [from.url(), to.url()], is_reverse: false, rules: &[] };
    println!("\n$ datax-rs copy SRC DST --follow &");
    let mut follower = pair.follow(&tempfile::tempfile()?)?;
    pair.await_no_lag()?;
    for (change, verb) in [
        ("UPDATE orders SET status = 9 WHERE id % 10 = 0", "status"),
        ("ALTER TABLE orders ADD gift BOOL NOT NULL DEFAULT FALSE", "verify"),
        ("DELETE FROM orders WHERE id % 100 = 1", "cutover"),
    ] {
        println!("\nIn the source: {change}");
        from.run(change)?;
        pair.await_no_lag()?;
        print!("\n$ datax-rs {verb} SRC DST\n{}", succeed(pair.command(verb, &[]))?);
    }
    ensure!(follower.0.wait()?.success(), "the follower has failed");
    let sum = |database: &Database| checksum(database, &["orders".to_owned()], "TRUE");
    ensure!(sum(&from)? == sum(&to)?, "the target differs from its source");
    println!("\nThe follower has ended, and both servers hold the same {} orders.", sum(&to)?.rows);
    Ok(())
}
