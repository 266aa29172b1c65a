//! The rules of a staging copy: `--subset`, `--where`, `--rename` and `--mask`.

mod clock;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use datax_engine::{Error, Result};
use datax_job::Login;
use datax_mask::{Key, Kind};
use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::Sql;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub use table::TableRules;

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
        let (old, new) = (unquoted(old), unquoted(new));
        if !(1..=LONGEST_NAME).contains(&new.chars().count()) || is_state_table(&new) {
            return Err(format!(
                "give a new name of 1 to {LONGEST_NAME} characters, which does not start with _datax_rs_"
            ));
        }
        insert_once(&mut self.renames, old, new)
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

    pub fn has_masks(&self) -> bool {
        !self.masks.is_empty()
    }

    /// Whether they are the `earlier` ones, perhaps with more masks.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.renames == earlier.renames
            && earlier.masks.iter().all(|(columns, kind)| self.masks.get(columns) == Some(kind))
            && (earlier.key_check.is_none() || earlier.key_check == self.key_check)
    }

    /// The name that a table of the source gets.
    pub(crate) fn renamed<'a>(&'a self, source: &'a str) -> &'a str {
        self.renames.get(source).map_or(source, String::as_str)
    }

    /// The names that are renamed to this one, or else itself.
    pub(crate) fn old_names<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let renamed =
            self.renames.iter().filter(move |(_, new)| *new == name).map(|(old, _)| old.as_str());
        renamed.clone().chain(renamed.count().eq(&0).then_some(name))
    }

    /// The target's name for a table of the source. `None` if a renamed table has taken that name.
    pub fn target_name<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        Some(self.renamed(source)).filter(|name| self.old_names(name).any(|old| old == source))
    }

    /// The source's name for a table of the target.
    pub fn source_name<'a>(&'a self, target: &'a str) -> &'a str {
        self.old_names(target).next().unwrap_or(target)
    }

    /// The renames and masks as command-line flags, for messages.
    pub fn flags(&self) -> String {
        let renames = self.renames.iter().map(|(old, new)| format!("--rename {old}={new}"));
        let masks = self.masks.iter().map(|(columns, kind)| format!("--mask {columns}={kind}"));
        renames
            .chain(masks)
            .reduce(|all, flag| format!("{all} {flag}"))
            .unwrap_or("no rules".to_owned())
    }
}

/// The conditions whose patterns match the `table`.
pub(crate) fn conditions_for(
    rules: &BTreeMap<String, BTreeSet<String>>,
    table: &str,
) -> Vec<String> {
    let matching = rules.iter().filter(|(pattern, _)| matches(pattern, table));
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

/// A pattern may be several, with commas between them.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || pattern.split(',').any(|part| WildMatch::new(part.trim()).matches(name))
}

fn unquoted(name: &str) -> String {
    let name = name.trim();
    name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(name).to_owned()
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
