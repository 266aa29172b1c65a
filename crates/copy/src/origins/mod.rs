//! The origins that a copy leaves each of its tables with.

mod sample;

use datax_database::{Origin, SourceTable, Survey, TableOrigins};
use datax_engine::Result;

use crate::request::{CopyRequest, IfExists};

pub async fn find(
    survey: &Survey,
    request: &CopyRequest,
    table: &SourceTable,
) -> Result<TableOrigins> {
    let (own, target) = (survey.provenance.origin_of(table), &survey.target);
    let held = target.tables.get(&table.target).filter(|_| !request.if_exists.mirrors());
    let is_appended = request.if_exists == IfExists::Append;
    let is_merged = is_appended || request.if_exists == IfExists::Upsert;
    // A table may be empty only because another copy has not committed yet.
    let Some(held) =
        held.filter(|held| held.has_rows || is_merged && request.incremental.is_none())
    else {
        return Ok(TableOrigins {
            own: own.named_among(&[]),
            others: Vec::new(),
            is_repeated: false,
        });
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
    let mut others = target.provenance.origins(&table.target.table);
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

/// No origin if a plain copy has filled the table, so that its target holds nothing of ours.
pub fn to_record(origins: &TableOrigins, request: &CopyRequest) -> Vec<Origin> {
    let is_plain = request.needs_tables_alone()
        && request.incremental.is_none()
        && !origins.own.is_masked
        && origins.own.conditions.is_empty();
    origins.others.iter().chain([&origins.own]).filter(|_| !is_plain).cloned().collect()
}
