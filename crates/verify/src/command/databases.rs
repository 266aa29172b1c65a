//! `verify SRC_URL DST_URL`.

use std::collections::{BTreeMap, HashMap};

use datax_database::{Databases, Origin, Source, SourceTable, Survey, TableMap, Target};
use datax_engine::api::{Ledger, RunOptions};
use datax_engine::{ErrorKind, Result, Transfer};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::Object;

use super::definitions::compare_definitions;
use super::repairs::{Access, Compared};
use super::request::{Action, ExtraRows, VerifyRequest};
use super::sides::Sides;
use super::survey;
use crate::progress::logged;
use crate::rows::{Comparer, TablePair};
use crate::verdict::Verdict;

/// Fills in the `verdict`, also if a repair is then refused.
pub async fn verify_databases(
    request: &VerifyRequest,
    options: &RunOptions,
    action: Action<'_>,
    transfer: Transfer<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let VerifyRequest { databases, extra_rows, is_followed } = request;
    let _watch = transfer.watch(Some(&databases.servers()), options).await?;
    let log = || tracing::info!(target: "Progress", "Reading the definitions on both sides.");
    let survey = logged(survey::take(request, options, action, verdict), log).await?;
    compare_definitions(&survey, databases, *is_followed, verdict).await?;
    survey.close().await;
    let Survey { source, target, locks, .. } = &survey;
    let names: Vec<_> = survey.shared_tables().map(|table| table.name.clone()).collect();
    let sides = Sides::new(databases, source, &names);
    let mut pairs =
        logged(readable_pairs(&sides, databases, options, &survey, &names, verdict), log).await?;
    pairs.iter_mut().for_each(|pair| pair.counts_extra = *extra_rows != ExtraRows::Allow);
    if options.snapshot && !pairs.is_empty() {
        sides.source.take_snapshot(databases.channels).await?;
    }
    let comparer = Comparer::new(&pairs, databases.channels, options, action.keeps_differences());
    let found = comparer.compare_each(&pairs).await?;
    let deletes_extra = *extra_rows != ExtraRows::Allow;
    let compared = Compared { comparer: &comparer, pairs: &pairs, found, deletes_extra };
    if locks.is_some() && compared.has_differences() {
        // Continued after a repair, it would write rows a second time.
        databases.ledger(options).abandon().await?;
    }
    let origins = origins(&survey, &databases.map);
    let access = |TablePair { name, .. }: &TablePair| Access {
        locks: locks.as_ref(),
        is_reloaded: false,
        droppable_triggers: if locks.is_some() {
            triggers_of_source(&databases.map.in_target(name), source, target)
        } else {
            &[]
        },
        limits_deletes: (*extra_rows == ExtraRows::Report).then(|| origins[name].objections()),
    };
    let access: Vec<_> = pairs.iter().map(access).collect();
    let outcome = compared.conclude(action, &access, verdict).await;
    sides.close().await;
    outcome?;
    if locks.is_some() {
        record_origins(&survey, &origins, verdict).await?;
    }
    Ok(())
}

/// Tells the `verdict` of the tables that cannot be described.
async fn readable_pairs(
    sides: &Sides,
    databases: &Databases,
    options: &RunOptions,
    survey: &Survey,
    names: &[String],
    verdict: &mut Verdict,
) -> Result<Vec<TablePair>> {
    let (mut pairs, mut groups) = (Vec::new(), vec![names]);
    while let Some(group) = groups.pop() {
        match (sides.pairs(databases, options, survey, group).await, group) {
            (Ok(described), _) => pairs.extend(described),
            (Err(error), _) if error.kind != ErrorKind::Fatal => return Err(error),
            (Err(error), [name]) => verdict.add_unreadable(name, &error),
            (Err(_), _) => groups.extend(group.chunks(group.len().div_ceil(2).max(1)).rev()),
        }
    }
    Ok(pairs)
}

/// Where one table of the target has its rows from.
struct Origins<'a> {
    table: &'a SourceTable,
    /// One for each shard.
    own: Vec<Origin>,
    others: Vec<Origin>,
    /// Whether an origin column keeps the others' rows out of the comparison.
    is_apart: bool,
}

impl Origins<'_> {
    fn objections(&self) -> &[Origin] {
        if self.is_apart { &[] } else { &self.others }
    }
}

fn origins<'a>(survey: &'a Survey, map: &TableMap) -> HashMap<&'a String, Origins<'a>> {
    let (target, mut all) = (&survey.target, HashMap::new());
    for table in &survey.source.tables {
        let Origins { own: owns, others, .. } = all.entry(&table.name).or_insert_with(|| Origins {
            table,
            own: Vec::new(),
            others: target.around(&table.target).provenance.origins(&table.target.table),
            is_apart: target.tables.get(&table.target).is_some_and(|held| held.own_rows.is_some()),
        });
        let own = survey.provenance.origin_of(table);
        // After a failover, another server answers at the URL of a table's only source.
        let has_one_server = others.len() == 1
            || table.shard.is_some()
                && others.iter().all(|other| other.place.server == others[0].place.server);
        let at =
            others.iter().position(|other| other.is(&own) || has_one_server && other.may_be(&own));
        // A shard that these flags choose, and that the source has dropped, is no other source.
        let is_dropped = |other: &Origin| {
            table.shard.is_some()
                && other.place.is(&own.place.beside(&other.place.database))
                && map.target_of(&other.source()).as_ref() == Some(&table.target)
        };
        owns.push(at.map_or_else(|| own.clone().named_among(others), |at| others[at].clone()));
        others.retain(|other| !owns.contains(other) && !is_dropped(other));
    }
    all
}

/// A repaired table has rows from this source, and from no other if its extra rows are gone.
async fn record_origins(
    survey: &Survey,
    origins: &HashMap<&String, Origins<'_>>,
    verdict: &Verdict,
) -> Result<()> {
    let mut records = BTreeMap::<_, Vec<_>>::new();
    for repaired in verdict.tables.iter().filter(|table| table.repaired.is_some()) {
        let Origins { table, own, others, is_apart } = &origins[&repaired.name];
        let kept = if repaired.counts_extra && !is_apart { &[][..] } else { others };
        if own.iter().any(|own| own.is_masked) || !others.is_empty() || table.shard.is_some() {
            records
                .entry(&table.target.database)
                .or_default()
                .push((table.target.table.as_str(), [kept, own].concat()));
        }
    }
    for (database, records) in records {
        let held = &survey.target.database(database).provenance;
        survey
            .target_pool
            .with_in(database, async |conn| Ok(unless_refused(held.record(conn, &records).await)?))
            .await?;
    }
    survey.close().await;
    Ok(())
}

/// The target's triggers on a table, if the source has them all. Their effects are then in its rows.
fn triggers_of_source<'a>(table: &TableName, source: &Source, target: &'a Target) -> &'a [Object] {
    let is_sources = |held: &Object| source.triggers_on(table).any(|own| own.is_like(held));
    target
        .tables
        .get(table)
        .map(|table| &table.triggers[..])
        .filter(|held| held.iter().all(is_sources))
        .unwrap_or_default()
}
