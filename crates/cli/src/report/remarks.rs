//! What a copy has lost or adapted, in English.

use datax_copy::Remarks;
use datax_mysql_client::error::TRUST_CREATORS;

/// `verb` is `were` or `would be`.
pub fn lines(remarks: &Remarks, verb: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (heading, notes) in [("Lost:", &remarks.lost), ("Adapted:", &remarks.adapted)] {
        if !notes.is_empty() {
            lines.extend(lines.is_empty().then(|| "\nLeft out or changed:".to_owned()));
            lines.push(heading.to_owned());
            lines.extend(notes.iter().map(|note| format!("  {note}")));
        }
    }
    lines.extend(losses(remarks, verb).map(|line| format!("\n{line}")));
    lines
}

/// Their count and the remedy; `None` if there are none.
pub fn losses(remarks: &Remarks, verb: &str) -> Option<String> {
    let count = match (remarks.losses, verb) {
        (0, _) => return None,
        (1, "were") => "1 item was".to_owned(),
        (1, _) => format!("1 item {verb}"),
        (count, _) => format!("{count} items {verb}"),
    };
    let first = match remarks.lost.iter().any(|line| line.contains(TRUST_CREATORS)) {
        true => TRUST_CREATORS,
        false => "do as each line says",
    };
    let then = if verb == "were" {
        ", then create what is missing with: datax-rs copy SRC_URL DST_URL --schema-only --create-missing (keep any --tables, --exclude, --rename or --users)"
    } else {
        "."
    };
    Some(format!("{count} lost. To mend that, {first}{then}"))
}
