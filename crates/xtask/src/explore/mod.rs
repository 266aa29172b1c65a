//! `cargo xtask explore`: copies generated tables between servers with generated settings, split
//! and with cuts, and compares both sides by code that shares nothing with the product.
//! It also copies generated schemas, and compares how they behave.
//! The seed fixes the tables, settings and commands, but not the timing of the cuts.

mod case;
mod column;
mod contents;
mod definitions;
mod feature;
mod host;
mod invocation;
mod process;
mod random;
mod report;
mod round;
mod schema;
mod settings;
mod shrink;
mod table;
mod text;
mod trial;
mod value;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use datax_testdb::Flavour;

use crate::workspace;
use definitions::Outcome;
use host::{Host, Pairing};
use random::Choose;
use report::Summary;
use round::Round;
use shrink::Failure;
use trial::Finding;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each round has one pairing of servers, and one set of their settings
    #[arg(long, default_value_t = 10)]
    rounds: usize,
    /// Tables in each round
    #[arg(long, default_value_t = 20)]
    tables: usize,
    /// Schemas in each round, with definitions that servers print inexactly or refuse
    #[arg(long, default_value_t = 4)]
    schemas: usize,
    /// The servers to pair
    #[arg(long, value_delimiter = ',', default_value = "5.7,8.4,9,mariadb")]
    servers: Vec<String>,
    /// Run only this round
    #[arg(long)]
    round: Option<usize>,
    /// Run only this table of that round, and print it with the product's log
    #[arg(long, requires = "round")]
    table: Option<usize>,
    /// Print each table that the product refuses
    #[arg(long)]
    print_refusals: bool,
    /// How many smaller cases to try for each fault
    #[arg(long, default_value_t = 60)]
    shrink_tries: usize,
    /// The cargo profile of the binary
    #[arg(long, default_value = "release")]
    profile: String,
    /// Try this executable, and build none
    #[arg(long, conflicts_with = "profile")]
    binary: Option<PathBuf>,
    /// Send the rows through copy --follow
    #[arg(long)]
    follow: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let flavours = options.servers.iter().map(|name| name.parse().map_err(anyhow::Error::msg));
    let flavours: Vec<Flavour> = flavours.collect::<Result<_>>()?;
    let binary = match &options.binary {
        Some(path) => path.canonicalize().with_context(|| format!("no {}", path.display()))?,
        None => workspace::binary(&options.profile)?,
    };
    let numbers = |only: Option<usize>, count| only.map_or(1..=count, |number| number..=number);
    let plans: Vec<_> = numbers(options.round, options.rounds)
        .map(|number| {
            let mut rng = random::derive(options.seed, number);
            let source = rng.pick(&flavours);
            // A server's own types and collations arrive only on another of its kind.
            let target = if rng.percent(15) { source } else { rng.pick(&flavours) };
            (number, [source, target], rng)
        })
        .collect();
    let hosts = start_hosts(plans.iter().flat_map(|plan| plan.1), options.follow)?;
    let host = |flavour| hosts.iter().find(|host| host.flavour == flavour).context("no server");
    let mut summary = Summary::default();
    for (number, [source, target], mut rng) in plans.iter().cloned() {
        let pairing = Pairing { source: host(source)?, target: host(target)? };
        let settings = settings::draw(&mut rng, pairing);
        let round = Round { binary: &binary, pairing, settings, seed: rng.u64(..) };
        for (table, (case, trial)) in round.run(numbers(options.table, options.tables))? {
            let place = format!("--round {number} --table {table}");
            summary.add(&trial, &place);
            if options.table.is_some() {
                report::print_case(pairing, &round.settings, &case, &trial);
                println!("{}", trial.log);
            }
            if options.print_refusals && matches!(trial.verdict, Finding::Refused(_)) {
                println!("\nREFUSED: {place}");
                report::print_case(pairing, &round.settings, &case, &trial);
            }
            if let Finding::Fault(..) = trial.verdict {
                let (seed, servers) = (options.seed, options.servers.join(","));
                println!(
                    "\nFAULT: cargo xtask explore --seed {seed} --servers {servers} {place}{}",
                    if options.follow { " --follow" } else { "" }
                );
                let failure = Failure { settings: round.settings.clone(), case, trial };
                let small = shrink::shrink(&binary, pairing, failure, options.shrink_tries)?;
                report::print_case(pairing, &small.settings, &small.case, &small.trial);
                println!();
            }
        }
        let schemas = if options.table.is_some() || options.follow { 0 } else { options.schemas };
        for (count, (schema, outcome)) in round.run_schemas(1..=schemas)? {
            let place = format!("--round {number} --tables 0 --schemas {count}");
            summary.add_schema(&outcome, &place);
            match outcome {
                Outcome::Fault(_) => {
                    let (seed, servers) = (options.seed, options.servers.join(","));
                    println!(
                        "\nFAULT: cargo xtask explore --seed {seed} --servers {servers} {place}"
                    );
                }
                Outcome::Refused(_) if options.print_refusals => println!("\nREFUSED: {place}"),
                _ => continue,
            }
            report::print_schema(pairing, &round.settings, &schema, &outcome);
        }
        println!("round {number}, {source} to {target}: {} faults so far", summary.faults);
    }
    summary.print(plans.len())?;
    ensure!(summary.faults == 0, "{} cases met a fault", summary.faults);
    Ok(())
}

/// Starts one server of each flavour, all at once.
fn start_hosts(flavours: impl Iterator<Item = Flavour>, is_followed: bool) -> Result<Vec<Host>> {
    std::thread::scope(|scope| {
        let mut starting = Vec::new();
        for flavour in flavours {
            if starting.iter().all(|(started, _)| *started != flavour) {
                starting.push((flavour, scope.spawn(move || Host::start(flavour, is_followed))));
            }
        }
        let threads = starting.into_iter().map(|(_, thread)| thread.join());
        threads.map(|host| host.map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}
