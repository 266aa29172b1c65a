//! `cargo xtask demo`: the examples of docker-compose.yml, on servers that it finds for itself.

use std::process::Command;

use anyhow::{Result, ensure};
use datax_testdb::{Database, Server, example_job};

use crate::bench::checksum;
use crate::servers::Servers;
use crate::workspace;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    servers: Servers,
    /// Move a database that takes writes instead, and cut it over
    #[arg(long)]
    follow: bool,
}

pub fn run(Options { servers, follow }: &Options) -> Result<()> {
    // An optimised build would take four times as long as all the rest.
    let binary = workspace::binary("dev")?;
    if *follow {
        return crate::follow::demo::run(&binary, &servers.wanted()?);
    }
    let [source, target] = servers.wanted()?;
    let (source, target) =
        (Server::for_tests(&source, &[])?, Server::for_tests(&target, &["--local-infile=1"])?);
    let (from, to) = (source.database()?, target.database()?);
    from.run(&(workspace::read("seed/source.sql")? + &workspace::read("seed/orders.sql")?))?;
    to.run(&workspace::read("seed/target.sql")?)?;

    for (config, table) in
        [("configs/five-queries.json", "cities"), ("configs/orders.json", "orders")]
    {
        println!("\n$ datax-rs {config}");
        let job = tempfile::NamedTempFile::new()?;
        std::fs::write(&job, example_job(&workspace::read(config)?, &from, &to)?)?;
        workspace::run(Command::new(&binary).arg(job.path()))?;
        let sum = |database: &Database| checksum(database, &[table.to_owned()], "TRUE");
        let copied = sum(&to)?;
        ensure!(sum(&from)? == copied, "the copy of {table} differs from its source");
        println!("\nBoth servers hold the same {} rows of {table}.", copied.rows);
    }
    println!(
        "\nThis was a debug build, which is slow. `cargo build --release` makes the one to use."
    );
    println!("Removing the demo's databases and servers.");
    Ok(())
}
