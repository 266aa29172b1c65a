//! `cargo xtask dist`: an archive that unpacks to a `DATAX_HOME`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::workspace;

#[derive(clap::Args)]
pub struct Options {
    /// Pack this binary, rather than build one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// The directory for the archive [default: target/dist]
    #[arg(long)]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = options.binary.clone().map_or_else(workspace::release_binary, Ok)?;
    let (root, staging) = (workspace::root(), tempfile::tempdir()?);
    let home = staging.path().join("datax");
    std::fs::create_dir(&home)?;
    let contents =
        ["dist/bin", "dist/job", "docs", "README.md", "LICENSE"].map(|path| root.join(path));
    workspace::run(Command::new("cp").arg("-R").args(contents).arg(&home))?;
    std::fs::copy(binary, home.join("bin/datax-rs"))?;

    let out = options.out.clone().unwrap_or_else(|| root.join("target/dist"));
    std::fs::create_dir_all(&out)?;
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let archive = out.join(format!("datax-rs-{}-{os}-{arch}.tar.gz", env!("CARGO_PKG_VERSION")));
    workspace::run(
        Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(staging.path()).arg("datax"),
    )?;
    println!("{}", archive.display());
    Ok(())
}
