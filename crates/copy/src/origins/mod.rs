//! The origins that a copy leaves each of its tables with.

mod sample;

use std::collections::BTreeMap;

use datax_database::{Origin, SourceTable, Survey, TableOrigins};
use datax_engine::Result;

use crate::request::{CopyRequest, IfExists};
use crate::table_copy::TableCopy;

pub async fn find(
    survey: &Survey,
    request: &CopyRequest,
    table: &SourceTable,
) -> Result<TableOrigins> {
    let (own, target) = (survey.provenance.origin_of(table), &survey.target);
    let recorded = || target.around(&table.target).provenance.origins(&table.target.table);
    let held = target.tables.get(&table.target).filter(|_| !request.if_exists.mirrors());
    let is_appended = request.if_exists == IfExists::Append;
    let is_merged = is_appended || request.if_exists == IfExists::Upsert;
    // A table may be empty only because another copy has not committed yet.
    let Some(held) =
        held.filter(|held| held.has_rows || is_merged && request.incremental.is_none())
    else {
        let keeps_others = target.tables.get(&table.target).is_some_and(|held| held.has_other_rows);
        let others = Vec::from_iter(
            recorded().into_iter().filter(|other| keeps_others && !other.may_be(&own)),
        );
        return Ok(TableOrigins { own: own.named_among(&others), others, is_repeated: false });
    };
    let key = held.definition.upsert_key(&table.definition).unwrap_or_default();
    let key: Vec<_> = key.iter().map(|column| column.name.clone()).collect();
    let is_earlier_copy = async || match () {
        () if is_appended || request.needs_tables_alone() => Ok(false),
        // The keys cannot be compared, and only one source can be upserted without them.
        () if key.is_empty() || key.iter().any(|name| table.rules.masks.get(name).is_some()) => {
            Ok(true)
        }
        () => sample::are_rows_from_source(survey, table, &key).await,
    };
    let mut others = recorded();
    let mut at = others.iter().position(|other| other.is(&own));
    if at.is_none() && held.has_rows {
        at = others.iter().position(|other| other.may_be(&own));
        if (at.is_some() || others.is_empty()) && !is_earlier_copy().await? {
            at = None;
            others.extend(others.is_empty().then(Origin::default));
        }
    }
    let Some(earlier) = at.map(|at| others.remove(at)) else {
        return Ok(TableOrigins { own: own.named_among(&others), others, is_repeated: false });
    };
    let has_same_rows = earlier.conditions == own.conditions;
    // Rows that another --where has chosen stay in the table.
    if !has_same_rows && held.has_rows && !others.contains(&Origin::default()) {
        others.extend(request.incremental.is_none().then(Origin::default));
    }
    Ok(TableOrigins {
        is_repeated: has_same_rows && earlier.is(&own),
        own: Origin { name: earlier.name, is_masked: own.is_masked || earlier.is_masked, ..own },
        others,
    })
}

/// Each table's origins. It has none if a plain copy has filled it, so that its target holds nothing of ours.
pub fn to_record<'a>(
    tables: &[&'a TableCopy],
    request: &CopyRequest,
) -> Vec<(&'a str, Vec<Origin>)> {
    let mut all = BTreeMap::<_, Vec<Origin>>::new();
    for table in tables {
        let TableOrigins { own, others, .. } = &table.origins;
        let known = all.entry(table.target.table.as_str()).or_default();
        let is_plain = request.needs_tables_alone()
            && request.incremental.is_none()
            && !own.is_masked
            && own.conditions.is_empty()
            && table.shard.is_none();
        if !is_plain {
            // A shard is among the others of each other shard.
            let new = Vec::from_iter(
                others.iter().filter(|other| known.iter().all(|it| it.name != other.name)).cloned(),
            );
            known.retain(|it| it.name != own.name);
            known.extend(new.into_iter().chain([own.clone()]));
        }
    }
    all.into_iter().collect()
}
