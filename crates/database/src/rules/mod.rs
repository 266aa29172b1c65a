//! The rules that choose, rename, merge and mask what is copied.

mod clock;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use datax_engine::{Error, Result};
use datax_job::Login;
use datax_mask::{Key, Kind};
use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::{Sql, TableName, identifier, utf8_literal};
use serde::{Deserialize, Serialize};
pub use table::TableRules;

use crate::patterns::{self, Named, is_glob};
use crate::table_map::is_system_database;

const KEY_VARIABLE: &str = "DATAX_MASK_KEY";
const LONGEST_NAME: usize = 64;

/// The rules as the user gives them, in any order. A ledger's hash and a follower's state hold them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// The row filters, by table pattern.
    pub(crate) filters: BTreeMap<String, BTreeSet<String>>,
    pub(crate) renames: BTreeMap<String, String>,
    /// The kinds of mask, by `table.column` pattern.
    pub(crate) masks: BTreeMap<String, Kind>,
    pub(crate) key_check: Option<String>,
    #[serde(skip)]
    pub(crate) key: Key,
    /// The conditions for the rows that a subset grows from, by table pattern.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) seeds: BTreeMap<String, BTreeSet<String>>,
    /// The foreign keys that the schema lacks, each a child and its parent.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) references: BTreeSet<[Columns; 2]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) database_renames: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin_column: Option<OriginColumn>,
}

/// A column of the target that says where each row came from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OriginColumn {
    pub name: String,
    /// What it holds, if not `db.table`.
    pub label: Option<String>,
}

impl OriginColumn {
    pub fn value(&self, source: &TableName) -> String {
        self.label.clone().unwrap_or_else(|| source.to_string())
    }

    /// The condition for the target's rows that came from the `sources`.
    pub fn condition<'a>(&self, sources: impl IntoIterator<Item = &'a TableName>) -> String {
        let values = BTreeSet::from_iter(
            sources.into_iter().map(|source| utf8_literal(&self.value(source))),
        );
        format!("{} IN ({})", identifier(&self.name), Vec::from_iter(values).join(","))
    }
}

/// One end of a `--reference`. The columns' names are in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Columns {
    pub table: String,
    pub names: Vec<String>,
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.table, self.names.join(","))
    }
}

impl PartialEq for Rules {
    fn eq(&self, other: &Self) -> bool {
        (&self.filters, &self.renames, &self.masks, &self.key_check)
            == (&other.filters, &other.renames, &other.masks, &other.key_check)
            && (&self.seeds, &self.references) == (&other.seeds, &other.references)
            && (&self.database_renames, &self.origin_column)
                == (&other.database_renames, &other.origin_column)
    }
}

impl Rules {
    pub fn add_filter(&mut self, tables: &str, condition: &str) -> Result<(), String> {
        self.filters.entry(unquoted(tables)).or_default().insert(one_condition(condition)?);
        Ok(())
    }

    pub fn add_seed(&mut self, tables: &str, condition: &str) -> Result<(), String> {
        self.seeds.entry(unquoted(tables)).or_default().insert(one_condition(condition)?);
        Ok(())
    }

    pub fn add_reference(&mut self, child: &str, parent: &str) -> Result<(), String> {
        let end = |text: &str| {
            let (table, names) = text.rsplit_once('.')?;
            let names = names.split(',').map(|name| unquoted(name).to_lowercase()).collect();
            Some(Columns { table: unquoted(table), names })
        };
        let ends = end(child)
            .zip(end(parent))
            .filter(|(own, theirs)| own.names.len() == theirs.names.len());
        self.references.insert(
            ends.ok_or("write it as child.column=parent.column, or as child.a,b=parent.x,y")?
                .into(),
        );
        Ok(())
    }

    pub fn add_rename(&mut self, old: &str, new: &str) -> Result<(), String> {
        insert_once(&mut self.renames, unquoted(old), new_name(old, new)?)
    }

    pub fn add_database_rename(&mut self, old: &str, new: &str) -> Result<(), String> {
        if is_system_database(&unquoted(new)) {
            return Err("the new name is a system database; choose another".to_owned());
        }
        insert_once(&mut self.database_renames, unquoted(old), new_name(old, new)?)
    }

    /// `text` is NAME or NAME=LABEL.
    pub fn set_origin_column(&mut self, text: &str) -> Result<(), String> {
        let (name, label) =
            text.split_once('=').map_or((text, None), |(name, label)| (name, Some(label.trim())));
        if label.is_some_and(|label| !(1..=LONGEST_NAME).contains(&label.chars().count())) {
            return Err(format!(
                "give a label of 1 to {LONGEST_NAME} characters, or leave the = out"
            ));
        }
        let column = OriginColumn { name: new_name("", name)?, label: label.map(str::to_owned) };
        match *self.origin_column.get_or_insert(column.clone()) == column {
            true => Ok(()),
            false => Err("another rule says otherwise; keep one".to_owned()),
        }
    }

    pub fn add_mask(&mut self, columns: &str, kind: &str) -> Result<(), String> {
        let (table, column) = columns
            .rsplit_once('.')
            .ok_or("name the column as TABLE.COLUMN, or as *.COLUMN for all tables")?;
        insert_once(
            &mut self.masks,
            format!("{}.{}", unquoted(table), unquoted(column).to_lowercase()),
            kind.parse()?,
        )
    }

    /// Reads the key from the environment, if a mask needs it. Rules that have been read back need the same key.
    pub fn load_key(&mut self) -> Result<()> {
        let Some(kind) = self.masks.values().find(|kind| kind.needs_key()) else { return Ok(()) };
        let secret = Login::password_from_environment(KEY_VARIABLE)
            .map_err(Error::fatal)?
            .filter(|secret| !secret.is_empty());
        self.key = Key::new(&secret.ok_or_else(|| {
            Error::fatal(format_args!("the mask {kind} needs a key; set {KEY_VARIABLE} to a long random secret, and keep it for later runs"))
        })?);
        match *self.key_check.get_or_insert(self.key.check_value()) == self.key.check_value() {
            true => Ok(()),
            false => Err(Error::fatal(format_args!(
                "the target was masked with another key; set {KEY_VARIABLE} to that one"
            ))),
        }
    }

    pub fn key(&self) -> Key {
        self.key
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_filters(&self) -> bool {
        !self.filters.is_empty()
    }

    pub fn has_subset(&self) -> bool {
        !self.seeds.is_empty()
    }

    pub fn origin_column(&self) -> Option<&OriginColumn> {
        self.origin_column.as_ref()
    }

    /// The label under which other servers' rows may share the target's tables.
    pub fn label(&self) -> Option<&str> {
        self.origin_column.as_ref()?.label.as_deref()
    }

    pub fn renames_databases(&self) -> bool {
        !self.database_renames.is_empty()
    }

    /// Whether a rename may give several tables or databases one name.
    pub fn merges(&self) -> bool {
        let merges = |rules: &BTreeMap<String, String>| {
            let places = rules
                .iter()
                .map(|(old, new)| (old.split_once('.').map(|(database, _)| database), new));
            rules
                .keys()
                .any(|old| is_glob(old.rsplit('.').next().unwrap_or(old)) || old.contains(','))
                || BTreeSet::from_iter(places).len() < rules.len()
        };
        merges(&self.renames) || merges(&self.database_renames)
    }

    pub fn has_masks(&self) -> bool {
        !self.masks.is_empty()
    }

    /// Whether they are the `earlier` ones, perhaps with more masks, or with an origin column.
    pub fn extends(&self, earlier: &Self) -> bool {
        (&self.renames, &self.database_renames) == (&earlier.renames, &earlier.database_renames)
            && (earlier.origin_column.is_none() || earlier.origin_column == self.origin_column)
            && earlier.masks.iter().all(|(columns, kind)| self.masks.get(columns) == Some(kind))
            && (earlier.key_check.is_none() || earlier.key_check == self.key_check)
    }

    /// The renames and masks as command-line flags, for messages.
    pub fn flags(&self) -> String {
        let renames = self.renames.iter().map(|(old, new)| format!("--rename {old}={new}"));
        let masks = self.masks.iter().map(|(columns, kind)| format!("--mask {columns}={kind}"));
        let databases =
            self.database_renames.iter().map(|(old, new)| format!("--rename-database {old}={new}"));
        let origin = self.origin_column.iter().map(|OriginColumn { name, label }| {
            format!(
                "--origin-column {name}{}",
                label.as_ref().map(|label| format!("={label}")).unwrap_or_default()
            )
        });
        databases
            .chain(renames)
            .chain(origin)
            .chain(masks)
            .reduce(|all, flag| format!("{all} {flag}"))
            .unwrap_or("no rules".to_owned())
    }
}

/// The conditions whose patterns match the `table`.
pub(crate) fn conditions_for(
    rules: &BTreeMap<String, BTreeSet<String>>,
    table: Named<'_>,
) -> Vec<String> {
    let matching = rules.iter().filter(|(pattern, _)| table.matches(pattern));
    matching.flat_map(|(_, conditions)| conditions).cloned().collect()
}

fn one_condition(text: &str) -> Result<String, String> {
    let condition = text.trim().trim_end_matches(';');
    let sql = Sql::scan(&format!("({condition}\n)"));
    if sql.0.len() < 3 || sql.parentheses(0) != Some(0..sql.0.len()) || sql.has_keyword(&[";", "?"])
    {
        return Err(
            "give one SQL condition after the table's name, with its quotes and parentheses closed"
                .to_owned(),
        );
    }
    Ok(condition.to_owned())
}

fn unquoted(name: &str) -> String {
    patterns::unquoted(name).to_owned()
}

fn new_name(old: &str, new: &str) -> Result<String, String> {
    let new = unquoted(new);
    if !(1..=LONGEST_NAME).contains(&new.chars().count()) || is_state_table(&new) {
        Err(format!(
            "give a new name of 1 to {LONGEST_NAME} characters, which does not start with _datax_rs_"
        ))
    } else if is_glob(old) && is_glob(&new) {
        Err("all that matches a pattern is merged under one name; spell that out, or give a rule for each".to_owned())
    } else {
        Ok(new)
    }
}

fn insert_once<T: PartialEq + Clone>(
    rules: &mut BTreeMap<String, T>,
    subject: String,
    rule: T,
) -> Result<(), String> {
    match *rules.entry(subject).or_insert(rule.clone()) == rule {
        true => Ok(()),
        false => Err("another rule for the same name says otherwise; keep one".to_owned()),
    }
}
