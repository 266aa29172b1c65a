//! The cutover's comparison. After a clean verify, it looks only at what the log has changed since.

use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::{Checkpoint, Event, RowChange};
use datax_database::Survey;
use datax_engine::Result;
use datax_mysql_client::LogPosition;
use datax_record::RowImage;
use datax_verify::{Comparer, Sides, Subset, Verdict};
use tracing::info;

use crate::apply::Replay;
use crate::impact::Impact;
use crate::scan::Scan;

/// A table with more changed keys is compared whole.
const MAX_KEYS: usize = 200_000;
const KEYS_PER_QUERY: usize = 500;

/// Each table's changed keys, or `None` if any row may have changed.
type Changed = BTreeMap<String, Option<BTreeSet<RowImage>>>;

/// Compares rows. Gives the position of the earlier verify that it has relied on, if any.
pub async fn compare_rows(
    replay: &mut Replay<'_>,
    survey: &Survey,
    verdict: &mut Verdict,
) -> Result<Option<LogPosition>> {
    let verified = replay.record.verified.clone();
    let changed = match &verified {
        Some(from) => match changed_since(replay, from).await {
            Err(error) if error.is_retryable() => return Err(error),
            changed => changed.ok().flatten(),
        },
        None => None,
    };
    if changed.is_none() {
        info!(target: "Progress", "No earlier clean verify can be used, so every row is compared now.");
    }
    let mut tables = Vec::from_iter(survey.shared_tables().cloned());
    tables.retain(|name| changed.as_ref().is_none_or(|changed| changed.contains_key(&name.table)));
    let sides = Sides::new(&replay.databases, &tables);
    let pairs = sides.pairs(&replay.databases, replay.options, &survey.source, &tables).await?;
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
    Ok(verified.filter(|_| changed.is_some()).map(|at| at.position))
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
    let (mut scan, mut changed) = (Scan::start(replay.scope(), from, end).await?, Changed::new());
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
                Impact::None => {}
                Impact::Schema(tables) => {
                    whole.extend(
                        tables.iter().flat_map(|table| replay.record.state.with_descendants(table)),
                    );
                }
                _ => return Ok(None),
            },
            Event::XaPrepared { xid } => drop(prepared.insert(xid)),
            Event::XaEnded { xid, .. } if !prepared.remove(&xid) => return Ok(None),
            _ => {}
        }
    }
    changed.extend(whole.into_iter().map(|table| (table, None)));
    Ok(Some(changed))
}
