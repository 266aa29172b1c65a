//! `cargo xtask soak`: copies with `--resume` into tables without a key, through faults drawn
//! from a seed, and compares the rows after each copy. The seed fixes the faults, not their timing.

mod copy;
mod fault;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use datax_testdb::{Application, Flavour, Server};

use crate::workspace;
use copy::{Copy, Servers};
use fault::Fault;

#[derive(clap::Args)]
pub struct Options {
    /// Go on until this many faults have hit a running job
    #[arg(long, default_value_t = 200)]
    faults: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// 5.7, 8.4, 9 or mariadb
    #[arg(long, default_value = "8.4")]
    server: Flavour,
    /// The cargo profile of the binary
    #[arg(long, default_value = "release")]
    profile: String,
    /// A datax-rs binary to use instead
    #[arg(long, conflicts_with = "profile")]
    binary: Option<std::path::PathBuf>,
    /// Follow random writes and DDL instead, and cut over
    #[arg(long)]
    follow: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = options.binary.clone().map_or_else(|| workspace::binary(&options.profile), Ok)?;
    if options.follow {
        return crate::follow::soak::run(&binary, options.server, options.seed, options.faults);
    }
    // This target loses its last commits in a crash, which the job must make good.
    let forgetful = ["--local-infile=1", "--skip-log-bin", "--innodb-flush-log-at-trx-commit=0"];
    let mut servers = Servers {
        source: Server::local(options.server, &[])?,
        target: Server::local(options.server, &forgetful)?,
    };
    let source = copy::seed(&servers.source)?;
    source.run(Application::BANK)?;
    let application = Application::banking(&source);
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let (mut landed, mut copies, mut starts, mut rewinds) = (BTreeMap::new(), 0, 0, 0);
    while landed.values().sum::<usize>() < options.faults {
        copies += 1;
        let mut copy = Copy::start(&binary, &source, &servers, &mut rng)?;
        let faults: Vec<_> = (0..rng.usize(5..=15)).map(|_| Fault::draw(&mut rng)).collect();
        let mut inflict_all = || {
            for fault in &faults {
                if fault.inflict(&mut copy, &mut servers)? {
                    *landed.entry(fault.name()).or_default() += 1;
                }
            }
            copy.finish_and_compare()
        };
        inflict_all().with_context(|| {
            format!(
                "copy {copies} of seed {} ({}):\n{}",
                options.seed,
                copy.description,
                copy.log()
            )
        })?;
        (starts, rewinds) =
            (starts + copy.starts, rewinds + copy.log().matches("Rewinding").count());
        println!(
            "copy {copies} is exact ({}); {} faults so far",
            copy.description,
            landed.values().sum::<usize>()
        );
    }
    let commits = application.stop().context("the application has had an error")?;
    println!("\nThe source's application had no error in {commits} transactions.");
    println!(
        "{copies} copies in {starts} runs, with {rewinds} rewinds, lost and doubled no row through these faults:"
    );
    landed.iter().for_each(|(name, count)| println!("{count:>5}  {name}"));
    Ok(())
}
