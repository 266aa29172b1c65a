//! The arguments of `datax-rs copy`.

use std::time::Duration;

use datax_copy::{CopyRequest, IfExists, Incremental};
use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_follow::FollowRequest;
use datax_job::Rate;

use super::resolved::Args;
use super::rules::RuleArgs;
use super::shared::{OneProcessFlags, ResumeFlags, TransferFlags};

const EXAMPLES: &str = "\
Examples:
  datax-rs copy mysql://app@db1/shop mysql://app@db2/shop --verify
  datax-rs copy $SRC $DST --tables 'order*' --exclude order_log --dry-run
  datax-rs copy $SRC $DST --if-exists truncate --resume --report copy.html
  datax-rs copy mysql://db1 mysql://db2 --users --follow
  datax-rs copy mysql://db1 mysql://db2 --databases 'shop_*' --rename-database 'shop_*=shop'
  datax-rs copy $SRC $DST --subset 'customer: id < 20' --mask '*.email=email'
  datax-rs copy $SRC $DST --incremental updated_at --max-threads-running 20

A password that a URL leaves out is read from DATAX_READER_PASSWORD or
DATAX_WRITER_PASSWORD, from the file that the same name with _FILE added points to,
or from where the mysql client would find it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CopyArgs {
    /// mysql://user:password@host:port/database, or a JDBC URL; without a database, the whole server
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

    /// How many tasks run at once [default: 4, and up to 16 for a far server]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000), value_name = "N")]
    pub channels: Option<u16>,

    /// What to do with a target table that has rows
    #[arg(long, default_value = "fail", value_name = "ACTION")]
    if_exists: Action,

    /// After the first time, upsert only the rows whose COLUMN has moved on
    #[arg(long, value_name = "COLUMN")]
    incremental: Option<String>,

    /// How far before its watermark --incremental starts, to catch late commits
    #[arg(long, default_value = "5m", value_parser = super::duration::duration, requires = "incremental", value_name = "TIME")]
    overlap: Duration,

    /// Give existing tables the indexes, foreign keys and triggers that they lack
    #[arg(long)]
    create_missing: bool,
    /// Create tables and objects, and copy no row
    #[arg(long, conflicts_with_all = ["incremental", "follow", "emit_job"])]
    schema_only: bool,
    /// Exit 0 even if something is lost, such as a trigger that the target refuses
    #[arg(long, overrides_with = "strict")]
    no_strict: bool,
    /// Exit 1 if anything is lost; this is the default
    #[arg(long, overrides_with = "no_strict")]
    strict: bool,
    /// Also copy the accounts that use the database, and their grants on it; between servers, all
    #[arg(long, conflicts_with = "emit_job")]
    users: bool,
    /// For a new target that nobody uses yet: turn its logs off during the copy, where that is safe
    #[arg(long, conflicts_with_all = ["emit_job", "incremental"])]
    pub bulk: bool,
    /// Copy no faster than this, over all channels
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    max_rows_per_second: Option<u64>,
    /// The same in bytes, such as 500000 or 20M
    #[arg(long, value_parser = byte_count, value_name = "N")]
    max_bytes_per_second: Option<u64>,
    /// Write to tables that have triggers, and let them fire
    #[arg(long)]
    fire_triggers: bool,

    /// After the copy, apply the source's changes until it is stopped or cut over
    #[arg(long, conflicts_with_all = ["incremental", "fire_triggers", "emit_job"])]
    pub follow: bool,

    /// End once all that the source had committed at the start is applied
    #[arg(long, requires = "follow")]
    until_caught_up: bool,

    /// After a cutover, feed the old server from the new one; name the new one first
    #[arg(long, requires = "follow", conflicts_with_all = ["tables", "exclude", "rename", "rename_database", "origin_column", "mask", "rules", "dry_run", "bulk"])]
    reverse: bool,

    /// Print the plan and the DDL; writes nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the data part as a DataX job; writes nothing
    #[arg(long, conflicts_with = "dry_run")]
    pub emit_job: bool,
    #[command(flatten)]
    resume: ResumeFlags,
    #[command(flatten)]
    one_process: OneProcessFlags,
    #[command(flatten)]
    transfer: TransferFlags,
    #[command(flatten)]
    rules: RuleArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    #[value(aliases = ["refuse", "error"])]
    Fail,
    Append,
    Upsert,
    Truncate,
    Repair,
    Recreate,
}

impl CopyArgs {
    pub fn will_write(&self) -> bool {
        !(self.dry_run || self.emit_job)
    }

    pub fn following(&self) -> FollowRequest {
        FollowRequest { until_caught_up: self.until_caught_up, is_reverse: self.reverse }
    }

    pub fn apply(&self, args: &mut Args) -> Result<(), &'static str> {
        self.resume.apply(args);
        self.one_process.apply(args);
        self.transfer.apply(args);
        self.refusal(&args.run).map_or(Ok(()), Err)
    }

    /// Why the arguments make no sense together.
    fn refusal(&self, run: &RunOptions) -> Option<&'static str> {
        if self.schema_only && (run.verify || run.resume || run.restart) {
            return Some("--schema-only copies no row, so it has nothing to verify or resume");
        }
        let repairs = matches!(self.if_exists, Action::Repair);
        if repairs && (self.incremental.is_some() || self.emit_job || self.fire_triggers) {
            return Some(
                "--if-exists repair compares all rows and fires no trigger, so it cannot go with --incremental, --emit-job or --fire-triggers",
            );
        } else if repairs && !self.follow && (run.snapshot || run.no_snapshot) {
            return Some(
                "--if-exists repair reads the source at one instant; leave out --snapshot and --no-snapshot",
            );
        }
        [
            (
                self.reverse && matches!(self.if_exists, Action::Truncate | Action::Recreate),
                "--reverse keeps the old server's rows; leave it out to reload them, or use --if-exists repair",
            ),
            (run.snapshot, "--follow takes its own snapshots; leave out --snapshot"),
            (
                run.verify && !self.until_caught_up,
                "--follow does not end, so --verify would never run; run datax-rs verify beside it",
            ),
            (
                matches!(self.if_exists, Action::Append | Action::Upsert),
                "--follow makes the target's tables equal to the source's, so they can keep no other rows; use --if-exists truncate or repair",
            ),
        ]
        .into_iter()
        .find_map(|(applies, reason)| (self.follow && applies).then_some(reason))
    }

    pub async fn request(&self) -> Result<CopyRequest> {
        let if_exists = match (self.if_exists, &self.incremental) {
            (Action::Append, Some(_)) => {
                return Err(Error::fatal(
                    "--if-exists append would double the rows that --incremental reads again; leave it out",
                ));
            }
            (Action::Repair, _) => IfExists::Repair,
            (Action::Fail, _) => IfExists::Refuse,
            (Action::Append, _) => IfExists::Append,
            (Action::Upsert, _) => IfExists::Upsert,
            (Action::Truncate, _) => IfExists::Truncate,
            (Action::Recreate, _) => IfExists::Recreate,
        };
        let rules = self.rules.read()?;
        if rules.has_subset() && (self.follow || self.emit_job || self.incremental.is_some()) {
            return Err(Error::fatal(
                "--subset chooses its rows at one instant, so it cannot go with --follow, --incremental or --emit-job; leave one out",
            ));
        } else if self.follow && rules.has_filters() {
            return Err(Error::fatal(
                "--follow cannot honour --where, as a row may move into or out of the condition; leave one of them out",
            ));
        } else if self.emit_job && rules.has_masks() {
            return Err(Error::fatal(
                "--emit-job: a job cannot hold --mask, and would copy the real values; run the copy itself",
            ));
        }
        let mut databases = Databases::between(&self.source, &self.target).await?;
        (databases.map.tables, databases.map.exclude) = (self.tables.clone(), self.exclude.clone());
        self.rules.apply(rules, &mut databases.map)?;
        databases.channels = self.channels.map_or(databases.channels, usize::from);
        Ok(CopyRequest {
            databases,
            if_exists,
            incremental: self
                .incremental
                .clone()
                .map(|column| Incremental { column, overlap: self.overlap }),
            fire_triggers: self.fire_triggers,
            creates_missing: self.create_missing,
            schema_only: self.schema_only,
            is_strict: !self.no_strict,
            copies_users: self.users,
            is_bulk: self.bulk,
            rate: Rate { records: self.max_rows_per_second, bytes: self.max_bytes_per_second },
            will_write: self.will_write(),
            handover: None,
        })
    }
}

fn byte_count(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|prefix| *prefix == unit.trim().to_uppercase().trim_end_matches(['I', 'B']));
    let count = digits
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    count
        .filter(|&count| count > 0)
        .ok_or("give a whole number of bytes, with K, M or G if you like")
}
