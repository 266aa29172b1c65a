//! The arguments of `datax-rs copy`.

use std::time::Duration;

use datax_copy::{IfExists, Incremental, Location, Request};
use datax_engine::{Error, Result};

use super::reliability::ReliabilityArgs;

const EXAMPLES: &str = "\
Examples:
  datax-rs copy mysql://app@db1/shop mysql://app@db2/shop --verify
  datax-rs copy $SRC $DST --tables 'order*' --exclude order_log --dry-run
  datax-rs copy $SRC $DST --if-exists truncate --resume --report copy.html
  datax-rs copy $SRC $DST --follow
  datax-rs copy $SRC $DST --incremental updated_at --max-threads-running 20

A password that a URL leaves out is read from DATAX_READER_PASSWORD or
DATAX_WRITER_PASSWORD, or from the file that the same name with _FILE added points to.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CopyArgs {
    /// mysql://user:password@host:port/database, or a JDBC URL
    #[arg(value_name = "SRC_URL")]
    source: String,

    /// The same; the database is created if it is missing
    #[arg(value_name = "DST_URL")]
    target: String,

    /// Copy only what matches, with * and ?; repeat it, or use commas
    #[arg(long, value_name = "GLOB")]
    tables: Vec<String>,

    /// Leave out what matches
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// How many tasks run at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1000), value_name = "N")]
    channels: u16,

    /// What to do with a target table that has rows
    #[arg(long, default_value = "fail", value_name = "ACTION")]
    if_exists: Action,

    /// After the first time, upsert only the rows whose COLUMN has moved on
    #[arg(long, value_name = "COLUMN")]
    incremental: Option<String>,

    /// How far before its watermark --incremental starts, to catch late commits
    #[arg(long, default_value = "5m", value_parser = super::duration::duration, requires = "incremental", value_name = "TIME")]
    overlap: Duration,

    /// Write to tables that have triggers, and let them fire
    #[arg(long, alias = "f")]
    fire_triggers: bool,

    /// After the copy, apply the source's changes until it is stopped or cut over
    #[arg(long, conflicts_with_all = ["incremental", "fire_triggers", "emit_job"])]
    pub follow: bool,

    /// End once all that the source had committed at the start is applied
    #[arg(long, requires = "follow")]
    pub until_caught_up: bool,

    /// Print the plan and the DDL; writes nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the data part as a DataX job; writes nothing
    #[arg(long, conflicts_with = "dry_run")]
    pub emit_job: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    #[value(aliases = ["refuse", "error"])]
    Fail,
    Append,
    Upsert,
    Truncate,
}

impl CopyArgs {
    pub fn will_write(&self) -> bool {
        !(self.dry_run || self.emit_job)
    }

    /// Why the arguments make no sense together.
    pub fn refusal(&self, reliability: &ReliabilityArgs) -> Option<&'static str> {
        [
            (reliability.snapshot, "--follow takes its own snapshots; leave out --snapshot"),
            (reliability.verify && !self.until_caught_up, "--follow does not end, so --verify would never run; run datax-rs verify beside it"),
            (matches!(self.if_exists, Action::Append | Action::Upsert), "--follow makes the target's tables equal to the source's, so they can keep no other rows; use --if-exists truncate"),
        ]
        .into_iter()
        .find_map(|(applies, reason)| (self.follow && applies).then_some(reason))
    }

    pub fn request(&self) -> Result<Request> {
        let if_exists = match (self.if_exists, &self.incremental) {
            (Action::Append, Some(_)) => {
                return Err(Error::fatal(
                    "--if-exists append would double the rows that --incremental reads again; leave it out",
                ));
            }
            (Action::Fail, _) => IfExists::Refuse,
            (Action::Append, _) => IfExists::Append,
            (Action::Upsert, _) => IfExists::Upsert,
            (Action::Truncate, _) => IfExists::Truncate,
        };
        Ok(Request {
            source: Location::source(&self.source)?,
            target: Location::target(&self.target)?,
            tables: self.tables.clone(),
            exclude: self.exclude.clone(),
            channels: self.channels.into(),
            if_exists,
            incremental: self
                .incremental
                .clone()
                .map(|column| Incremental { column, overlap: self.overlap }),
            fire_triggers: self.fire_triggers,
            will_write: self.will_write(),
            follows: self.follow,
            is_continued: false,
        })
    }
}
