//! The facts that the decisions are made from.

use datax_mysql::ledger::{RecordedTable, RecordedTables};
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_schema::{Notes, Object};

use crate::request::CopyRequest;
use crate::table_copy::TableCopy;
use datax_database::TargetDatabase;
use datax_database::{SourceDatabase, Survey, TargetTable};
use std::collections::HashMap;

pub struct Decider<'a> {
    pub request: &'a CopyRequest,
    pub source: &'a SourceDatabase,
    pub target: &'a TargetDatabase,
    pub notes: &'a Notes,
    pub needs_innodb: bool,
    /// The run that this one continues, whose rows are those in the target.
    pub continued: Option<&'a RecordedTables>,
}

impl Decider<'_> {
    pub(super) fn recorded(&self, table: &TableCopy) -> Option<&RecordedTable> {
        self.continued?.get(&identifier(&table.target.table))
    }

    pub(super) fn source_triggers(&self, table: &str) -> impl Iterator<Item = &Object> {
        self.source
            .objects
            .iter()
            .filter(move |found| found.table.as_deref() == Some(table))
            .map(|found| &found.object)
    }

    pub(super) fn copies_triggers(&self, table: &str) -> bool {
        self.source_triggers(table).next().is_some() && self.request.withholds_triggers().is_none()
    }
}

/// `--if-exists recreate`: from now on the target's tables count as missing, and so do their triggers.
pub fn take_replaced(
    Survey { source, target, .. }: &mut Survey,
    notes: &Notes,
) -> HashMap<TableName, TargetTable> {
    let replaced = std::mem::take(&mut target.tables);
    for trigger in replaced.values().flat_map(|table| &table.triggers) {
        target
            .catalog
            .objects
            .retain(|listed| listed.table.is_none() || listed.name != trigger.name);
        if !source.has_trigger(&trigger.name) {
            notes.add(trigger.label(), "only the target has it, and it is dropped with its table");
        }
    }
    replaced
}
