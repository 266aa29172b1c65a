//! `cargo xtask`: the project's chores.

mod bench;
mod compare;
mod demo;
mod dist;
mod explore;
mod kubernetes;
mod soak;
mod workspace;

use anyhow::Result;
use clap::Parser;
use datax_testdb::Wanted;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run two example jobs between throwaway servers
    Demo(Servers),
    /// Run the tests against throwaway servers
    Test {
        #[command(flatten)]
        servers: Servers,
        /// Run only the tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Measure copies beside the floor and other tools
    Bench(bench::Options),
    /// Run the same jobs through Java DataX and datax-rs
    Compare(compare::Options),
    /// Copy with --resume through cuts, crashes and kills, and compare the rows
    Soak(soak::Options),
    /// Copy generated tables under generated settings, split and with cuts, and compare the rows
    Explore(explore::Options),
    /// Have a real Kubernetes control plane run a cluster manifest
    Kubernetes(Servers),
    /// Build an archive laid out as a DATAX_HOME
    Dist(dist::Options),
}

#[derive(clap::Args)]
struct Servers {
    /// 5.7, 8.4, 9, mariadb, or mysql://user:password@host:port
    #[arg(long, env = Wanted::SOURCE, hide_env_values = true, default_value = "8.4")]
    source: String,
    /// The same, for the server that has local_infile on
    #[arg(long, env = Wanted::TARGET, hide_env_values = true, default_value = "8.4")]
    target: String,
}

impl Servers {
    /// Parsed here rather than by clap, whose error would repeat the password.
    fn wanted(&self) -> Result<[Wanted; 2]> {
        let parse = |text: &str| text.parse().map_err(anyhow::Error::msg);
        Ok([parse(&self.source)?, parse(&self.target)?])
    }
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(servers) => demo::run(&servers),
        Task::Test { servers, filters } => {
            servers.wanted()?;
            let mut cargo = workspace::cargo();
            cargo.args(["test", "--workspace", "--no-fail-fast", "--"]).args(filters);
            workspace::run(
                cargo.env(Wanted::SOURCE, servers.source).env(Wanted::TARGET, servers.target),
            )
        }
        Task::Bench(options) => bench::run(&options),
        Task::Compare(options) => compare::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Explore(options) => explore::run(&options),
        Task::Kubernetes(servers) => kubernetes::run(&servers),
        Task::Dist(options) => dist::run(&options),
    }
}
