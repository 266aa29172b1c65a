//! `datax-rs cutover`. It holds no lock in the source, which could make live writers look stopped.

mod finish;
mod old_source;
mod proof;
mod receipt;
mod target_log;

use std::cell::RefCell;
use std::time::Duration;

use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_verify::{Subject, Verdict, compare_definitions};
pub use old_source::OldSource;
use receipt::Receipt;
use target_log::TargetLog;
use tokio::time::Instant;

use super::records::{Given, locate};
use super::session::{inspect, look, not_followed, take_over, undo_cutover};
use crate::align::SourceWrites;
use crate::apply::{Replay, Until};
use crate::impact::Impact;
use crate::owner::Role;
use crate::scan::Scan;
use crate::server::OpenWriters;
use crate::state::Phase;
use crate::survey::{self, FOLLOWING};

/// For this long before the final checks, no followed table may have changed.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct CutoverRequest {
    /// Bounds the wait for the writes to stop. A comparison that has begun is finished.
    pub timeout: Duration,
    /// The user vouches that only the follower has written to the target since the last verify.
    pub trusts_target: bool,
}

/// What has kept an attempt from ending, with the remedy.
type Obstacle = &'static str;

const WRITES: Obstacle =
    "followed tables are still being written; stop the application's writes to the source";
const PREPARED: Obstacle =
    "an XA transaction on followed tables is still prepared; commit it or roll it back";
const OPEN: Obstacle = "a transaction that may have written a followed table is still open in the source (see information_schema.INNODB_TRX); commit it or roll it back";

/// The `error`'s message without its remedy.
fn cause_of(error: &Error) -> String {
    error.message.split(';').next().unwrap_or_default().to_owned()
}

/// Gives the receipt.
pub async fn cut_over(
    databases: &Databases,
    options: &RunOptions,
    request: CutoverRequest,
) -> Result<String> {
    let databases = &locate(databases, Given::Urls).await?;
    let deadline = Instant::now() + request.timeout.min(Duration::from_secs(1 << 30));
    // A follower may have copied the last row, and be about to take its first position.
    loop {
        match look(databases).await?.ok_or_else(|| not_followed(databases))? {
            (record, _) if record.phase != Phase::Copying => break,
            (_, true) if Instant::now() < deadline => tokio::time::sleep(QUIET / 10).await,
            _ => {
                return Err(Error::fatal(
                    "the first copy is not finished; let copy --follow run until status says following",
                ));
            }
        }
    }
    let (_lock, progress) = (Role::Command.lock(databases).await?, RefCell::default());
    let mut replay = take_over(databases, options, Role::Command, &progress, None).await?;
    if let Some(text) = &replay.record.receipt {
        let old_source = OldSource::ask(databases, &replay.record).await;
        old_source.require_unchanged()?;
        return Ok(format!("The target had been cut over already.\n{text}\n{}", old_source.line()));
    }
    loop {
        match attempt(&mut replay, request, deadline).await? {
            Ok(receipt) => return finish::conclude(&mut replay, receipt).await,
            Err(obstacle) if Instant::now() >= deadline => {
                return Err(Error::fatal(format_args!(
                    "not cut over, as after {:?} {obstacle}, and run cutover again",
                    request.timeout
                )));
            }
            Err(_) => tokio::time::sleep(QUIET / 10).await,
        }
    }
}

async fn attempt(
    replay: &mut Replay<'_>,
    request: CutoverRequest,
    deadline: Instant,
) -> Result<Result<Receipt, Obstacle>> {
    if let Err(obstacle) = await_quiet(replay, deadline).await? {
        return Ok(Err(obstacle));
    }
    let mut target_log = TargetLog::open(replay).await?;
    let outcome = final_checks(replay, request, &mut target_log).await;
    let stillness = is_still(replay).await;
    let outcome = match (stillness, outcome) {
        (Ok(Ok(writers)), Ok(mut receipt)) => {
            receipt.writers = writers;
            target_log.close(replay, &mut receipt).await.map(|()| Ok(receipt))
        }
        // A difference may only be a write that has come meanwhile.
        (Ok(Err(obstacle)), _) => Ok(Err(obstacle)),
        (Err(error), _) | (_, Err(error)) => Err(error),
    };
    if !matches!(outcome, Ok(Ok(_))) && replay.record.phase == Phase::CuttingOver {
        undo_cutover(replay).await?;
    }
    outcome
}

/// Waits for a quiet second, even if the source is read-only: that stops neither a privileged login nor
/// replication.
async fn await_quiet(replay: &mut Replay<'_>, deadline: Instant) -> Result<Result<(), Obstacle>> {
    inspect(replay).await?;
    replay.catch_up().await?;
    let (mut quiet_until, mut seen) = (Instant::now() + QUIET, replay.changes);
    while Instant::now() < quiet_until && replay.record.checkpoint.is_some() {
        replay.run(Until::Time(quiet_until.min(Instant::now() + QUIET / 20))).await?;
        replay.catch_up().await?;
        if std::mem::replace(&mut seen, replay.changes) != replay.changes {
            if Instant::now() >= deadline {
                return Ok(Err(WRITES));
            }
            quiet_until = Instant::now() + QUIET;
        }
    }
    for _ in 0..2 {
        if replay.record.state.needs_resync() {
            replay.resync(SourceWrites::HaveStopped).await?;
        }
    }
    Ok(match &replay.record.state {
        state if state.prepared.values().any(|tables| !tables.is_empty()) => Err(PREPARED),
        state if replay.changes != seen || state.needs_resync() => Err(WRITES),
        _ => is_still(replay).await?.map(drop),
    })
}

/// Whether nothing has been written since the replay's position. A transaction that commits between
/// the two questions shows in the second.
async fn is_still(replay: &mut Replay<'_>) -> Result<Result<OpenWriters, Obstacle>> {
    let state = &replay.record.state;
    let tables = Vec::from_iter(
        state.sources(&replay.databases.map).map(|table| replay.databases.source.quote(&table)),
    );
    let writers = replay.server.open_writers(&tables).await?;
    replay.server.reconnect().await?;
    let (end, unlogged) = (replay.server.log_end().await?, replay.server.unlogged().await?);
    let Some(from) = &replay.record.checkpoint else { return Ok(Err(WRITES)) };
    let scan = Scan::start(&replay.server.log, from, end).await?;
    let has_changed = scan.first_change(replay.scope(), Impact::is_change).await?.is_some();
    Ok(match writers {
        _ if has_changed || unlogged != state.unlogged => Err(WRITES),
        OpenWriters::Some => Err(OPEN),
        _ => Ok(writers),
    })
}

async fn final_checks(
    replay: &mut Replay<'_>,
    request: CutoverRequest,
    target_log: &mut TargetLog,
) -> Result<Receipt> {
    let (survey, left_out) =
        survey::for_writing(&replay.databases, replay.options, FOLLOWING).await?;
    let mut verdict = Verdict::new(Subject::Database);
    verdict.not_compared = left_out;
    compare_definitions(&survey, &replay.databases, true, &mut verdict).await?;
    if let Some(unread) = survey.source.unreadable.first() {
        return Err(Error::fatal(format_args!(
            "not cut over, as the source's login may not read {unread}; grant it SELECT on *.*"
        )));
    }
    let basis =
        proof::compare_rows(replay, &survey, target_log, request.trusts_target, &mut verdict)
            .await?;
    if !verdict.is_equal() {
        replay.record.verified = None;
        replay.commit_record().await?;
        return Err(Error::fatal(format_args!(
            "not cut over, as the target differs from the source. Repair its rows with verify --repair, and run any DDL shown.\n{}",
            verdict.text()
        )));
    }
    replay.record.phase = Phase::CuttingOver;
    replay.commit("").await?;
    let mut receipt = Receipt::new(basis, verdict);
    finish::complete_target(replay, &survey, &mut receipt).await?;
    survey.close().await;
    Ok(receipt)
}
