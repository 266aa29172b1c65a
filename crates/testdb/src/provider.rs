//! Finds a way to run a server: a local binary, Docker, or a download from conda-forge.

use std::borrow::Borrow;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};

use crate::flavour::Flavour;

pub enum Provider {
    Binary(PathBuf),
    Docker,
}

/// `needs_binary` rules Docker out, for a server whose files or process are to be touched.
pub fn find(flavour: Flavour, needs_binary: bool) -> Result<Provider> {
    let cache = cache_directory()?;
    let prefix = cache.join(format!("mysql-{}", flavour.version()));
    // Tests start servers at the same time, and only one should download.
    let lock = std::fs::File::create(cache.join("lock"))?;
    lock.lock()?;

    let on_path = ["mysqld", "mariadbd"].into_iter().flat_map(which::which_all).flatten();
    let usual = ["/usr/sbin/mysqld", "/usr/sbin/mariadbd"].map(PathBuf::from);
    let fetched = prefix.join("bin/mysqld");
    if let Some(binary) =
        on_path.chain(usual).chain([fetched.clone()]).find(|binary| is_flavour(binary, flavour))
    {
        return Ok(Provider::Binary(binary));
    }
    if !needs_binary && run(Command::new("docker").arg("info")).is_ok() {
        return Ok(Provider::Docker);
    }
    if flavour == Flavour::MariaDb {
        bail!(
            "no way to run {flavour}: install it (apt install mariadb-server-core mariadb-client-core, or brew install mariadb@10.11), or start Docker"
        );
    }
    // Before version 8, conda-forge has the server and its clients in one package.
    let packages: &[&str] =
        if flavour == Flavour::Mysql57 { &["mysql"] } else { &["mysql-server", "mysql-client"] };
    let pinned = packages.iter().map(|package| format!("{package}={}", flavour.version()));
    fetch(&prefix, &pinned.collect::<Vec<_>>()).map(|()| Provider::Binary(fetched))
}

/// The directory with the programs of these packages, which are fetched the first time.
pub fn conda_programs(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = cache_directory()?.join(name);
    if !prefix.join("bin").exists() {
        fetch(&prefix, packages)?;
    }
    Ok(prefix.join("bin"))
}

fn fetch(prefix: &Path, packages: &[impl Borrow<str>]) -> Result<()> {
    eprintln!("Fetching {} from conda-forge into {} ...", packages.join(" "), prefix.display());
    let mut command = Command::new("micromamba");
    if which::which("micromamba").is_ok() {
        command.args(
            "create --yes --quiet --override-channels --channel conda-forge --prefix".split(' '),
        );
    } else {
        // The tool is outside the workspace, so that only people who need it build it.
        eprintln!(
            "Building the tool that fetches it, which takes a few minutes the first time ..."
        );
        command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command.args(["run", "--quiet", "--locked", "--manifest-path"]);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/fetch/Cargo.toml")).arg("--");
    }
    let fetched = run(command.arg(prefix).args(packages.iter().map(Borrow::borrow)));
    // Half a download would pass for a server the next time.
    fetched
        .map(drop)
        .inspect_err(|_| _ = std::fs::remove_dir_all(prefix))
        .context("cannot fetch it; put that version's mysqld on PATH, or give server URLs in DATAX_TEST_SOURCE and DATAX_TEST_TARGET")
}

pub fn cache_directory() -> Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let directory = base.context("no home directory; set XDG_CACHE_HOME")?.join("datax-rs");
    std::fs::create_dir_all(&directory)?;
    Ok(directory)
}

fn is_flavour(binary: &Path, flavour: Flavour) -> bool {
    let output = run(Command::new(binary).args(["--no-defaults", "--version"]));
    output.is_ok_and(|output| flavour.matches(&String::from_utf8_lossy(&output.stdout)))
}

pub fn run(command: &mut Command) -> Result<Output> {
    let name = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot run {}", name.display()))?;
    ensure!(
        output.status.success(),
        "{} failed:\n{}",
        name.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output)
}
