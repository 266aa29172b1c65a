//! The facts that the decisions are made from.

use datax_mysql::ledger::{RecordedTable, RecordedTables};
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{Notes, Object};

use crate::request::Request;
use crate::source::Source;
use crate::table_copy::TableCopy;
use crate::target::Target;

pub struct Decider<'a> {
    pub request: &'a Request,
    pub source: &'a Source,
    pub target: &'a Target,
    pub notes: &'a Notes,
    pub needs_innodb: bool,
    /// The run that this one continues, whose rows are those in the target.
    pub continued: Option<&'a RecordedTables>,
}

impl Decider<'_> {
    pub(super) fn recorded(&self, table: &TableCopy) -> Option<&RecordedTable> {
        self.continued?.get(&identifier(&table.name))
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
