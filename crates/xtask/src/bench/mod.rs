//! `cargo xtask bench`: copies tables with datax-rs and its peers, turn by turn, and checks each
//! copy. On servers given by URL it touches only databases that it creates.

mod chart;
mod checksum;
mod contender;
mod floor;
pub mod measure;
mod results;
mod shape;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use datax_testdb::{Database, Proxy, Server, Wanted};

use crate::servers::Servers;
use crate::workspace;
use contender::{Contender, Copy, Tools};
use measure::Sample;
use results::{Entry, Scenario, Settings};
use shape::Shape;

pub use checksum::checksum;

/// Options that take a list run every combination.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    servers: Servers,
    #[arg(long, value_delimiter = ',', default_value = "2000000", value_parser = clap::value_parser!(u64).range(5..=100_000_000))]
    rows: Vec<u64>,
    /// Several, such as 1,2,4,8, make a sweep
    #[arg(long, value_delimiter = ',', default_value = "4", value_parser = clap::value_parser!(u64).range(1..=1000))]
    channels: Vec<u64>,
    #[arg(long, value_delimiter = ',', default_value = "orders")]
    shape: Vec<Shape>,
    /// Every shape
    #[arg(long, conflicts_with = "shape")]
    all_shapes: bool,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The settings of throwaway servers [default: tuned]
    #[arg(long, value_delimiter = ',')]
    settings: Vec<Settings>,
    /// Milliseconds added to each round trip to either server
    #[arg(long, value_delimiter = ',', default_value = "0")]
    delay_ms: Vec<u64>,
    /// Measure only these [default: all that are installed]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// A Java DataX installation to measure as well
    #[arg(long)]
    datax_home: Option<PathBuf>,
    /// The directory for results.json and chart.svg [default: target/bench]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Measure copy --follow beside a MySQL 8.4 replica instead. Only --rows applies
    #[arg(long)]
    follow: bool,
}

/// One shape's rows on both servers: in the source to be copied, and in the target for the floor.
struct Databases<'a> {
    servers: [&'a Server; 2],
    source: Database,
    seeded: Database,
    target: Database,
    expected: checksum::Checksum,
}

pub fn run(options: &Options) -> Result<()> {
    if options.follow {
        let binary = workspace::release_binary()?;
        return options.rows.iter().try_for_each(|&rows| crate::follow::bench::run(&binary, rows));
    }
    let datax_home = options.datax_home.as_ref().map(std::path::absolute).transpose()?;
    let wanted = options.servers.wanted()?;
    let is_given = wanted.iter().any(|server| matches!(server, Wanted::Given(_)));
    let shapes = if options.all_shapes { Shape::value_variants() } else { &options.shape };
    let out = options.out.clone().unwrap_or_else(|| workspace::root().join("target/bench"));
    let all_settings = match (is_given, &options.settings[..]) {
        (true, []) => &[Settings::Given],
        (true, _) => bail!("--settings is for throwaway servers; a given server stays as it is"),
        (false, []) => &[Settings::Tuned],
        (false, chosen) => chosen,
    };
    if let Some(launcher) = datax_home.as_ref().map(|home| home.join("bin/datax.py")) {
        ensure!(launcher.is_file(), "{} is missing; correct --datax-home", launcher.display());
    }
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let binary = workspace::release_binary()?;
    let is_stopped = stop_on_signals()?;
    let mut scenarios = Vec::new();
    for &settings in all_settings {
        let tuning: &[&str] = if settings == Settings::Tuned {
            &["--innodb-buffer-pool-size=4G", "--skip-log-bin"]
        } else {
            &[]
        };
        let source = Server::obtain(&wanted[0], tuning)?;
        let target = Server::obtain(&wanted[1], &[tuning, &["--local-infile=1"]].concat())?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let search_path = std::env::join_paths(
            source.binary_directory().into_iter().chain(std::env::split_paths(&path)),
        )?;
        let has_local_infile = target.connect()?.value("SELECT @@local_infile + 0")? == "1";
        let tools = Tools {
            binary: binary.clone(),
            datax_home: datax_home.clone(),
            search_path,
            has_local_infile,
        };
        for (&shape, &asked) in
            shapes.iter().flat_map(|shape| options.rows.iter().map(move |rows| (shape, rows)))
        {
            let rows = shape.rows(asked);
            eprintln!("Seeding {} with {rows} rows ...", shape.name());
            let databases = Databases::seed([&source, &target], shape, rows)?;
            for (&delay_ms, &channels) in options
                .delay_ms
                .iter()
                .flat_map(|delay| options.channels.iter().map(move |count| (delay, count)))
            {
                let mut scenario =
                    Scenario { shape, rows, channels, settings, delay_ms, entries: Vec::new() };
                databases.compete(&mut scenario, options, &tools, &is_stopped)?;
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

impl<'a> Databases<'a> {
    fn seed(servers: [&'a Server; 2], shape: Shape, rows: u64) -> Result<Self> {
        let (source, seeded, target) =
            (servers[0].database()?, servers[1].database()?, servers[1].database()?);
        std::thread::scope(|scope| {
            let other = scope.spawn(|| shape.seed(&seeded, rows));
            shape
                .seed(&source, rows)
                .and(other.join().unwrap_or_else(|_| Err(anyhow::anyhow!("seeding panicked"))))
        })?;
        shape.add_indexes(&source)?;
        let expected = checksum(&source, &shape.tables(), shape.good_rows())?;
        Ok(Self { servers, source, seeded, target, expected })
    }

    fn compete(
        &self,
        scenario: &mut Scenario,
        options: &Options,
        tools: &Tools,
        is_stopped: &AtomicBool,
    ) -> Result<()> {
        let (shape, rows, channels) = (scenario.shape, scenario.rows, scenario.channels);
        let contenders =
            if options.only.is_empty() { Contender::value_variants() } else { &options.only };
        let entry = |&contender: &Contender| Entry {
            contender,
            absent: contender.obstacle(shape, tools),
            has_failed: false,
            samples: Vec::new(),
        };
        scenario.entries = contenders.iter().map(entry).collect();
        let delayed = |server: &Server| {
            (scenario.delay_ms > 0)
                .then(|| Proxy::start(&server.address, Duration::from_millis(scenario.delay_ms)))
                .transpose()
        };
        let proxies = [delayed(self.servers[0])?, delayed(self.servers[1])?];
        let [from, to] = [0, 1].map(|side| {
            proxies[side].as_ref().map_or(&self.servers[side].address, |proxy| &proxy.address)
        });
        let floor = floor::statements(shape, &self.seeded, rows)?;

        let mut is_exact_copy = false;
        for round in 1..=options.rounds {
            for entry in scenario.entries.iter_mut().filter(|entry| entry.absent.is_none()) {
                match (entry.contender.changed_rows(), entry.contender.creates_tables()) {
                    (Some(changed), _) => {
                        if !is_exact_copy {
                            shape.prepare_target(&self.target, &self.seeded)?;
                            floor::copy(&floor, &self.target)?;
                        }
                        self.target.run(&format!(
                            "UPDATE orders SET amount = amount + 0.01 WHERE {changed}"
                        ))?;
                    }
                    (None, true) => shape.drop_tables(&self.target)?,
                    (None, false) => shape.prepare_target(&self.target, &self.seeded)?,
                }
                is_exact_copy = false;
                let scratch = tempfile::tempdir()?;
                let copy = Copy {
                    shape,
                    rows,
                    channels,
                    source: &self.source,
                    target: &self.target,
                    from,
                    to,
                    scratch: scratch.path(),
                };
                let command = entry.contender.command(&copy, tools)?;
                let measured = measure::measure(&self.servers, || match command {
                    Some(command) => measure::run_client(command, scratch.path()),
                    None => floor::copy(&floor, &self.target).map(|()| Sample::default()),
                });
                ensure!(!is_stopped.load(Ordering::Relaxed), "stopped by a signal");
                match measured {
                    Ok(sample) => {
                        eprintln!(
                            "  round {round}, {}: {:.2} s",
                            entry.contender.label(),
                            sample.wall_seconds
                        );
                        let exact = checksum(&self.target, &shape.tables(), shape.copied_rows())?
                            == self.expected;
                        is_exact_copy = exact;
                        entry.samples.push(Sample { exact, ..sample });
                    }
                    Err(error) => {
                        (entry.absent, entry.has_failed) = (Some(format!("{error:#}")), true)
                    }
                }
            }
        }
        Ok(())
    }
}

fn save(scenarios: &[Scenario], directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)?;
    let cores = std::thread::available_parallelism()?;
    let json = serde_json::json!({"version": 1, "cores": cores, "scenarios": scenarios});
    std::fs::write(directory.join("results.json"), format!("{json:#}\n"))?;
    Ok(std::fs::write(directory.join("chart.svg"), chart::svg(scenarios))?)
}
