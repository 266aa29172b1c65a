//! The facts that the decisions are made from.

use std::collections::HashMap;

use datax_database::{Source, Survey, Target, TargetTable};
use datax_mysql::ledger::{RecordedTable, RecordedTables};
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::Notes;

use crate::request::CopyRequest;
use crate::table_copy::TableCopy;

pub struct Decider<'a> {
    pub request: &'a CopyRequest,
    pub source: &'a Source,
    pub target: &'a Target,
    pub notes: &'a Notes,
    pub needs_innodb: bool,
    /// The run that this one continues, whose rows are those in the target.
    pub continued: Option<&'a RecordedTables>,
}

impl Decider<'_> {
    pub(super) fn recorded(&self, table: &TableCopy) -> Option<&RecordedTable> {
        self.continued?.get(&table.quoted)
    }

    pub(super) fn copies_triggers(&self, table: &TableName) -> bool {
        self.source.triggers_on(table).next().is_some()
            && self.request.withholds_triggers().is_none()
    }
}

/// `--if-exists recreate`: from now on the target's tables count as missing, and so do their triggers.
pub fn take_replaced(
    Survey { source, target, .. }: &mut Survey,
    notes: &Notes,
    refusals: &Notes,
) -> HashMap<TableName, TargetTable> {
    let replaced = std::mem::take(&mut target.tables);
    for table in source
        .first_tables()
        .filter(|table| replaced.get(&table.target).is_some_and(|held| held.has_other_rows))
    {
        refusals.add(&table.name, "has rows of other sources, which would be dropped with it; use --if-exists truncate, which replaces only the rows of these");
    }
    for (table, trigger) in replaced
        .iter()
        .flat_map(|(name, held)| held.triggers.iter().map(move |trigger| (name, trigger)))
    {
        target
            .databases
            .entry(table.database.clone())
            .or_default()
            .catalog
            .objects
            .retain(|listed| listed.table.is_none() || listed.name != trigger.name);
        if !source.has_trigger(trigger) {
            notes.add(trigger.label(), "only the target has it, and it is dropped with its table");
        }
    }
    replaced
}
