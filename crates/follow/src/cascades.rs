//! The foreign keys by which a source changes rows without logging them. The target runs them again.

use std::collections::BTreeSet;

use datax_database::{Source, SourceTable, TableMap};
use datax_engine::{Error, Result};
use datax_mysql_schema::{ItemKind, Reference, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::state::State;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cascade {
    pub parent: String,
    pub child: String,
    pub on_delete: bool,
    /// The parent's columns, if an update of them cascades.
    pub on_update: Vec<String>,
    /// The parent's columns, if they are known.
    #[serde(default)]
    pub referenced: Vec<String>,
}

impl Cascade {
    pub fn new(parent: String, child: &str, reference: Reference) -> Self {
        let on_update =
            if reference.acts_on_update { reference.columns.clone() } else { Vec::new() };
        let (on_delete, referenced) = (reference.acts_on_delete, reference.columns);
        Self { parent, child: child.to_owned(), on_delete, on_update, referenced }
    }
}

pub fn references(table: &TableDefinition) -> impl Iterator<Item = Reference> {
    table.of_kind(ItemKind::ForeignKey).filter_map(|key| key.reference())
}

pub fn acting_references(table: &TableDefinition) -> impl Iterator<Item = Reference> {
    references(table).filter(|reference| reference.acts_on_delete || reference.acts_on_update)
}

/// The cascades into the `table`. Fails if a parent is not followed, as its cascades would go unseen.
pub fn into_table(source: &Source, table: &SourceTable, map: &TableMap) -> Result<Vec<Cascade>> {
    let refusal = |cause: String| {
        Error::fatal(format_args!("--follow: {} has a cascading {cause}", table.name))
    };
    if let Some((key, _)) = table.lost_keys.iter().find(|(_, cascades)| *cascades) {
        return Err(refusal(format!(
            "{key}, which cannot hold beside the origin column, and the source does not log cascades; leave out --origin-column, or this table with --exclude"
        )));
    }
    let is_same = |one: &str, other: &str| source.case.fold(one) == source.case.fold(other);
    let cascade = |reference: Reference| {
        let name = reference.parent_of(&table.target);
        let is_parent = |own: &&SourceTable| {
            is_same(&own.target.table, &name.table) && is_same(&own.target.database, &name.database)
        };
        let mut databases = source
            .databases
            .iter()
            .filter(|database| is_same(&database.target, &name.database))
            .peekable();
        let parent = match source.tables.iter().find(is_parent) {
            Some(parent) => parent.name.clone(),
            // A parent that does not exist may be created later.
            None if databases.peek().is_some()
                && !databases
                    .flat_map(|database| &database.table_names)
                    .any(|own| is_same(own, &name.table)) =>
            {
                map.key(&name)
            }
            None => {
                return Err(refusal(format!(
                    "foreign key to {}, which is not followed, and the source does not log cascades; follow both tables or neither",
                    map.key(&name)
                )));
            }
        };
        Ok(Cascade::new(parent, &table.name, reference))
    };
    acting_references(&table.definition).map(cascade).collect()
}

pub fn check(source: &Source, map: &TableMap) -> Result<()> {
    source.first_tables().try_for_each(|table| into_table(source, table, map).map(drop))
}

impl State {
    /// The `table`, and all that a cascade from it can reach.
    pub fn with_descendants(&self, table: &str) -> BTreeSet<String> {
        self.reach(table, |own, name| (own.parent == name).then_some(&own.child))
    }

    /// The `table`, and all that cascades tie to it in either direction.
    pub fn with_relatives(&self, table: &str) -> BTreeSet<String> {
        self.reach(table, |own, name| match () {
            () if own.parent == name => Some(&own.child),
            () => (own.child == name).then_some(&own.parent),
        })
    }

    fn reach<'a>(
        &'a self,
        table: &'a str,
        step: fn(&'a Cascade, &str) -> Option<&'a String>,
    ) -> BTreeSet<String> {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![table]);
        while let Some(name) = waiting.pop() {
            if found.insert(name.to_owned()) {
                waiting.extend(
                    self.cascades.iter().filter_map(|own| step(own, name)).map(String::as_str),
                );
            }
        }
        found
    }
}
