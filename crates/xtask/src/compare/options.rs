//! The flags of `cargo xtask compare`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// A Java DataX installation; `java` and `python3` must be on PATH
    #[arg(long)]
    pub datax_home: PathBuf,
    /// SQL that creates the jobs' tables, run afresh on both servers for each engine
    #[arg(long, requires = "jobs")]
    pub setup: Option<PathBuf>,
    /// SQL for the target server instead, for jobs whose two sides use the same names
    #[arg(long, requires = "jobs")]
    pub target_setup: Option<PathBuf>,
    /// The file that txtfilereader and hdfsreader read, whatever their path
    #[arg(long, requires = "jobs")]
    pub input: Option<PathBuf>,
    /// Variables for the jobs, as "-Dname=value ..."
    #[arg(short, long, allow_hyphen_values = true, default_value = "")]
    pub params: String,
    /// Run only the built-in cases whose names contain this
    #[arg(long, default_value = "")]
    pub only: String,
    /// Job files [default: the built-in set]
    pub jobs: Vec<PathBuf>,
}
