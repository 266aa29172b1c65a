//! Whether a write would reach another source's rows in a merged table.

use crate::databases::Databases;
use crate::origin::Origin;
use crate::provenance::Provenance;
use crate::source::SourceTable;

/// The cause and the remedy, for a table that has rows in the target. `own` is the origin that it would get.
pub fn objection(
    databases: &Databases,
    table: &SourceTable,
    own: &Origin,
    target: &Provenance,
) -> Option<String> {
    let recorded = target.rules.of(&table.target.table).origin_column;
    if let Some(name) = recorded
        .filter(|name| Some(name) != table.rules.origin_column.as_ref() && !databases.is_continued)
    {
        return Some(format!(
            "was copied with --origin-column {name}, which keeps its sources apart; give that flag too, or drop the target's table"
        ));
    }
    // A follower has asked before its first copy, and its source may have failed over since.
    let is_ambiguous = table.rules.origin_column.is_some()
        && databases.map.rules.label().is_none()
        && !databases.is_continued;
    let other = target
        .origins(&table.target.table)
        .into_iter()
        .find(|other| is_ambiguous && other.source() == own.source() && !other.may_be(own))?;
    Some(format!(
        "has rows from {}, which has the same name as this source; give each server its own --origin-column NAME=LABEL, or drop the target's table",
        other.label()
    ))
}
