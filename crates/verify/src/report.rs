//! A table's differences, in words.

use std::collections::BTreeSet;

use datax_mysql::reader::Selection;
use datax_mysql::writer::Target;

use crate::difference::{Difference, Differences, Fingerprint};
use crate::forms;
use crate::relation::naming_columns;

/// What a server says of one row.
pub struct Detail {
    pub hash: u64,
    /// Joined by commas.
    pub cell_hashes: String,
    pub shown: Vec<Option<String>>,
}

pub fn differences(
    table: &Target,
    selections: &[&Selection],
    found: &Differences,
    is_complete: bool,
    [source, target]: &[Vec<Detail>; 2],
) -> String {
    let Differences { missing, extra, changed, .. } = found;
    let bound = if is_complete { "" } else { "at least " };
    let mut lines = vec![format!(
        "{} differs from what the job would copy: {bound}{missing} rows missing, {extra} extra, {changed} changed",
        table.table
    )];
    for difference in &found.examples {
        lines.push(match *difference {
            Difference::Missing(print) => {
                format!("  missing: {}", name(table, find(source, print)))
            }
            Difference::Extra(print) => format!("  extra: {}", name(table, find(target, print))),
            Difference::Doubled(print) => {
                format!("  extra: {} (doubled)", name(table, find(target, print)))
            }
            Difference::Changed { source: before, target: after } => {
                let (before, after) = (find(source, before), find(target, after));
                format!(
                    "  changed: {} in {}",
                    name(table, before),
                    changed_columns(table, before.zip(after))
                )
            }
        });
    }
    if table.key.is_empty() && missing * extra > 0 {
        lines.push(
            "  The table has no key, so a changed row counts as one missing and one extra."
                .to_owned(),
        );
    }
    if selections.iter().any(|selection| selection.is_volatile()) {
        lines.push("  No proof is possible where a function such as NOW() or UUID() gives each reading other values.".to_owned());
    }
    // Rows are matched by their key, so an id in it cannot be what has changed.
    let may_differ = |at| *missing > 0 || *changed > 0 && !table.key.contains(&at);
    if table
        .columns
        .iter()
        .enumerate()
        .any(|(at, (_, column))| column.auto_increment && may_differ(at))
    {
        lines.push("  No proof is possible for an AUTO_INCREMENT id that the job leaves to the server by writing NULL or 0.".to_owned());
    }
    let converted = converted_columns(table, selections);
    if !converted.is_empty() && missing + changed > 0 {
        lines.push(format!(
            "  No proof is possible where the job converts a value's type, which it may do in {converted}; \
             cast in the reader to the target's type."
        ));
    }
    lines.join("\n")
}

fn find(details: &[Detail], (_, hash): Fingerprint) -> Option<&Detail> {
    details.iter().find(|detail| detail.hash == hash)
}

fn name(table: &Target, row: Option<&Detail>) -> String {
    let Some(row) = row else { return "a row that has changed again".to_owned() };
    let cell = |(at, value): (usize, &Option<String>)| {
        let value =
            value.as_ref().map_or("NULL".to_owned(), |text| format!("'{}'", text.escape_debug()));
        format!("{} = {value}", table.columns[at].1.name)
    };
    naming_columns(table).into_iter().zip(&row.shown).map(cell).collect::<Vec<_>>().join(", ")
}

fn changed_columns(table: &Target, rows: Option<(&Detail, &Detail)>) -> String {
    let Some((before, after)) = rows else { return "some column".to_owned() };
    let cells = before.cell_hashes.split(',').zip(after.cell_hashes.split(','));
    let changed = table.columns.iter().zip(cells).filter(|(_, (before, after))| before != after);
    changed.map(|((_, column), _)| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn converted_columns(table: &Target, selections: &[&Selection]) -> String {
    let mut names = BTreeSet::new();
    for selection in selections {
        for (at, to) in &table.columns {
            if forms::is_conversion(&selection.columns[*at].1, &to.kind) {
                names.insert(format!("{} ({})", to.name, to.declared));
            }
        }
    }
    Vec::from_iter(names).join(", ")
}
