//! The flags that choose what a run writes about itself.

use std::io::Write;
use std::path::{Path, PathBuf};

use datax_engine::{Error, Result};

use super::journal::Journal;
use crate::log::Format;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Watching")]
pub struct Outputs {
    /// Write a report of the run, even if it fails: one page for .html, otherwise JSON
    #[arg(long, global = true, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Keep the run's metrics in this file, in Prometheus's text format
    #[arg(long, global = true, value_name = "FILE")]
    metrics_file: Option<PathBuf>,

    /// json makes each line of the log an object
    #[arg(long, global = true, default_value = "text", value_name = "FORMAT")]
    pub log_format: Format,
}

impl Outputs {
    pub fn has_files(&self) -> bool {
        self.report.is_some() || self.metrics_file.is_some()
    }

    /// Fails if one output would overwrite another, or the job.
    pub fn check_paths(&self, job: Option<&Path>, dirty_file: Option<&Path>) -> Result<()> {
        let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let mut taken = vec![("the job file itself", job.and_then(resolve))];
        for (flag, path) in [
            ("--dirty-file", dirty_file),
            ("--report", self.report.as_deref()),
            ("--metrics-file", self.metrics_file.as_deref()),
        ] {
            let Some(path) = path.filter(|path| !is_stream(path)).and_then(resolve) else {
                continue;
            };
            if let Some((other, _)) = taken.iter().find(|(_, other)| other.as_ref() == Some(&path))
            {
                let what = if other.starts_with('-') {
                    format!("the file of {other}")
                } else {
                    (*other).to_owned()
                };
                return Err(Error::fatal(format_args!("{flag} names {what}; give another path")));
            }
            taken.push((flag, Some(path)));
        }
        Ok(())
    }

    /// Done at the start too, so that a run that is killed leaves no earlier run's success behind.
    pub fn write_all(&self, journal: &Journal) -> Result<()> {
        let report =
            self.report.as_deref().filter(|path| journal.outcome.is_some() || !is_stream(path));
        let reported = report.map_or(Ok(()), |path| {
            let is_page = path.extension().is_some_and(|ending| {
                ["html", "htm"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            });
            let text = if is_page {
                super::html::html(journal)
            } else {
                format!("{:#}\n", super::json::json(journal))
            };
            replace("--report", path, &text)
        });
        reported.and(self.write_metrics(journal))
    }

    pub fn write_metrics(&self, journal: &Journal) -> Result<()> {
        let file = self
            .metrics_file
            .as_deref()
            .filter(|path| journal.outcome.is_some() || !is_stream(path));
        file.map_or(Ok(()), |path| {
            replace("--metrics-file", path, &super::metrics::metrics(journal))
        })
    }
}

/// A pipe or a device, such as /dev/stdout, which can only be added to.
fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// A reader of the file sees the old text or the new, never a part.
fn replace(flag: &str, path: &Path, text: &str) -> Result<()> {
    let write = || {
        if is_stream(path) {
            return std::fs::OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes());
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .permissions(readable)
            .tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error: std::io::Error| {
        Error::fatal(format_args!(
            "{flag}: cannot write {} ({}); give a file in a directory that exists and has room",
            path.display(),
            error.kind()
        ))
    })
}
