//! Keeps one initialised data directory for each server build, as copying it is much faster than
//! initialising another.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::provider::{cache_directory, run};

/// Options that a server must be started with exactly as it was initialised.
const FIXED_OPTIONS: [&str; 2] = ["--lower-case-table-names", "--innodb-page-size"];

/// Fills `data` from the cache, or by `initialize`, which gets the fixed ones among `options`.
pub fn create(
    data: &Path,
    binary: &Path,
    options: &[String],
    initialize: impl FnOnce(&[String]) -> Result<()>,
) -> Result<()> {
    let is_fixed = |option: &&String| FIXED_OPTIONS.iter().any(|name| option.starts_with(name));
    let fixed: Vec<_> = options.iter().filter(is_fixed).cloned().collect();
    let mut key = DefaultHasher::new();
    (binary, fs::metadata(binary)?.modified()?, &fixed).hash(&mut key);
    let cached = cache_directory()?.join(format!("data-{:016x}", key.finish()));
    let lock = File::create(cached.with_extension("lock"))?;
    lock.lock()?;
    if cached.exists() {
        drop(lock);
        return copy(&cached, data);
    }
    initialize(&fixed)?;
    // Each server makes its own UUID.
    let _ = fs::remove_file(data.join("auto.cnf"));
    let partial = cached.with_extension("partial");
    let _ = fs::remove_dir_all(&partial);
    copy(data, &partial)?;
    Ok(fs::rename(partial, cached)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("-R").args([from, to])).map(drop)
}
