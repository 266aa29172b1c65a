//! Whether a repair may delete the rows that only the target has.

use datax_database::Origin;
use datax_engine::{Error, Result};

use super::request::ExtraRows;
use crate::verdict::Verdict;

/// A repair may delete this many rows of a table, however few it has.
const FEW_ROWS: u64 = 100;

pub fn is_mass_delete(deleted: u64, target_rows: u64) -> bool {
    deleted > FEW_ROWS && deleted * 2 > target_rows
}

/// Why the `extra` rows must stay, unless `--delete-extra` is given. `others` are the table's
/// origins beside the source.
pub fn objection(extra: u64, target_rows: u64, others: &[Origin]) -> Option<String> {
    let cause = if extra > 0 && !others.is_empty() {
        let others: Vec<_> = others.iter().map(Origin::label).collect();
        format!(
            "also has rows from {}, and the repair would delete {extra} rows that this source lacks",
            others.join(", ")
        )
    } else if is_mass_delete(extra, target_rows) {
        format!("the repair would delete {extra} of its {target_rows} rows")
    } else {
        return None;
    };
    Some(format!(
        "{cause}; check the URLs, then add --delete-extra to delete them, or --allow-extra to keep them"
    ))
}

/// Guards a repair of a followed target, which cannot keep extra rows. The `verdict` is from before it.
pub fn refuse_mass_delete(extra_rows: ExtraRows, verdict: &Verdict) -> Result<()> {
    let refused = verdict.tables.iter().find(|table| match extra_rows {
        ExtraRows::Report => is_mass_delete(
            table.extra,
            (table.source_rows + table.extra).saturating_sub(table.missing),
        ),
        ExtraRows::Allow => table.extra > 0,
        ExtraRows::Delete => false,
    });
    refused.map_or(Ok(()), |table| {
        Err(Error::fatal(format_args!(
            "Nothing was repaired.\n{}: is followed, and the repair would delete {} rows that only the target has; save them, then give --delete-extra",
            table.name, table.extra
        )))
    })
}
