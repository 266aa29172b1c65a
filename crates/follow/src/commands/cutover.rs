//! `datax-rs cutover`. It takes no lock in the source, which could make live writers look stopped.

use std::cell::RefCell;
use std::time::Duration;

use datax_database::{Databases, DdlStep, Survey};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, LogPosition};
use datax_mysql_schema::{Notes, ObjectKind};
use datax_verify::{Subject, Verdict, compare_definitions};
use tokio::time::Instant;

use super::proof;
use super::session::{look, not_followed, take_over, undo_cutover};
use crate::align::SourceWrites;
use crate::apply::{Replay, Until};
use crate::owner::Role;
use crate::requirements::is_replica;
use crate::resync::triggers_of;
use crate::scan::Scan;
use crate::state::Phase;
use crate::survey::{self, FOLLOWING};

/// For this long before the final checks, no followed table may have changed.
const QUIET: Duration = Duration::from_secs(1);

/// What the final checks have done.
struct Done {
    verified_at: Option<LogPosition>,
    rows_compared: u64,
    counters: Vec<String>,
    triggers: Vec<String>,
    events: Vec<String>,
    notes: Vec<String>,
}

/// Gives the receipt. `timeout` bounds the wait for the writes to stop. A comparison that has begun is finished.
pub async fn cut_over(
    databases: &Databases,
    options: &RunOptions,
    timeout: Duration,
) -> Result<String> {
    let deadline = Instant::now() + timeout.min(Duration::from_secs(1 << 30));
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
    let (_lock, progress) = (Role::Command.lock(&databases.target).await?, RefCell::default());
    let mut replay = take_over(databases, options, Role::Command, &progress).await?;
    if let Some(text) = replay.record.receipt.take() {
        return Ok(format!("The target had been cut over already.\n{text}"));
    }
    loop {
        if let Some(text) = attempt(&mut replay, deadline).await? {
            replay.record.phase = Phase::CutOver;
            replay.commit(&format!(", receipt = {}", utf8_literal(&text))).await?;
            return Ok(text);
        } else if Instant::now() >= deadline {
            let is_xa_open = replay.record.state.prepared.values().any(|tables| !tables.is_empty());
            let cause = if is_xa_open {
                "an XA transaction on followed tables is still prepared; commit it or roll it back"
            } else {
                "followed tables are still being written; stop the application's writes to the source"
            };
            return Err(Error::fatal(format_args!(
                "not cut over, as after {timeout:?} {cause}, and run cutover again"
            )));
        }
    }
}

/// The receipt, or `None` if the source has changed meanwhile.
async fn attempt(replay: &mut Replay<'_>, deadline: Instant) -> Result<Option<String>> {
    let conn = &mut replay.server.conn;
    // A read-only replica still takes its primary's writes.
    let is_read_only = conn.row("SELECT @@global.read_only").await? && !is_replica(conn).await?;
    replay.catch_up().await?;
    let mut quiet_until = Instant::now() + if is_read_only { Duration::ZERO } else { QUIET };
    let mut seen = replay.changes;
    while Instant::now() < quiet_until && replay.record.checkpoint.is_some() {
        replay.run(Until::Time(quiet_until.min(Instant::now() + QUIET / 20))).await?;
        replay.catch_up().await?;
        if std::mem::replace(&mut seen, replay.changes) != replay.changes {
            if Instant::now() >= deadline {
                return Ok(None);
            }
            quiet_until = Instant::now() + QUIET;
        }
    }
    for _ in 0..2 {
        if replay.record.state.needs_resync() {
            replay.resync(SourceWrites::HaveStopped).await?;
        }
    }
    let state = &replay.record.state;
    if replay.changes != seen
        || state.needs_resync()
        || state.prepared.values().any(|tables| !tables.is_empty())
    {
        tokio::time::sleep(QUIET / 10).await;
        return Ok(None);
    }
    let outcome = final_checks(replay).await;
    let end = replay.server.log_end().await?;
    let Some(from) = replay.record.checkpoint.clone() else { return Ok(None) };
    let has_changed = Scan::start(replay.scope(), &from, end)
        .await?
        .first_change(replay.scope())
        .await?
        .is_some();
    if (has_changed || outcome.is_err()) && replay.record.phase == Phase::CuttingOver {
        undo_cutover(replay).await?;
    }
    if has_changed {
        return Ok(None);
    }
    let is_read_only = is_read_only && replay.server.conn.row("SELECT @@global.read_only").await?;
    Ok(Some(receipt(&replay.databases, &from.position, is_read_only, &outcome?)))
}

async fn final_checks(replay: &mut Replay<'_>) -> Result<Done> {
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
    let verified_at = proof::compare_rows(replay, &survey, &mut verdict).await?;
    if !verdict.is_equal() {
        replay.record.verified = None;
        replay.commit(", verified = 'null'").await?;
        return Err(Error::fatal(format_args!(
            "not cut over, as the target differs from the source. Repair its rows with verify --repair, and run any DDL shown.\n{}",
            verdict.text()
        )));
    }
    replay.record.phase = Phase::CuttingOver;
    replay.commit("").await?;
    let (mut counters, mut triggers, notes) = (Vec::new(), Vec::new(), Notes::default());
    let target = &replay.databases.target;
    let finishing = survey.target_pool.with(async |conn| {
        for table in &survey.source.tables {
            if let Some(held) = survey.target.tables.get(&table.target).map(|held| &held.definition)
                && let Some(counter) =
                    table.definition.counter().filter(|&own| Some(own) > held.counter())
            {
                DdlStep::SetCounter { table: &table.target, held, counter }
                    .run(conn, target, &notes)
                    .await?;
                counters.push(format!("{} to {counter}", table.target.table));
            }
        }
        for trigger in triggers_of(&survey) {
            if !DdlStep::CreateObject(trigger).run(conn, target, &notes).await? {
                return Err(Error::fatal(format_args!(
                    "not cut over, as a trigger could not be created: {}",
                    notes.lines().join("; ")
                )));
            }
            triggers.push(trigger.name.clone());
        }
        Ok(())
    });
    finishing.await?;
    survey.advance_sequences().await?;
    survey.close().await;
    let events = enabled_events(&mut replay.server.conn, &survey).await?;
    if is_replica(&mut replay.server.conn).await? {
        notes.add(
            "the source",
            "is a replica, and what it has not yet applied from its primary is not in the target",
        );
    }
    let rows_compared = verdict.tables.iter().map(|table| table.source_rows).sum();
    let unseen = verdict.not_compared.into_iter().map(|item| format!("not compared: {item}"));
    Ok(Done {
        verified_at,
        rows_compared,
        counters,
        triggers,
        events,
        notes: notes.lines().into_iter().chain(unseen).collect(),
    })
}

async fn enabled_events(source: &mut Connection, survey: &Survey) -> Result<Vec<String>> {
    let names: Vec<String> =
        source.rows("SELECT EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() AND STATUS <> 'DISABLED' ORDER BY 1").await?;
    let is_followed = |name: &&String| {
        survey
            .source
            .objects
            .iter()
            .any(|found| found.object.kind == ObjectKind::Event && found.object.name == **name)
    };
    Ok(names
        .iter()
        .filter(is_followed)
        .map(|name| format!("ALTER EVENT {} ENABLE;", identifier(name)))
        .collect())
}

fn receipt(
    databases: &Databases,
    position: &LogPosition,
    is_read_only: bool,
    done: &Done,
) -> String {
    let list = |items: &[String], joint: &str| {
        if items.is_empty() { "none".to_owned() } else { items.join(joint) }
    };
    let Done { verified_at, rows_compared, counters, triggers, events, notes } = done;
    let stopped = if is_read_only {
        "the source is read-only"
    } else {
        "no followed table changed from one second before the final checks until their end"
    };
    let (proof, since) = match verified_at {
        Some(at) => (
            format!(
                "verify found all tables equal at {at}, and the {rows_compared} rows that may have changed since are equal"
            ),
            " Nor would a direct write to the target since that verify.",
        ),
        None => (
            format!(
                "there was no earlier clean verify to use, so everything was verified: all {rows_compared} rows are equal"
            ),
            "",
        ),
    };
    let lines = [
        format!(
            "Cut over: {}, at {position}, on {}.",
            databases.title(),
            jiff::Timestamp::now().strftime("%F %T UTC")
        ),
        format!("Writes had stopped: {stopped}."),
        format!("Proof: {proof}. So are the definitions that both logins can see."),
        format!("AUTO_INCREMENT counters raised: {}.", list(counters, ", ")),
        format!("Triggers created: {}.", list(triggers, ", ")),
        format!("Events to enable in the target: {}", list(events, " ")),
        format!(
            "Blind spots: a transaction that is still open in the source would not show here, nor would a write that bypasses its binary log.{since}"
        ),
    ];
    let notes = notes.iter().map(|note| format!("Note: {note}"));
    lines
        .into_iter()
        .chain(notes)
        .map(|line| line.replace(char::is_control, " "))
        .collect::<Vec<_>>()
        .join("\n")
}
