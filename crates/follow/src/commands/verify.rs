//! `verify` of a followed pair. Both sides are compared at one position of the log, so that writes
//! to the source raise no false alarm.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::Checkpoint;
use datax_database::state::followed::TABLE;
use datax_database::{Databases, Location};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result, Transfer};
use datax_mysql_client::{Connection, json_literal};
use datax_verify::{
    Action, Comparer, Repaired, Subject, Verdict, VerifyRequest, compare_definitions,
    refuse_mass_delete, verify_databases,
};
use tracing::warn;

use super::records::{Given, locate};
use super::session::{is_cut_over, look, take_over};
use crate::align::{Aligned, SourceWrites};
use crate::owner::Role;
use crate::server::Server;
use crate::state::{Mark, Phase, Record, Verified};
use crate::survey;

const ALIGNMENTS: usize = 5;

/// Falls back to a plain comparison if the target does not follow this source. A caller that says
/// `is_followed` is the follower, and so changes are applied though none is running.
pub async fn verify_followed(
    request: &VerifyRequest,
    options: &RunOptions,
    action: Action<'_>,
    transfer: Transfer<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let request =
        &VerifyRequest { databases: locate(&request.databases, Given::Flags).await?, ..*request };
    let databases = &request.databases;
    let Some((mut record, is_running)) = look(databases).await? else {
        return verify_databases(request, options, action, transfer, verdict).await;
    };
    if record.phase == Phase::CutOver {
        if matches!(action, Action::Repair) && !options.restart {
            return Err(is_cut_over(databases, "--repair"));
        } else if matches!(action, Action::Repair) {
            warn!(target: "Follow", "--restart: the target has been cut over, and the repair undoes its newer writes.");
        }
        return verify_databases(request, options, action, transfer, verdict).await;
    }
    record.check_rules(databases)?;
    let map = &databases.map;
    let is_whole = map.databases.is_empty() && map.tables.is_empty() && map.exclude.is_empty()
        || record.state.chooses_as(map);
    let mut chosen = if is_whole { record.followed(databases) } else { databases.clone() };
    chosen.map.rules = databases.map.rules.clone();
    let mut server = Server::connect(&databases.source.endpoint).await?;
    let is_source = match server.log.server == record.state.server {
        true => server.log.is_database(&record.state.database),
        false => server.resume(&mut record).await.is_ok(),
    };
    let is_ready = is_source && record.checkpoint.is_some();
    server.conn.close().await;
    let equal_at = match action {
        Action::Script(_) => {
            return Err(Error::fatal(
                "--sql: the target is followed, so a script would be out of date when it is run; use --repair",
            ));
        }
        Action::Repair if !is_ready => {
            return Err(Error::fatal(format_args!(
                "--repair: the target follows {}; name that source, and wait until its first copy is done",
                record.state.source
            )));
        }
        // Only `copy --follow --verify` applies changes without a running follower.
        Action::Report if !is_ready || !is_running && !request.is_followed => {
            let marks = marks(databases).await?;
            let plain = VerifyRequest { databases: chosen, is_followed: true, ..*request };
            verify_databases(&plain, options, action, transfer, verdict).await?;
            verdict.notes.extend(
                (!is_ready || !verdict.is_equal()).then(|| {
                    "the target is followed, but no follower is applying this source's changes now, so the latest ones show as differences".to_owned()
                }),
            );
            if !is_ready {
                return Ok(());
            }
            // The cutover looks again at all that has changed since, which includes what was seen here.
            record.checkpoint.clone().map(|at| Verified { at, marks })
        }
        _ => {
            let _watch = transfer.watch(Some(&databases.servers()), options).await?;
            let mut position = compare(&chosen, options, &[], verdict).await?;
            let differing: Vec<_> = verdict
                .tables
                .iter()
                .filter(|table| !table.is_equal)
                .map(|table| table.name.clone())
                .collect();
            if matches!(action, Action::Repair) && !differing.is_empty() {
                refuse_mass_delete(request.extra_rows, verdict)?;
                position = compare(&chosen, options, &differing, verdict).await?;
            }
            position
        }
    };
    if is_whole || !verdict.is_equal() {
        record_proof(databases, &record, equal_at.filter(|_| verdict.is_equal()), verdict).await;
    }
    Ok(())
}

/// Repairs the tables `to_repair` first. Gives the position from which on changes are not compared.
///
/// One snapshot may not serve all tables, and each round compares those that it does.
async fn compare(
    databases: &Databases,
    options: &RunOptions,
    to_repair: &[String],
    verdict: &mut Verdict,
) -> Result<Option<Verified>> {
    let (mut resynced, mut compared) = (BTreeMap::<_, Option<Repaired>>::new(), BTreeSet::new());
    let (mut to_repair, mut first, mut idle_rounds) = (to_repair.iter(), None, 0);
    while idle_rounds < ALIGNMENTS {
        let (lock, progress) = (Role::Command.lock(databases).await?, RefCell::default());
        let mut replay = take_over(databases, options, Role::Command, &progress, None).await?;
        if replay.record.phase == Phase::CutOver {
            return Err(Error::fatal("the target has just been cut over; run the command again"));
        }
        to_repair.by_ref().for_each(|table| replay.mark_stale(table, "it differs"));
        replay.catch_up().await?;
        let done = resynced.len() + compared.len();
        if replay.record.state.needs_resync() {
            for (table, repaired) in replay.resync(SourceWrites::Continue).await? {
                let known = resynced.entry(table).or_default();
                *known = known.or(repaired);
            }
        }
        let survey = if compared.is_empty() {
            *verdict = Verdict::new(Subject::Database);
            let survey = survey::for_comparing(databases, options, verdict).await?;
            compare_definitions(&survey, databases, true, verdict).await?;
            survey
        } else {
            survey::for_comparing(databases, options, &mut Verdict::new(Subject::Database)).await?
        };
        survey.close().await;
        let mut left = Vec::from_iter(survey.shared_tables().map(|table| table.name.clone()));
        left.retain(|table| !compared.contains(table));
        let is_ready = |table: &&String| !replay.record.state.stale.contains(*table);
        let ready: Vec<_> = left.iter().filter(is_ready).cloned().collect();
        let marks = marks(databases).await?;
        let mut aligned = replay.align(&survey.source, &ready, SourceWrites::Continue).await?;
        // The definitions must be those of the position too.
        let has_definitions = !compared.is_empty() || !replay.record.state.has_new_schema;
        aligned
            .tables
            .retain(|table, _| has_definitions && !replay.record.state.stale.contains(table));
        if !aligned.tables.is_empty() {
            let mut snapshot = aligned.sides.target.manual_snapshot(databases.channels).await?;
            snapshot.start().await?;
            snapshot.install();
        }
        replay.commit("").await?;
        let position = replay.record.checkpoint.take();
        // The follower goes on while the two snapshots are compared.
        replay.owner.conn.close().await;
        drop(lock);
        let pairs = aligned.pairs(databases, options, &survey).await?;
        let found =
            Comparer::new(&pairs, databases.channels, options, false).compare_each(&pairs).await?;
        for (pair, found) in pairs.iter().zip(&found) {
            match found {
                Ok(found) => {
                    verdict.add(pair, found, resynced.get(&pair.name).copied().flatten()).await?
                }
                Err(error) => verdict.add_unreadable(&pair.name, error),
            }
        }
        aligned.sides.close().await;
        verdict.notes.extend(position.and_then(|at| remark(&at, &aligned, left.len())));
        if compared.is_empty() {
            first = aligned.certain_until.map(|at| Verified { at, marks });
        }
        if has_definitions && aligned.tables.len() == left.len() {
            return Ok(first);
        }
        compared.extend(aligned.tables.into_keys());
        idle_rounds = if resynced.len() + compared.len() > done { 0 } else { idle_rounds + 1 };
    }
    Err(Error::fatal(
        "the two sides cannot be brought to one position, as the source keeps running DDL or logging partial rows; try again later",
    ))
}

/// Call before the two sides are read.
async fn marks(databases: &Databases) -> Result<[Option<Mark>; 2]> {
    let mark = async |side: &Location| {
        let mut server = Server::connect(&side.endpoint).await?;
        let mark = server.mark_with_stamps().await?;
        server.conn.close().await;
        Ok::<_, Error>(mark)
    };
    futures_util::try_join!(mark(&databases.source), mark(&databases.target)).map(Into::into)
}

/// What one round has compared, of the tables that were `left`.
fn remark(at: &Checkpoint, aligned: &Aligned, left: usize) -> Option<String> {
    let subject = match aligned.tables.len() {
        0 => return None,
        count if count == left => "both sides were".to_owned(),
        count => format!("{count} of the tables were"),
    };
    let exception = match aligned.tables.values().flatten().map(|rows| rows.last_images.len()).sum()
    {
        0usize => String::new(),
        rows => format!(
            ", but for {rows} rows that were changing just then, which the cutover compares"
        ),
    };
    Some(format!("{subject} compared as of {}{exception}", at.position))
}

/// A restart since the `record` was read has emptied the checkpoint or changed the source.
async fn record_proof(
    databases: &Databases,
    record: &Record,
    equal_at: Option<Verified>,
    verdict: &mut Verdict,
) {
    let recording = async {
        let mut conn = Connection::connect(&databases.home_endpoint()).await?;
        let now = Record::read(&mut conn, databases).await?;
        let is_same = now.is_some_and(|now| {
            now.checkpoint.is_some()
                && now.state.server == record.state.server
                && now.state.chooses_as(&record.followed(databases).map)
        });
        conn.run(&format!(
            "UPDATE {TABLE} SET verified = {} WHERE id = {}",
            json_literal(&equal_at.filter(|_| is_same)),
            record.id
        ))
        .await?;
        conn.close().await;
        Ok::<_, Error>(())
    };
    if let Err(error) = recording.await {
        verdict.notes.push(format!("the result could not be recorded for the cutover: {error}"));
    }
}
