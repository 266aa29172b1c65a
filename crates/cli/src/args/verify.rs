//! The arguments of `datax-rs verify`.

use std::ffi::OsString;
use std::path::PathBuf;

use datax_database::Databases;
use datax_engine::Result;
use datax_verify::{ExtraRows, VerifyRequest};

use super::resolved::Args;
use super::rules::RuleArgs;
use super::shared::{JobFileFlags, OneProcessFlags, ReadingFlags, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  datax-rs verify mysql://app@db1/shop mysql://app@db2/shop
  datax-rs verify $SRC $DST --tables 'order*' --repair
  datax-rs verify $SRC $DST --sql repair.sql
  datax-rs verify job.json --repair --delete-extra

Exit status: 0 equal, 1 different or not comparable, 2 bad usage.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct VerifyArgs {
    /// mysql://user:password@host:port/database, or a job file, or - for standard input
    #[arg(value_name = "SRC_URL|JOB")]
    source: OsString,

    /// The database or the server that should equal SRC_URL
    #[arg(value_name = "DST_URL")]
    target: Option<String>,

    /// Compare only what matches, with * and ?; repeat it, or use commas
    #[arg(long, value_name = "GLOB", requires = "target")]
    tables: Vec<String>,

    /// Leave out what matches
    #[arg(long, value_name = "GLOB", requires = "target")]
    exclude: Vec<String>,

    /// How many tables or ranges are compared at once [default: one for each core, from 2 to 8; up to 16 for a far server]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=16), value_name = "N", requires = "target")]
    pub channels: Option<u16>,

    /// Insert, update and delete the target's rows that differ
    #[arg(long)]
    pub repair: bool,

    /// Write the statements of a repair to this file, and change nothing
    #[arg(long, value_name = "FILE")]
    pub sql: Option<PathBuf>,

    /// Let a repair delete all rows that only the target has, however many, and whoever wrote them
    #[arg(long, conflicts_with = "allow_extra")]
    delete_extra: bool,

    /// Let the target hold other rows as well
    #[arg(long)]
    allow_extra: bool,

    /// Repair a target that has been cut over, which undoes its newer writes
    #[arg(long)]
    restart: bool,

    #[command(flatten)]
    file: JobFileFlags,
    #[command(flatten)]
    one_process: OneProcessFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    rules: RuleArgs,
}

impl VerifyArgs {
    pub fn apply(&self, args: &mut Args) -> Result<(), String> {
        self.refusal().map_or(Ok(()), Err)?;
        (args.run.verify, args.run.restart) = (true, self.restart);
        self.one_process.apply(args);
        self.reading.apply(args);
        self.report.apply(args);
        self.file.apply(None, args)
    }

    /// Why the arguments make no sense together.
    fn refusal(&self) -> Option<&'static str> {
        if self.target.is_none() && self.source.to_string_lossy().contains("://") {
            Some("give two URLs, as in datax-rs verify SRC_URL DST_URL, or one job file")
        } else if self.delete_extra && !self.repair && self.sql.is_none() {
            Some("--delete-extra needs --repair or --sql")
        } else {
            None
        }
    }

    /// `None` for a job file.
    pub async fn request(&self) -> Result<Option<VerifyRequest>> {
        let Some(target) = &self.target else { return Ok(None) };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let rules = self.rules.read()?;
        let mut databases = Databases::between(&self.source.to_string_lossy(), target).await?;
        (databases.map.tables, databases.map.exclude) = (self.tables.clone(), self.exclude.clone());
        self.rules.apply(rules, &mut databases.map)?;
        databases.channels = self.channels.map_or(cores.clamp(2, 8), usize::from);
        Ok(Some(VerifyRequest { databases, extra_rows: self.extra_rows(), is_followed: false }))
    }

    pub fn job(&self) -> Option<PathBuf> {
        self.target.is_none().then(|| self.source.clone().into())
    }

    pub fn extra_rows(&self) -> ExtraRows {
        match (self.delete_extra, self.allow_extra) {
            (true, _) => ExtraRows::Delete,
            (_, true) => ExtraRows::Allow,
            _ => ExtraRows::Report,
        }
    }
}
