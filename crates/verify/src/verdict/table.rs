//! How one table's rows compare.

use datax_engine::Result;
use datax_mysql_client::charsets;
use datax_record::TargetType;
use serde::Serialize;

use super::subject::Subject;
use crate::rows::conditions::count_each;
use crate::rows::{
    ComparedColumn, ComparedRow, ComparedValue, Difference, Findings, TablePair, numbers,
};

/// How much of a row without a key is shown.
const SHOWN_COLUMNS: usize = 8;
const SHOWN_CHARACTERS: usize = 64;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableVerdict {
    pub name: String,
    #[serde(rename = "equal")]
    pub is_equal: bool,
    pub source_rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
    pub counts_extra: bool,
    pub repaired: Option<Repaired>,
    /// The differences in words, with examples.
    pub differences: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Repaired {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl std::fmt::Display for Repaired {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} rows inserted, {} updated, {} deleted",
            self.inserted, self.updated, self.deleted
        )
    }
}

impl TableVerdict {
    pub(super) async fn new(
        pair: &TablePair,
        found: &Findings,
        subject: Subject,
        repaired: Option<Repaired>,
    ) -> Result<Self> {
        let Findings { source_rows, missing, extra, changed, .. } = *found;
        let (name, mut differences) = (pair.name.clone(), Vec::new());
        let source = if subject == Subject::Job { "what the job would copy" } else { "the source" };
        if !found.is_equal() {
            differences.push(format!("{name} differs from {source}: {missing} rows missing, {extra} extra, {changed} changed"));
            let details =
                examples(pair, found).await?.into_iter().chain(hints(pair, found, subject));
            differences.extend(details.map(|line| format!("  {line}")));
        }
        // A comparison of databases reports the column among the definitions.
        for column in
            pair.lacking.iter().filter(|column| !column.generated && subject == Subject::Job)
        {
            differences
                .push(format!("{name} differs from {source}: it lacks the column {}", column.name));
        }
        let (is_equal, counts_extra) = (differences.is_empty(), pair.counts_extra);
        Ok(Self {
            name,
            is_equal,
            source_rows,
            missing,
            extra,
            changed,
            counts_extra,
            repaired,
            differences,
        })
    }

    pub(super) fn repair_line(&self) -> Option<String> {
        Some(format!("Repaired {}: {}.", self.name, self.repaired?))
    }
}

async fn examples(pair: &TablePair, found: &Findings) -> Result<Vec<String>> {
    let extra =
        |example: &&Difference| matches!(example, Difference::Extra(..)) && pair.key.is_empty();
    let extra: Vec<_> = found.examples.iter().filter(extra).map(Difference::row).collect();
    let counts = if extra.is_empty() {
        Vec::new()
    } else {
        numbers(&pair.target.runner, &count_each(pair, &extra)).await?
    };
    // The target has more of them than are extra, so the source has the row too.
    let is_doubled = |row: &ComparedRow, copies: u64| {
        let place = extra.iter().position(|known| *known == row).map(|at| at as i128);
        counts
            .iter()
            .any(|count| count.first() == Some(&place) && count.last() > Some(&Some(copies.into())))
    };
    let times =
        |copies: &u64| if *copies > 1 { format!(", {copies} times") } else { String::new() };
    let line = |example: &Difference| match example {
        Difference::Missing(row, copies) => {
            format!("missing: {}{}", name(pair, row), times(copies))
        }
        Difference::Extra(row, copies) => {
            format!(
                "extra: {}{}{}",
                name(pair, row),
                if is_doubled(row, *copies) { " (doubled)" } else { "" },
                times(copies)
            )
        }
        Difference::Changed { source, columns, .. } => {
            let names: Vec<_> =
                columns.iter().map(|&at| pair.columns[at].column.name.as_str()).collect();
            format!("changed: {} in {}", name(pair, source), names.join(", "))
        }
    };
    let mut lines: Vec<_> = found.examples.iter().map(line).collect();
    lines.sort_by(|one, other| (&one[..1], one.len(), one).cmp(&(&other[..1], other.len(), other)));
    Ok(lines)
}

fn hints(pair: &TablePair, found: &Findings, subject: Subject) -> Vec<String> {
    let Findings { missing, extra, changed, .. } = *found;
    let has_changed = |at: usize| {
        found.examples.iter().any(|example| matches!(example, Difference::Changed { columns, .. } if columns.contains(&at)))
    };
    let names = |holds: &dyn Fn(usize, &ComparedColumn) -> bool| {
        let columns = pair.columns.iter().enumerate().filter(|(at, to)| holds(*at, to));
        columns
            .map(|(_, to)| format!("{} ({})", to.column.name, to.column.declared))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let is_job = subject == Subject::Job;
    let ids =
        names(&|at, to| is_job && to.column.auto_increment && (missing > 0 || has_changed(at)));
    let converted = names(&|at, to| is_job && to.is_converted && (missing > 0 || has_changed(at)));
    let generated = names(&|at, to| to.column.generated && has_changed(at));
    [
        (
            pair.key.is_empty() && missing > 0 && extra > 0,
            "The table has no key, so a changed row counts as one missing and one extra.".to_owned(),
        ),
        (
            pair.is_volatile && missing + extra + changed > 0,
            "No proof is possible where a function such as NOW() or UUID() gives each reading other values.".to_owned(),
        ),
        (!ids.is_empty(), "No proof is possible for an AUTO_INCREMENT id that the job leaves to the server by writing NULL or 0.".to_owned()),
        (
            !converted.is_empty(),
            format!("No proof is possible where the job converts a value's type, which it may do in {converted}; cast in the reader to the target's type."),
        ),
        (
            !generated.is_empty(),
            format!("The target generates {generated}. If no other column differs, compare the two expressions."),
        ),
    ]
    .into_iter()
    .filter_map(|(applies, hint)| applies.then_some(hint))
    .collect()
}

fn name(pair: &TablePair, row: &ComparedRow) -> String {
    let fields = row.fields();
    let columns = pair.identifying_columns().into_iter().take(SHOWN_COLUMNS.max(pair.key.len()));
    columns
        .map(|at| {
            format!("{} = {}", pair.columns[at].column.name, shown(fields[at].0, &pair.columns[at]))
        })
        .collect::<Vec<_>>()
        .join(", ")
}

fn shown(cell: ComparedValue<'_>, to: &ComparedColumn) -> String {
    let text = match cell {
        ComparedValue::Null => return "NULL".to_owned(),
        ComparedValue::Integer(number) => number.to_string(),
        ComparedValue::Float(number) if to.column.kind == TargetType::Float => {
            (number as f32).to_string()
        }
        ComparedValue::Float(number) => number.to_string(),
        ComparedValue::DateTime(at) if to.column.kind == TargetType::Date => {
            format!("{:.10}", at.to_string())
        }
        ComparedValue::DateTime(at) => at.to_string(),
        ComparedValue::Time(time) => time.to_string(),
        ComparedValue::Number(text) | ComparedValue::Unfit(text) => {
            String::from_utf8_lossy(text).into_owned()
        }
        ComparedValue::Bytes(bytes) | ComparedValue::Shortened(bytes) => {
            match to.charset.as_deref() {
                Some("utf8mb4") => String::from_utf8_lossy(bytes).into_owned(),
                charset => {
                    let text = charset.and_then(|name| {
                        charsets::by_name(name).decode(bytes).ok().map(Into::into)
                    });
                    text.unwrap_or_else(|| hex::encode_upper(bytes))
                }
            }
        }
    };
    format!("'{}'", text.chars().take(SHOWN_CHARACTERS).collect::<String>().escape_debug())
}
