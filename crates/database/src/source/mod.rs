//! What a command takes from the source's catalog.

mod names;
mod objects;
mod reading;
mod shards;

use std::collections::BTreeSet;

use datax_engine::{Error, Result};
use datax_mysql_client::NameCase;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{Dialect, Object, TableDefinition};
pub use reading::hidden_kinds;

use crate::rules::TableRules;
use crate::sequences::Sequence;
use crate::subset::Subset;

pub struct Source {
    pub dialect: Dialect,
    /// Knows the names of the databases and their tables, and those in the objects.
    pub case: NameCase,
    /// The server's own name for itself, or else its URL.
    pub server: String,
    /// The chosen databases, by name.
    pub databases: Vec<SourceDatabase>,
    /// The tables, largest first.
    pub tables: Vec<SourceTable>,
    pub objects: Vec<SourceObject>,
    /// The chosen sequences.
    pub sequences: Vec<Sequence>,
    /// The chosen objects whose text the login may not read.
    pub unreadable: Vec<String>,
    /// The chosen objects that the target cannot have as they are, as their tables merge. Each comes with why.
    pub unmergeable: Vec<(String, String)>,
    /// The chosen tables that are not among the `tables`, each with the cause.
    pub unreadable_tables: Vec<UnreadableTable>,
    pub subset: Option<Subset>,
}

#[derive(Clone)]
pub struct SourceDatabase {
    pub name: String,
    /// The database that takes its tables.
    pub target: String,
    /// Its default collation.
    pub collation: String,
    /// The names of all its tables, views and sequences, chosen or not.
    pub table_names: Vec<String>,
}

pub struct SourceTable {
    pub source: TableName,
    pub target: TableName,
    /// The [`crate::TableMap::key`] of the `target`.
    pub name: String,
    pub rules: TableRules,
    pub bytes: u64,
    /// All shards of a table have the same: the one that the target is to have.
    pub definition: TableDefinition,
    pub shard: Option<Shard>,
    /// The foreign keys that an origin column rules out, each with whether it cascades.
    pub lost_keys: Vec<(String, bool)>,
}

/// A table whose rows may share the target's table with others.
#[derive(Clone)]
pub struct Shard {
    /// The first shard stands for all, wherever the target's table is defined.
    pub is_first: bool,
    /// How many shards of the table this source has.
    pub count: usize,
    /// Whether other servers may have shards too.
    pub has_label: bool,
    /// The shard's own columns, in their order.
    pub columns: Vec<String>,
    /// Each other stored column of the target's table, with the literal that the shard's rows have there.
    pub constants: Vec<(String, String)>,
}

pub struct SourceObject {
    /// Between servers, it has the target's database.
    pub object: Object,
    /// The source's database that holds it.
    pub database: String,
    /// A trigger's table, as the target names it.
    pub table: Option<TableName>,
}

pub struct UnreadableTable {
    /// The table in the target, and its key.
    pub target: TableName,
    pub name: String,
    pub cause: Error,
}

impl SourceDatabase {
    /// Its `table_names` in full.
    pub fn names(&self) -> impl Iterator<Item = TableName> {
        self.table_names.iter().map(|name| TableName::new(&self.name, name))
    }
}

impl SourceTable {
    /// The table's entry in [`Source::definitions`].
    pub fn summary(&self) -> String {
        format!("{} {}", self.source, self.definition.without_counter())
    }

    pub fn is_first(&self) -> bool {
        self.shard.as_ref().is_none_or(|shard| shard.is_first)
    }

    pub fn constants(&self) -> &[(String, String)] {
        self.shard.as_ref().map_or(&[], |shard| &shard.constants)
    }
}

impl Source {
    pub fn require_readable(&self) -> Result<()> {
        let failure = |table: &UnreadableTable| {
            table
                .cause
                .clone()
                .at(format_args!("table {}, which --exclude can leave out", table.name))
        };
        self.unreadable_tables.first().map(failure).map_or(Ok(()), Err)
    }

    /// One for each table of the target.
    pub fn first_tables(&self) -> impl Iterator<Item = &SourceTable> {
        self.tables.iter().filter(|table| table.is_first())
    }

    /// One for each database of the target.
    pub fn first_databases(&self) -> impl Iterator<Item = &SourceDatabase> {
        let mut seen = BTreeSet::new();
        self.databases.iter().filter(move |database| seen.insert(&database.target))
    }

    pub fn database(&self, name: &str) -> Option<&SourceDatabase> {
        self.databases
            .iter()
            .find(|database| self.case.fold(&database.name) == self.case.fold(name))
    }

    /// The triggers for a table of the target, in their order of firing.
    pub fn triggers_on(&self, table: &TableName) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(move |found| found.table.as_ref() == Some(table))
            .map(|found| &found.object)
    }

    pub fn has_trigger(&self, trigger: &Object) -> bool {
        self.objects
            .iter()
            .any(|found| found.table.is_some() && found.object.full_name() == trigger.full_name())
    }

    /// Differs between two surveys if any definition that is copied does. Call before the objects
    /// are translated.
    pub fn definitions(&self) -> BTreeSet<String> {
        let tables = self.tables.iter().map(SourceTable::summary);
        let objects = self
            .objects
            .iter()
            .map(|found| format!("{} {}", found.database, found.object.statement()));
        tables.chain(objects).collect()
    }
}
