//! `verify SRC_URL DST_URL`.

use std::collections::HashMap;

use datax_database::{
    Databases, SourceDatabase, SourceTable, Survey, TableOrigins, TargetDatabase,
};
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
    let names: Vec<_> = survey.shared_tables().cloned().collect();
    let sides = Sides::new(databases, &names);
    let mut pairs =
        logged(readable_pairs(&sides, databases, options, source, &names, verdict), log).await?;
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
    let origins: HashMap<_, _> =
        source.tables.iter().map(|table| (&table.target.table, origins(table, &survey))).collect();
    let access = |TablePair { name, .. }: &TablePair| Access {
        locks: locks.as_ref(),
        is_reloaded: false,
        droppable_triggers: if locks.is_some() {
            triggers_of_source(&databases.in_target(name), source, target)
        } else {
            &[]
        },
        limits_deletes: (*extra_rows == ExtraRows::Report).then(|| &origins[name].others[..]),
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
    source: &SourceDatabase,
    names: &[TableName],
    verdict: &mut Verdict,
) -> Result<Vec<TablePair>> {
    let (mut pairs, mut groups) = (Vec::new(), vec![names]);
    while let Some(group) = groups.pop() {
        match (sides.pairs(databases, options, source, group).await, group) {
            (Ok(described), _) => pairs.extend(described),
            (Err(error), _) if error.kind != ErrorKind::Fatal => return Err(error),
            (Err(error), [name]) => verdict.add_unreadable(&name.table, &error),
            (Err(_), _) => groups.extend(group.chunks(group.len().div_ceil(2).max(1)).rev()),
        }
    }
    Ok(pairs)
}

fn origins(table: &SourceTable, survey: &Survey) -> TableOrigins {
    let (own, target) = (survey.provenance.origin_of(table), &survey.target);
    let mut others = target.provenance.origins(&table.target.table);
    // After a failover, another server answers at the URL of a table's only source.
    let is_alone = others.len() == 1;
    let at = others.iter().position(|other| other.is(&own) || is_alone && other.may_be(&own));
    match at.map(|at| others.remove(at)) {
        Some(own) => TableOrigins { own, others, is_repeated: true },
        None => TableOrigins { own: own.named_among(&others), others, is_repeated: false },
    }
}

/// A repaired table has rows from this source, and from no other if its extra rows are gone.
async fn record_origins(
    survey: &Survey,
    origins: &HashMap<&String, TableOrigins>,
    verdict: &Verdict,
) -> Result<()> {
    let mut records = Vec::new();
    for table in verdict.tables.iter().filter(|table| table.repaired.is_some()) {
        let TableOrigins { own, others, .. } = &origins[&table.name];
        let mut kept = if table.counts_extra { Vec::new() } else { others.clone() };
        if own.is_masked || !others.is_empty() {
            kept.push(own.clone());
            records.push((table.name.as_str(), kept));
        }
    }
    if records.is_empty() {
        return Ok(());
    }
    let recording = survey.target_pool.with(async |conn| {
        Ok(unless_refused(survey.target.provenance.record(conn, &records).await)?)
    });
    recording.await?;
    survey.close().await;
    Ok(())
}

/// The target's triggers on a table, if the source has them all. Their effects are then in its rows.
fn triggers_of_source<'a>(
    table: &TableName,
    source: &SourceDatabase,
    target: &'a TargetDatabase,
) -> &'a [Object] {
    let is_sources = |held: &Object| {
        source
            .objects
            .iter()
            .any(|own| own.table.as_ref() == Some(&table.table) && own.object.is_like(held))
    };
    target
        .tables
        .get(table)
        .map(|table| &table.triggers[..])
        .filter(|held| held.iter().all(is_sources))
        .unwrap_or_default()
}
