//! `cargo xtask bench`: copies tables with datax-rs and its peers, turn by turn, and checks each
//! copy. On servers given by URL it touches only databases that it creates.

mod chart;
mod checksum;
mod contender;
mod files;
mod floor;
mod link;
pub mod measure;
mod race;
mod results;
mod servers;
mod shape;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
pub use checksum::checksum;
use clap::ValueEnum;
use contender::{Contender, Tools};
use datax_testdb::{Server, Wanted};
use link::{Link, Side};
use race::Race;
use results::{Entry, Scenario, Settings};
use shape::Shape;

use crate::servers::Servers;
use crate::workspace;

/// Options that take a list run every combination.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    servers: Servers,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "2000000",
        value_parser = clap::value_parser!(u64).range(5..=100_000_000)
    )]
    rows: Vec<u64>,
    /// Several, such as 1,2,4,8, make a sweep [default: 4, and datax-rs copy chooses its own]
    #[arg(
        long,
        value_delimiter = ',',
        value_parser = clap::value_parser!(u64).range(1..=1000)
    )]
    channels: Vec<u64>,
    #[arg(long, value_delimiter = ',', default_value = "orders")]
    shape: Vec<Shape>,
    /// Every shape
    #[arg(long, conflicts_with = "shape")]
    all_shapes: bool,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The settings of throwaway servers [default: stock]
    #[arg(long, value_delimiter = ',')]
    settings: Vec<Settings>,
    /// Milliseconds added to each round trip to a far server
    #[arg(long, value_delimiter = ',', default_value = "0")]
    delay_ms: Vec<u64>,
    /// Megabits a second to and from a far server [default: no limit]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    mbit: Option<u64>,
    /// The server that the delay and the limit apply to
    #[arg(long, default_value = "both")]
    far: Side,
    /// Measure only these [default: all that are installed]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// A Java DataX installation to measure as well
    #[arg(long)]
    datax_home: Option<PathBuf>,
    /// Measure this datax-rs, rather than build one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// The directory for results.json and chart.svg [default: target/bench]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Measure copy --follow beside a MySQL 8.4 replica instead. Only --rows applies
    #[arg(long)]
    follow: bool,
    /// Measure a whole server and a merge instead, each beside one database. Only --rows applies
    #[arg(long, conflicts_with = "follow")]
    whole_server: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.follow || options.whole_server {
        let binary = options.binary.clone().map_or_else(workspace::release_binary, Ok)?;
        let run = if options.follow { crate::follow::bench::run } else { servers::run };
        return options.rows.iter().try_for_each(|&rows| run(&binary, rows));
    }
    let datax_home = options.datax_home.as_ref().map(std::path::absolute).transpose()?;
    let wanted = options.servers.wanted()?;
    let is_given = wanted.iter().any(|server| matches!(server, Wanted::Given(_)));
    let shapes = if options.all_shapes { Shape::value_variants() } else { &options.shape };
    let out = options.out.clone().unwrap_or_else(|| workspace::root().join("target/bench"));
    let all_settings = match (is_given, &options.settings[..]) {
        (true, []) => &[Settings::Given],
        (true, _) => bail!("--settings is for throwaway servers; a given server stays as it is"),
        (false, []) => &[Settings::Stock],
        (false, chosen) => chosen,
    };
    if let Some(launcher) = datax_home.as_ref().map(|home| home.join("bin/datax.py")) {
        ensure!(launcher.is_file(), "{} is missing; correct --datax-home", launcher.display());
    }
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let binary = options.binary.clone().map_or_else(workspace::release_binary, Ok)?;
    let is_stopped = stop_on_signals()?;
    let contenders =
        if options.only.is_empty() { Contender::value_variants() } else { &options.only };
    let all_channels = match &options.channels[..] {
        [] => vec![None],
        counts => counts.iter().copied().map(Some).collect(),
    };
    let mut scenarios = Vec::new();
    for &settings in all_settings {
        let tuning: &[&str] = if settings == Settings::Tuned {
            &["--innodb-buffer-pool-size=4G", "--skip-log-bin"]
        } else {
            &[]
        };
        let source = Server::obtain(&wanted[0], tuning)?;
        let target = Server::obtain(&wanted[1], tuning)?;
        let owns_target = matches!(wanted[1], Wanted::Throwaway(_));
        let needs_bulk_target =
            owns_target && contenders.iter().any(|contender| contender.is_bulk());
        let bulk_target =
            needs_bulk_target.then(|| Server::obtain(&wanted[1], tuning)).transpose()?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let search_path = std::env::join_paths(
            source.binary_directory().into_iter().chain(std::env::split_paths(&path)),
        )?;
        let has_local_infile =
            owns_target || target.connect()?.value("SELECT @@local_infile + 0")? == "1";
        let tools = Tools {
            binary: binary.clone(),
            datax_home: datax_home.clone(),
            search_path,
            has_local_infile,
            owns_target,
        };
        let mut seeded: Option<Race<'_>> = None;
        for (&shape, &asked) in
            shapes.iter().flat_map(|shape| options.rows.iter().map(move |rows| (shape, rows)))
        {
            let rows = shape.rows(asked);
            let race = match seeded.take().filter(|race| race.has_rows_of(shape, rows)) {
                Some(race) => race,
                None => {
                    Race::seed([&source, &target], bulk_target.as_ref(), shape.seed_shape(), rows)?
                }
            };
            let race = seeded.insert(race);
            for (&delay_ms, &channels) in options
                .delay_ms
                .iter()
                .flat_map(|delay| all_channels.iter().map(move |count| (delay, count)))
            {
                let link = Link { far: options.far, delay_ms, mbit: options.mbit };
                let mut scenario =
                    Scenario { shape, rows, channels, settings, link, entries: Vec::new() };
                race.run(&mut scenario, contenders, options.rounds, &tools, &is_stopped)?;
                println!("\n{}", scenario.table());
                scenarios.push(scenario);
                save(&scenarios, &out)?;
            }
        }
    }
    println!("Wrote results.json and chart.svg to {}", out.display());
    let ours = scenarios
        .iter()
        .flat_map(|scenario| &scenario.entries)
        .filter(|entry| entry.contender.is_ours());
    ensure!(ours.into_iter().all(Entry::is_exact), "a copy by datax-rs failed or was not exact");
    Ok(())
}

/// The first signal lets the run drop its databases; a second ends it at once.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_stopped))?;
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    Ok(is_stopped)
}

fn save(scenarios: &[Scenario], directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)?;
    let cores = std::thread::available_parallelism()?;
    let json = serde_json::json!({"version": 1, "cores": cores, "scenarios": scenarios});
    std::fs::write(directory.join("results.json"), format!("{json:#}\n"))?;
    Ok(std::fs::write(directory.join("chart.svg"), chart::svg(scenarios))?)
}
