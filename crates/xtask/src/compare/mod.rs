//! `cargo xtask compare`: the same jobs through Java DataX and datax-rs, on throwaway servers.

mod cases;
mod observation;
mod options;
mod output;
mod retarget;
mod snapshot;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use datax_testdb::{Flavour, Server};

use crate::workspace;
use cases::Case;
use observation::Observation;
use output::Engine;

pub use options::Options;

pub fn run(options: &Options) -> Result<()> {
    let launcher = std::path::absolute(options.datax_home.join("bin/datax.py"))?;
    ensure!(
        launcher.is_file(),
        "{} is missing; give the directory that holds bin, lib and plugin",
        launcher.display()
    );
    let cases = if options.jobs.is_empty() {
        cases::built_in(&options.only)?
    } else {
        cases::from_files(options)?
    };
    let binary = workspace::release_binary()?;
    let listening = format!("--bind-address={}", retarget::LOOPBACKS.join(","));
    let start = || {
        Server::local(
            Flavour::Mysql84,
            &[
                "--local-infile=1",
                "--skip-log-bin",
                "--character-set-server=utf8mb4",
                "--innodb-flush-log-at-trx-commit=2",
                &listening,
            ],
        )
    };
    let servers = [start()?, start()?];

    let (mut same, mut documented, mut unexplained) = (0, 0, Vec::new());
    for case in &cases {
        println!("\n== {}", case.name);
        let java = || {
            let mut python = Command::new("python3");
            python.arg(&launcher);
            python
        };
        let engines: [Engine<'_>; 2] =
            [("Java DataX", &java), ("datax-rs", &|| Command::new(&binary))];
        let observed = observe(case, &servers, &engines, 0)
            .and_then(|java| Ok((java, observe(case, &servers, &engines, 1)?)));
        match observed.map(|(java, ours)| observation::print_side_by_side(&java, &ours)) {
            Ok(true) => same += 1,
            Ok(false) if case.known_difference.is_some() => {
                println!("   Known: Java {}", case.known_difference.as_deref().unwrap_or_default());
                documented += 1;
            }
            Ok(false) => unexplained.push(case.name.as_str()),
            Err(error) => {
                println!("   Not compared: {error:#}");
                unexplained.push(case.name.as_str());
            }
        }
    }
    println!(
        "\n{same} the same, {documented} with a known difference, {} others",
        unexplained.len()
    );
    ensure!(unexplained.is_empty(), "see {}", unexplained.join(", "));
    Ok(())
}

fn observe(
    case: &Case,
    servers: &[Server; 2],
    engines: &[Engine<'_>; 2],
    chosen: usize,
) -> Result<Observation> {
    let scratch = tempfile::tempdir()?;
    std::fs::write(scratch.path().join(retarget::INPUT), &case.input)?;
    std::fs::create_dir(scratch.path().join(retarget::OUTPUT))?;
    let job = retarget::retarget(
        &case.job,
        &servers.each_ref().map(|server| server.address.clone()),
        scratch.path(),
    )?;
    for (side, server) in servers.iter().enumerate() {
        snapshot::reset(
            server,
            &job.databases,
            &case.setups[side],
            side == 1 && case.has_target_setup,
        )
        .context("in the setup SQL")?;
    }
    let path = scratch.path().join("job.json");
    std::fs::write(&path, datax_job::escape_variables(&job.job.to_string()))?;
    let mut observation =
        Observation::of(engines[chosen].1().arg(path).current_dir(scratch.path()))?;
    observation.tables = snapshot::tables(&servers[1])?;
    observation.tables.extend(output::tables(&job.job, scratch.path(), engines)?);
    Ok(observation)
}
