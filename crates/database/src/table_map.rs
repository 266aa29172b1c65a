//! Which of the source's tables go where. Several may go to one, also from several databases.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::TableName;

use crate::patterns::{Named, is_glob, matches};
use crate::rules::{OriginColumn, Rules};

/// They describe their own server.
const SYSTEM_DATABASES: [&str; 6] = [
    "mysql",
    "sys",
    "information_schema",
    "performance_schema",
    "mysql_innodb_cluster_metadata",
    "ndbinfo",
];

#[derive(Clone, Default)]
pub struct TableMap {
    /// The source's database and the target's. `None` between whole servers.
    pair: Option<[String; 2]>,
    /// Patterns with `*` and `?` for the source's names; none is all.
    pub databases: Vec<String>,
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    pub rules: Rules,
    /// If present, nothing is chosen but the tables with these [`Self::key`]s in the target.
    pub only: Option<Arc<HashSet<String>>>,
}

pub fn is_system_database(name: &str) -> bool {
    // An older server lists a stray folder, such as lost+found, under this prefix.
    SYSTEM_DATABASES.iter().any(|own| own.eq_ignore_ascii_case(name))
        || is_state_table(name)
        || name.starts_with("#mysql50#")
}

impl TableMap {
    pub fn between(pair: Option<[String; 2]>) -> Self {
        Self { pair, ..Self::default() }
    }

    pub fn is_server(&self) -> bool {
        self.pair.is_none()
    }

    /// A table or an object of either side, as messages and a follower's record name it.
    pub fn key(&self, name: &TableName) -> String {
        if self.is_server() { name.dotted() } else { name.table.clone() }
    }

    pub fn key_in(&self, database: &str, name: &str) -> String {
        self.key(&TableName::new(database, name))
    }

    pub fn in_source(&self, key: &str) -> TableName {
        self.pair
            .as_ref()
            .map_or_else(|| TableName::of_dotted(key), |[own, _]| TableName::new(own, key))
    }

    pub fn in_target(&self, key: &str) -> TableName {
        self.pair
            .as_ref()
            .map_or_else(|| TableName::of_dotted(key), |[_, own]| TableName::new(own, key))
    }

    /// A database as messages name it.
    pub fn database_label(&self, name: &str) -> String {
        if self.is_server() { format!("database {name}") } else { "the database".to_owned() }
    }

    pub fn named<'a>(&self, name: &'a TableName) -> Named<'a> {
        Named { database: self.is_server().then_some(&name.database), name: &name.table }
    }

    /// The database that takes the tables of one of the source's. `None` if that is not chosen.
    pub fn target_database<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        match &self.pair {
            Some([from, to]) => (from == source).then_some(to),
            None if is_system_database(source) => None,
            None if !self.databases.is_empty()
                && !self.databases.iter().any(|pattern| matches(pattern, source)) =>
            {
                None
            }
            None if self.exclude.iter().flat_map(|pattern| pattern.split(',')).any(|part| {
                part.trim().strip_suffix(".*").is_some_and(|own| matches(own, source))
            }) =>
            {
                None
            }
            None => Some(self.database_rule(source).map_or(source, |(_, new)| new)),
        }
    }

    /// Whether the source's table or object of that name is chosen.
    pub fn chooses(&self, name: &TableName) -> bool {
        let is_wanted = self.tables.is_empty()
            || self.tables.iter().any(|pattern| self.named(name).matches(pattern));
        let is_listed = |only: &Arc<HashSet<_>>| {
            self.target_name(name).is_some_and(|target| only.contains(&self.key(&target)))
        };
        is_wanted
            && !self.excludes(name)
            && !is_state_table(&name.table)
            && self.target_database(&name.database).is_some()
            && self.only.as_ref().is_none_or(is_listed)
    }

    pub fn excludes(&self, name: &TableName) -> bool {
        self.exclude.iter().any(|pattern| self.named(name).matches(pattern))
    }

    /// Where a table of a chosen database would go, chosen or not.
    pub fn target_name(&self, source: &TableName) -> Option<TableName> {
        let table = self.table_rule(source).map_or(&source.table, |(_, new)| new);
        Some(TableName::new(self.target_database(&source.database)?, table))
    }

    /// `None` if the table is not chosen.
    pub fn target_of(&self, source: &TableName) -> Option<TableName> {
        self.target_name(source).filter(|_| self.chooses(source))
    }

    /// Whether a table keeps its name, and a rule gives that name to another.
    pub fn is_displaced(&self, source: &TableName) -> bool {
        let is_here = |old: &str| self.named(source).may_be_in_database_of(old);
        self.table_rule(source).is_none()
            && self.rules.renames.iter().any(|(old, new)| *new == source.table && is_here(old))
    }

    /// The same for a database.
    pub fn is_displaced_database(&self, source: &str) -> bool {
        self.database_rule(source).is_none()
            && self.rules.database_renames.values().any(|new| new == source)
    }

    /// The source's name for a database of the target that is no merge.
    pub fn source_database<'a>(&'a self, target: &'a str) -> &'a str {
        let renamed = self.rules.database_renames.iter().find(|(_, new)| *new == target);
        self.pair
            .as_ref()
            .map(|[from, _]| from)
            .or(renamed.map(|(old, _)| old))
            .map_or(target, String::as_str)
    }

    /// The source's name for a table of the target that has no shards.
    pub fn source_of(&self, target: &TableName) -> TableName {
        let database = self.source_database(&target.database);
        let olds = self
            .rules
            .renames
            .iter()
            .filter(|(_, new)| **new == target.table)
            .map(|(old, _)| old.as_str());
        let tables = olds.flat_map(|old| {
            [old, old.split_once('.').map_or(old, |(_, table)| table)].into_iter().rev()
        });
        let mut sources = tables.map(|table| TableName::new(database, table));
        sources
            .find(|source| self.target_name(source).as_ref() == Some(target))
            .unwrap_or(TableName::new(database, &target.table))
    }

    /// Whether other tables, or other servers, may have rows in the one that takes this table's.
    pub fn is_shard(&self, source: &TableName) -> bool {
        self.is_merged(source) || self.origin_column(source).is_some()
    }

    /// Whether a rule merges it with other tables of its own database.
    pub fn is_merged_by_name(&self, source: &TableName) -> bool {
        let is_here = |old: &str| self.named(source).may_be_in_database_of(old);
        self.table_rule(source).is_some_and(|(old, new)| {
            !self.named(source).is(old) && is_glob(old.rsplit('.').next().unwrap_or(old))
                || old.contains(',') && *old != source.table
                || self
                    .rules
                    .renames
                    .iter()
                    .any(|(other, name)| other != old && name == new && is_here(other))
        })
    }

    pub(crate) fn is_merged(&self, source: &TableName) -> bool {
        let renames = &self.rules.database_renames;
        let merges = |(old, new): (&String, &String)| {
            *old != source.database || renames.values().filter(|name| *name == new).count() > 1
        };
        self.is_merged_by_name(source) || self.database_rule(&source.database).is_some_and(merges)
    }

    /// Where rules merge some tables, only those need the column, unless another server has them all too.
    pub fn origin_column(&self, source: &TableName) -> Option<&OriginColumn> {
        let is_needed = |column: &&OriginColumn| {
            column.label.is_some() || self.is_merged(source) || !self.rules.merges()
        };
        self.rules.origin_column.as_ref().filter(is_needed)
    }

    /// Chooses the same tables by their new names, and gives them their old ones again. No rule may merge.
    pub fn reverse(&mut self) {
        let renames = std::mem::take(&mut self.rules.renames);
        let databases = std::mem::take(&mut self.rules.database_renames);
        let moved = |text: &str| match text
            .trim()
            .split_once('.')
            .and_then(|(old, rest)| Some((databases.get(old)?, rest)))
        {
            Some((new, rest)) => format!("{new}.{rest}"),
            None => text.to_owned(),
        };
        for pattern in self.tables.iter_mut().chain(&mut self.exclude) {
            *pattern = Vec::from_iter(pattern.split(',').map(moved)).join(",");
        }
        for (old, new) in &databases {
            self.databases.extend((!self.databases.is_empty()).then(|| new.clone()));
            self.rules.database_renames.insert(new.clone(), old.clone());
        }
        for (old, new) in renames {
            let old = moved(&old);
            let (new, old) = match old.split_once('.').filter(|_| self.is_server()) {
                Some((database, table)) => (format!("{database}.{new}"), table),
                None => (new, old.as_str()),
            };
            self.exclude.retain(|pattern| *pattern != new);
            self.tables.extend((!self.tables.is_empty()).then(|| new.clone()));
            self.rules.renames.insert(new, old.to_owned());
        }
    }

    /// A rule that spells the name out wins over patterns.
    pub(crate) fn table_rule(&self, source: &TableName) -> Option<(&String, &String)> {
        rule_for(&self.rules.renames, self.named(source))
    }

    pub(crate) fn database_rule(&self, source: &str) -> Option<(&String, &String)> {
        rule_for(&self.rules.database_renames, Named { database: None, name: source })
    }
}

fn rule_for<'a>(
    rules: &'a BTreeMap<String, String>,
    name: Named<'_>,
) -> Option<(&'a String, &'a String)> {
    if rules.is_empty() {
        return None;
    }
    name.spellings()
        .find_map(|exact| rules.get_key_value(&exact))
        .or_else(|| rules.iter().find(|(old, _)| name.matches(old)))
}
