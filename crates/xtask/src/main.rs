//! `cargo xtask`: the project's chores.
//!
//! Each variant of `Task` has a module of its name, whose `run` takes the task's flags. Most tasks
//! build datax-rs through `workspace`, get servers from `datax_testdb`, run the binary as a user
//! would, and check what it has copied. [`Servers`] holds the flags that choose those servers, and
//! `follow` holds what `demo`, `soak` and `bench` do under `--follow`.

mod bench;
mod compare;
mod demo;
mod dist;
mod explore;
mod follow;
mod kubernetes;
mod servers;
mod soak;
mod test;
mod workspace;

use anyhow::Result;
use clap::Parser;

use servers::Servers;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run two example jobs between throwaway servers
    Demo(demo::Options),
    /// Run the tests against throwaway servers
    Test(test::Options),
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

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Compare(options) => compare::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Explore(options) => explore::run(&options),
        Task::Kubernetes(servers) => kubernetes::run(&servers),
        Task::Dist(options) => dist::run(&options),
    }
}
