//! The outcome of a comparison, for people and for the report.

mod subject;
mod table;

use datax_engine::{Error, Result};
use serde::Serialize;

use crate::rows::{Findings, TablePair};
pub use subject::Subject;
pub use table::{Repaired, TableVerdict};

const MAX_LISTED_TABLES: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    #[serde(skip)]
    subject: Subject,
    pub tables: Vec<TableVerdict>,
    /// The definitions that differ.
    pub definitions: Vec<DefinitionVerdict>,
    pub unreadable: Vec<Unreadable>,
    /// Why the target may not keep what it holds. Equal rows are then no proof.
    pub dangers: Vec<String>,
    pub not_compared: Vec<String>,
    /// Differences that are expected.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct DefinitionVerdict {
    pub name: String,
    pub difference: String,
    /// What would make the target's equal, where that is clear.
    pub ddl: Option<String>,
}

/// A table that could not be compared, and so is not known to be equal.
#[derive(Serialize)]
pub struct Unreadable {
    pub name: String,
    pub cause: String,
}

impl Verdict {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            tables: Vec::new(),
            definitions: Vec::new(),
            unreadable: Vec::new(),
            dangers: Vec::new(),
            not_compared: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// `found` is what differs after the repair, if there was one.
    pub async fn add(
        &mut self,
        pair: &TablePair,
        found: &Findings,
        repaired: Option<Repaired>,
    ) -> Result<()> {
        let name = &pair.name;
        self.tables.push(TableVerdict::new(pair, found, self.subject, repaired).await?);
        let own: Vec<_> = pair.own_columns.iter().map(|own| own.column.name.as_str()).collect();
        if !own.is_empty() {
            self.not_compared.push(format!(
                "the columns of {name} that nothing is copied to: {}",
                own.join(", ")
            ));
        }
        for column in &pair.lacking {
            self.not_compared.push(format!("{name}.{}, which the target lacks", column.name));
        }
        for (&at, rows) in &found.unavoidable {
            let to = &pair.columns[at];
            let cause = to
                .lost_detail
                .filter(|_| !to.is_targets_own)
                .unwrap_or("the target generates another value than the source has");
            self.notes.push(format!("{name}.{}: in {rows} rows, {cause}", to.column.name));
        }
        Ok(())
    }

    pub fn add_unreadable(&mut self, table: &str, error: &Error) {
        self.unreadable.push(Unreadable { name: table.to_owned(), cause: error.message.clone() });
    }

    pub fn is_equal(&self) -> bool {
        self.definitions.is_empty()
            && self.unreadable.is_empty()
            && self.dangers.is_empty()
            && self.tables.iter().all(|table| table.is_equal)
    }

    pub fn text(&self) -> String {
        let mut lines: Vec<_> = self.tables.iter().filter_map(TableVerdict::repair_line).collect();
        lines.extend(self.tables.iter().flat_map(|table| &table.differences).cloned());
        for DefinitionVerdict { name, difference, ddl } in &self.definitions {
            lines.push(format!("{name}: {difference}"));
            lines.extend(ddl.iter().flat_map(|ddl| ddl.lines()).map(|line| format!("  {line}")));
        }
        for Unreadable { name, cause } in &self.unreadable {
            lines.push(format!("{name} could not be compared: {cause}"));
        }
        lines.extend(self.dangers.iter().map(|danger| format!("In the target, {danger}")));
        lines.extend(self.is_equal().then(|| self.proof()));
        let equal = self.tables.iter().filter(|table| table.is_equal);
        let mut equal: Vec<_> =
            equal.map(|table| format!("{} ({} rows)", table.name, table.source_rows)).collect();
        equal.sort();
        if equal.len() > MAX_LISTED_TABLES {
            let summary = format!("Equal rows in {} tables, which --report lists.", equal.len());
            lines.extend((!self.is_equal()).then_some(summary));
        } else if !equal.is_empty() {
            lines.push(format!("Equal rows in: {}.", equal.join(", ")));
        }
        for (heading, items) in [("Not compared:", &self.not_compared), ("Notes:", &self.notes)] {
            lines.extend((!items.is_empty()).then(|| heading.to_owned()));
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
        // A name from a server must neither steer the terminal nor start a line of its own.
        lines.iter().map(|line| line.replace(char::is_control, " ")).collect::<Vec<_>>().join("\n")
    }

    fn proof(&self) -> String {
        let rows: u64 = self.tables.iter().map(|table| table.source_rows).sum();
        let others = match self.tables.iter().all(|table| table.counts_extra) {
            true => "It holds no others",
            false => "Its other rows were not looked at",
        };
        match self.subject {
            Subject::Job => format!(
                "Verified: the target holds all {rows} rows that the job would copy. {others}."
            ),
            Subject::Database => format!(
                "Verified: the target has the source's definitions, and all {rows} rows of its {} tables. {others}.",
                self.tables.len()
            ),
        }
    }
}
