//! Whether real values would reach a column that the target has masked.

use std::collections::BTreeSet;

use datax_engine::Result;
use datax_mysql_client::Connection;
use datax_mysql_schema::{ItemKind, TableDefinition};

use super::writes::Writes;
use crate::databases::Databases;
use crate::origin::Origin;
use crate::patterns::matches;
use crate::provenance::{Provenance, Provenances};
use crate::rules::TableRules;
use crate::source::{Source, SourceTable};
use crate::target::{Target, TargetDatabase, TargetTable};

/// The cause and the remedy.
pub fn objection(
    databases: &Databases,
    writes: Writes,
    table: &SourceTable,
    existing: &TargetTable,
    [source, target]: [&Provenance; 2],
) -> Option<String> {
    let is_copied_bare = |name: &&String| {
        table.rules.masks.get(name).is_none()
            && table.definition.column(name).is_some_and(|column| !column.is_generated())
    };
    let recorded = target.rules.of(&table.target.table);
    // Only a copy that is told to replace the rows replaces the rules too.
    let replaces_rules = writes.discards_rows && target.followers.is_empty();
    if !replaces_rules && recorded.kinds.keys().any(|name| is_copied_bare(&name)) {
        return Some(format!(
            "was copied with {}, and would get real values; give the same masks and key, or drop \
             the target's table",
            recorded.describe(&table.target.table)
        ));
    }
    let inherits_masks = recorded.kinds.is_empty() && target.is_masked(&table.target.table);
    let is_real = table.rules.kinds.is_empty()
        && !source.is_masked(source.recorded_name(&table.source.table));
    (inherits_masks && is_real && existing.has_rows && !replaces_rules && !databases.is_continued)
        .then(|| {
            "was copied from a masked table, and would get real values; name that source, or drop \
             the target's table"
                .to_owned()
        })
}

/// What the target holds of masked tables, for a command that takes the source's present columns
/// and has not seen the DDL that led to them.
#[derive(Default)]
pub struct Earlier {
    is_unseen: bool,
    /// The masked tables that the source no longer has, each with its harmless columns. Any new table
    /// may be one of them renamed.
    gone: Vec<(String, BTreeSet<String>)>,
}

impl Earlier {
    pub async fn read(
        conn: &mut Connection,
        (source, sources): (&Source, &Provenances),
        target: &Target,
    ) -> Result<Self> {
        let mut gone = Vec::new();
        for (database, TargetDatabase { catalog, provenance: held, .. }) in &target.databases {
            let own = Vec::from_iter(source.databases.iter().filter(|own| own.target == *database));
            for listed in &catalog.tables {
                let name = held.recorded_name(&listed.name.table);
                let (rules, origins) = (held.rules.of(name), held.origins(name));
                let origin = rules.renamed_from.as_deref().unwrap_or(name);
                let is_from_here = |origin: &Origin| {
                    own.iter().any(|own| origin.place.may_be(&sources.of(&own.name).place))
                };
                if !rules.kinds.is_empty()
                    && !own
                        .iter()
                        .flat_map(|own| &own.table_names)
                        .any(|name| matches(origin, name))
                    && (origins.is_empty() || origins.iter().any(is_from_here))
                {
                    let definition = TableDefinition::fetch(conn, &listed.name.quoted()).await?;
                    gone.push((listed.name.table.clone(), harmless_columns(&definition, &rules)));
                }
            }
        }
        Ok(Self { is_unseen: true, gone })
    }

    /// The cause and the remedy, if the `table` has an unmasked column that may hold masked values.
    pub fn objection(&self, table: &SourceTable, target: &Target) -> Option<String> {
        let bare = table.definition.stored_columns().into_iter().map(|name| name.to_lowercase());
        let mut bare = bare.filter(|name| self.is_unseen && table.rules.masks.get(name).is_none());
        let Some(existing) = target.tables.get(&table.target) else {
            return bare.find_map(|column| {
                let (gone, _) = self.gone.iter().find(|(_, known)| !known.contains(&column))?;
                Some(format!(
                    "could bring unmasked values in {column}, as it is new and may be the masked \
                     table {gone} renamed; add a --mask for that column. If no unmasked column \
                     holds such values, drop {gone} in the target"
                ))
            });
        };
        let recorded = target.around(&table.target).provenance.rules.of(&table.target.table);
        let known = harmless_columns(&existing.definition, &recorded);
        // A mask that the command has left out is its own choice.
        let is_new = |name: &String| !known.contains(name) && !recorded.kinds.contains_key(name);
        let column = bare.find(is_new).filter(|_| !recorded.kinds.is_empty())?;
        Some(match existing.definition.column(&column) {
            Some(_) => format!(
                "could bring unmasked values, and would get real values in {column}, which was \
                 generated from a masked column and is plain now; add a --mask for it"
            ),
            None => format!(
                "could bring unmasked values in its new column {column}, which may have been made \
                 of a masked one; add a --mask for it. If it is harmless, add that column to the \
                 target's table first"
            ),
        })
    }
}

/// Neither masked nor generated from a masked one, in lower case.
fn harmless_columns(table: &TableDefinition, rules: &TableRules) -> BTreeSet<String> {
    let is_masked = |name: &str| rules.masks.get(name).is_some();
    let derived = table.derived_columns(is_masked);
    let names = table.of_kind(ItemKind::Column).map(|column| column.name.to_lowercase());
    names.filter(|name| !is_masked(name) && !derived.contains(name)).collect()
}
