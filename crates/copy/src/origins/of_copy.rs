//! The origins that a copy leaves each of its tables with.

use datax_engine::Result;

use super::origin::{Origin, TableOrigins};
use super::provenance::Provenance;
use super::sample;
use crate::pool::Pool;
use crate::request::{IfExists, Request};
use crate::source::SourceTable;
use crate::target::Target;

impl Origin {
    pub fn of(table: &SourceTable, source: &Provenance) -> Self {
        Self {
            name: String::new(),
            place: source.place.clone(),
            table: table.origin.clone(),
            conditions: table.rules.conditions.clone(),
            is_masked: !table.rules.kinds.is_empty()
                || source.is_masked(source.recorded_name(&table.origin)),
        }
    }
}

impl TableOrigins {
    pub async fn find(
        pools: [&Pool; 2],
        request: &Request,
        table: &SourceTable,
        source: &Provenance,
        target: &Target,
    ) -> Result<Self> {
        let own = Origin::of(table, source);
        let held = target.tables.get(&table.name).filter(|_| !request.if_exists.discards_rows());
        let is_appended = request.if_exists == IfExists::Append;
        let is_merged = is_appended || request.if_exists == IfExists::Upsert;
        // A table may be empty only because another copy has not committed yet.
        let Some(held) =
            held.filter(|held| held.has_rows || is_merged && request.incremental.is_none())
        else {
            return Ok(Self { own: own.named_among(&[]), others: Vec::new(), is_repeated: false });
        };
        let key = held.definition.upsert_key(&table.definition).unwrap_or_default();
        let key: Vec<_> = key.iter().map(|column| column.name.clone()).collect();
        let is_earlier_copy = async || match () {
            () if is_appended || request.needs_tables_alone() => Ok(false),
            // The keys cannot be compared, and only one source can be upserted without them.
            () if key.is_empty()
                || key.iter().any(|name| table.rules.masks.get(name).is_some()) =>
            {
                Ok(true)
            }
            () => sample::are_rows_from_source(pools, [&table.origin, &table.name], &key).await,
        };
        let mut others = target.provenance.origins(&table.name);
        let mut at = others.iter().position(|other| other.is(&own));
        if at.is_none() && held.has_rows {
            at = others.iter().position(|other| other.may_be(&own));
            if (at.is_some() || others.is_empty()) && !is_earlier_copy().await? {
                at = None;
                others.extend(others.is_empty().then(Origin::default));
            }
        }
        let Some(earlier) = at.map(|at| others.remove(at)) else {
            return Ok(Self { own: own.named_among(&others), others, is_repeated: false });
        };
        let has_same_rows = earlier.conditions == own.conditions;
        // Rows that another --where has chosen stay in the table.
        if !has_same_rows && held.has_rows && !others.contains(&Origin::default()) {
            others.extend(request.incremental.is_none().then(Origin::default));
        }
        Ok(Self {
            is_repeated: has_same_rows && earlier.is(&own),
            own: Origin {
                name: earlier.name,
                is_masked: own.is_masked || earlier.is_masked,
                ..own
            },
            others,
        })
    }

    /// None if a plain copy has filled the table, so that its target holds nothing of ours.
    pub fn to_record(&self, request: &Request) -> Vec<Origin> {
        let is_plain = request.needs_tables_alone()
            && request.incremental.is_none()
            && !self.own.is_masked
            && self.own.conditions.is_empty();
        self.others.iter().chain([&self.own]).filter(|_| !is_plain).cloned().collect()
    }
}
