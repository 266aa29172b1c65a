//! Whether real values would reach a column that the target has masked.

use crate::origins::Provenance;
use crate::request::{IfExists, Request};
use crate::source::SourceTable;
use crate::target::TargetTable;

/// The cause and the remedy.
pub fn objection(
    request: &Request,
    table: &SourceTable,
    existing: &TargetTable,
    [source, target]: [&Provenance; 2],
) -> Option<String> {
    let is_copied_bare = |name: &&String| {
        table.rules.masks.get(name).is_none()
            && table.definition.column(name).is_some_and(|column| !column.is_generated())
    };
    let recorded = target.rules.of(&table.name);
    // Only a copy that is told to replace the rows replaces the rules too.
    let replaces_rules = request.if_exists.discards_rows() && target.followed.is_none();
    if !replaces_rules && recorded.kinds.keys().any(|name| is_copied_bare(&name)) {
        return Some(format!(
            "was copied with {}, and would get real values; give the same masks and key, or drop the target's table",
            recorded.describe(&table.name)
        ));
    }
    let inherits_masks = recorded.kinds.is_empty() && target.is_masked(&table.name);
    let is_real =
        table.rules.kinds.is_empty() && !source.is_masked(source.recorded_name(&table.origin));
    if inherits_masks && is_real && existing.has_rows && !replaces_rules && !request.is_continued {
        return Some("was copied from a masked table, and would get real values; name that source, or drop the target's table".to_owned());
    }
    let is_masked = |name: &str| table.rules.masks.get(name).is_some();
    let derived = crate::rules::derived_columns(&existing.definition, is_masked);
    let column = derived.iter().find(is_copied_bare)?;
    (request.if_exists == IfExists::Recreate).then(|| {
        format!(
            "would get real values in {column}, which was generated from a masked column and is plain now; add a --mask for it"
        )
    })
}
