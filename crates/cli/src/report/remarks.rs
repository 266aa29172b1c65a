//! What a copy has lost or adapted, in English.

use datax_copy::Remarks;

/// What has made the remarks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyKind {
    DryRun,
    Plain,
    Followed,
}

pub fn lines(remarks: &Remarks, kind: CopyKind) -> Vec<String> {
    let mut lines = Vec::new();
    for (heading, notes) in [("Lost:", &remarks.lost), ("Adapted:", &remarks.adapted)] {
        if !notes.is_empty() {
            lines.extend(lines.is_empty().then(|| "\nLeft out or changed:".to_owned()));
            lines.push(heading.to_owned());
            lines.extend(notes.iter().map(|note| format!("  {note}")));
        }
    }
    lines.extend(losses(remarks, kind).map(|line| format!("\n{line}")));
    lines
}

/// A line with the count of losses and the remedy; `None` if there are none.
pub fn losses(remarks: &Remarks, kind: CopyKind) -> Option<String> {
    let count = match (remarks.losses, kind) {
        (0, _) => return None,
        (1, CopyKind::DryRun) => "1 item would be".to_owned(),
        (1, _) => "1 item was".to_owned(),
        (count, CopyKind::DryRun) => format!("{count} items would be"),
        (count, _) => format!("{count} items were"),
    };
    let then = match kind {
        CopyKind::DryRun => ".",
        CopyKind::Followed => {
            ", then run the same command with --no-strict, and the follower creates what is missing (if this run had --no-strict, add --restart)"
        }
        CopyKind::Plain => {
            ", then create any missing definition with: datax-rs copy SRC_URL DST_URL --schema-only --create-missing (keep the flags that choose, rename or merge, and --users)"
        }
    };
    Some(format!("{count} lost. To mend that, do as each line says{then}"))
}
