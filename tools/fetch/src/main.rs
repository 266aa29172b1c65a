//! `datax-fetch PREFIX PACKAGE...` installs packages from conda-forge into a directory.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let prefix = PathBuf::from(arguments.next().context("usage: datax-fetch PREFIX PACKAGE...")?);
    let specs = arguments.map(|text| MatchSpec::from_str(&text, ParseStrictness::Lenient));
    let specs = specs.collect::<Result<Vec<_>, _>>()?;
    let cache = prefix.with_file_name("conda");

    let channel =
        Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(cache.clone()))?;
    let gateway = Gateway::builder().with_cache_dir(cache.join("repodata")).finish();
    let platforms = [
        Subdir::current().context("conda-forge has no packages for this machine")?,
        Subdir::NoArch,
    ];
    let available = gateway.query([channel], platforms, specs.clone()).recursive(true).await?;

    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let virtual_packages = machine.into_generic_virtual_packages().collect();
    let task = SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&available) };
    let packages = resolvo::Solver.solve(task)?.records;

    let installer = Installer::new().with_package_cache(PackageCache::new(cache.join("packages")));
    installer.install(&prefix, packages).await?;
    Ok(())
}
