//! The cutover's comparison. It compares everything, unless a clean verify and both servers' logs
//! show that only some rows can have changed.

use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::{Checkpoint, Event, RowChange};
use datax_database::Survey;
use datax_engine::Result;
use datax_mysql_client::LogPosition;
use datax_record::RowImage;
use datax_verify::{Comparer, Sides, Subset, Verdict};
use tracing::info;

use super::target_log::TargetLog;
use crate::apply::Replay;
use crate::impact::Impact;
use crate::scan::Scan;
use crate::state::Verified;

/// A table with more changed keys is compared whole.
const MAX_KEYS: usize = 200_000;
const KEYS_PER_QUERY: usize = 500;

/// Each table's changed keys, or `None` if any row may have changed.
type Changed = BTreeMap<String, Option<BTreeSet<RowImage>>>;

pub enum Basis {
    Verify {
        at: LogPosition,
        is_target_trusted: bool,
    },
    /// With why no verify is relied on.
    Everything(String),
}

pub async fn compare_rows(
    replay: &mut Replay<'_>,
    survey: &Survey,
    target_log: &mut TargetLog,
    trusts_target: bool,
    verdict: &mut Verdict,
) -> Result<Basis> {
    let (basis, changed) = match changed_since_verify(replay, target_log, trusts_target).await? {
        Ok((basis, changed)) => (basis, Some(changed)),
        Err(cause) => {
            info!(target: "Progress", "Every row is compared now, as {cause}.");
            (Basis::Everything(cause), None)
        }
    };
    let mut tables = Vec::from_iter(survey.shared_tables().map(|table| table.name.clone()));
    tables.retain(|name| changed.as_ref().is_none_or(|changed| changed.contains_key(name)));
    let sides = Sides::new(&replay.databases, &survey.source, &tables);
    let pairs = sides.pairs(&replay.databases, replay.options, survey, &tables).await?;
    let comparer = Comparer::new(&pairs, replay.databases.channels, replay.options, false);
    let keys_of = |table: &str| changed.as_ref()?.get(table)?.as_ref();
    let (by_key, whole): (Vec<_>, Vec<_>) =
        pairs.into_iter().partition(|pair| keys_of(&pair.name).is_some());
    for (pair, found) in whole.iter().zip(comparer.compare_all(&whole).await?) {
        verdict.add(pair, &found, None).await?;
    }
    for pair in &by_key {
        let keys: Vec<_> = keys_of(&pair.name).into_iter().flatten().collect();
        let subsets = match replay.table(&pair.name).await? {
            Some(replayed) => keys
                .chunks(KEYS_PER_QUERY)
                .map(|keys| Subset::Where(replayed.written.has_any_key(keys)))
                .collect(),
            None => vec![Subset::All],
        };
        verdict.add(pair, &comparer.compare_subsets(pair, &subsets).await?, None).await?;
    }
    sides.close().await;
    Ok(basis)
}

/// The inner error says why any row may have changed.
async fn changed_since_verify(
    replay: &mut Replay<'_>,
    target_log: &mut TargetLog,
    trusts_target: bool,
) -> Result<Result<(Basis, Changed), String>> {
    let Some(Verified { at, marks: [in_source, in_target] }) = replay.record.verified.clone()
    else {
        return Ok(Err("there was no earlier clean verify to use".to_owned()));
    };
    if let Some(gap) = replay.server.gap_since(in_source.as_ref()).await? {
        return Ok(Err(format!("the source {gap}")));
    }
    let mut changed = match changed_since(replay, &at).await {
        Ok(Some(changed)) => changed,
        Ok(None) => {
            return Ok(Err(
                "the source's log does not say what has changed since the last verify".to_owned()
            ));
        }
        Err(error) if error.is_retryable() => return Err(error),
        Err(_) => {
            return Ok(
                Err("the source's log no longer reaches back to the last verify".to_owned()),
            );
        }
    };
    let (state, gap) =
        (&replay.record.state, target_log.server.gap_since(in_target.as_ref()).await?);
    let strays = match &in_target {
        Some(mark) => target_log.strays_since(mark, state).await?,
        None => Err(String::new()),
    };
    let doubt = gap.map(str::to_owned).or(strays.as_ref().err().cloned());
    if let Some(doubt) = doubt.as_ref().filter(|_| !trusts_target) {
        return Ok(Err(format!("the target {doubt}, and --trust-target is not given")));
    }
    let strays = strays.map(|(strays, _)| strays).unwrap_or_default();
    if strays.has_triggers || strays.has_unplaced {
        return Ok(Err(
            "the target's log shows a trigger or a statement that could have changed any row"
                .to_owned(),
        ));
    }
    let mut whole = &strays.written | &strays.defined;
    // A table that was written with no trace in the source's log has had a write that bypassed it.
    let mut written = BTreeSet::new();
    if let Some(mark) = &in_source {
        let names = replay.server.written_since(mark).await?;
        written.extend(names.iter().filter_map(|name| replay.scope().name_for(name)));
    }
    if let Some(mark) = &in_target {
        let names = target_log.server.written_since(mark).await?;
        written.extend(
            names
                .iter()
                .filter_map(|name| {
                    state.listed_as(&replay.databases.map.key(name), replay.owner.ignores_case)
                })
                .cloned(),
        );
    }
    whole.extend(written.into_iter().filter(|table| !changed.contains_key(table)));
    changed.extend(
        whole.iter().flat_map(|table| state.with_descendants(table)).map(|table| (table, None)),
    );
    Ok(Ok((Basis::Verify { at: at.position, is_target_trusted: doubt.is_some() }, changed)))
}

/// `None` if any table may have changed.
async fn changed_since(replay: &mut Replay<'_>, from: &Checkpoint) -> Result<Option<Changed>> {
    let Some(end) = replay
        .record
        .checkpoint
        .as_ref()
        .map(|at| at.position.clone())
        .filter(|end| *end >= from.position)
    else {
        return Ok(None);
    };
    let (mut scan, mut changed) =
        (Scan::start(&replay.server.log, from, end).await?, Changed::new());
    let (mut whole, mut prepared) = (BTreeSet::new(), BTreeSet::new());
    while let Some(event) = scan.next().await? {
        match event {
            Event::Rows(mut rows) => {
                let name = replay.scope().name_for(rows.table());
                let Some(table) = &name.filter(|name| {
                    replay.record.state.followed.contains_key(name) && !whole.contains(name)
                }) else {
                    continue;
                };
                let replayed =
                    replay.table(table).await?.filter(|replayed| replayed.has_plain_key());
                let Some((replayed, Ok(changes))) =
                    replayed.as_ref().map(|replayed| (replayed, replayed.changes(&mut rows)))
                else {
                    whole.extend(replay.record.state.with_descendants(table));
                    continue;
                };
                let keys = changed.entry(table.clone()).or_default().get_or_insert_default();
                keys.extend(
                    changes
                        .iter()
                        .flat_map(RowChange::rows)
                        .map(|row| replayed.written.key_of(row)),
                );
                if keys.len() > MAX_KEYS {
                    whole.extend(replay.record.state.with_descendants(table));
                } else if changes.iter().any(|change| replayed.cascades(change)) {
                    let children = replay
                        .record
                        .state
                        .cascades
                        .iter()
                        .filter(|cascade| cascade.parent == *table);
                    whole.extend(
                        children.flat_map(|cascade| {
                            replay.record.state.with_descendants(&cascade.child)
                        }),
                    );
                }
            }
            Event::Statement(statement) => match replay.scope().impact(&statement) {
                Impact::None | Impact::Object { .. } | Impact::AltersDatabase => {}
                Impact::Tables(tables) => {
                    whole.extend(
                        tables.iter().flat_map(|table| replay.record.state.with_descendants(table)),
                    );
                }
                _ => return Ok(None),
            },
            Event::XaPrepared { xid } => drop(prepared.insert(xid)),
            Event::XaEnded { xid, .. } if !prepared.remove(&xid) => return Ok(None),
            Event::Crash { .. } => return Ok(None),
            _ => {}
        }
    }
    changed.extend(whole.into_iter().map(|table| (table, None)));
    Ok(Some(changed))
}
