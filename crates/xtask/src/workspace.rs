//! The checkout, and building in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap_or(Path::new("."))
}

pub fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(root().join(path)).with_context(|| format!("cannot read {path}"))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` sets these for xtask; passed on, they make build scripts run again.
    let set_by_cargo =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| set_by_cargo(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.current_dir(root());
    cargo
}

pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().to_owned();
    let status = command.status().with_context(|| format!("cannot run {}", name.display()))?;
    ensure!(status.success(), "{} failed ({status})", name.display());
    Ok(())
}

/// Builds the optimised binary and returns its path.
pub fn release_binary() -> Result<PathBuf> {
    binary("release")
}

pub fn binary(profile: &str) -> Result<PathBuf> {
    let arguments: &[&str] = match profile {
        // Build as the tests do, since another choice of packages would compile the drivers again.
        "dev" => &["build", "--bin", "datax-rs"],
        _ => &["build", "--profile", profile, "--package", "datax-rs"],
    };
    let mut command = cargo();
    command.args(arguments).arg("--message-format=json-render-diagnostics");
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let executable = |line: &str| {
        let artifact: serde_json::Value = serde_json::from_str(line).ok()?;
        let is_ours =
            artifact["target"]["name"] == "datax-rs" && artifact["profile"]["test"] == false;
        Some(PathBuf::from(artifact["executable"].as_str().filter(|_| is_ours)?))
    };
    let messages = String::from_utf8_lossy(&output.stdout);
    messages.lines().find_map(executable).context("cargo built no executable")
}
