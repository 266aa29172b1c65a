//! The rules as they apply to one table.

use std::collections::{BTreeMap, BTreeSet};

use datax_mask::{Kind, TableMasks};
use datax_mysql_schema::{ItemKind, TableDefinition};
use serde::{Deserialize, Serialize};

use super::clock;

/// The target records it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableRules {
    /// The source's name for it, if that is another.
    pub renamed_from: Option<String>,
    /// As typed.
    pub conditions: Vec<String>,
    /// What the conditions take for the present time, in UTC.
    pub now: Option<String>,
    /// By column, in lower case.
    pub kinds: BTreeMap<String, Kind>,
    pub masks: TableMasks,
    pub key_check: Option<String>,
}

impl TableRules {
    /// In parentheses.
    pub fn filter(&self) -> Option<String> {
        let now = self.now.as_deref()?;

        let each = self
            .conditions
            .iter()
            .map(|condition| format!("({})", clock::stopped_at(condition, now)));
        each.reduce(|one, other| format!("({one} and {other})"))
    }

    pub fn has_masks_of(&self, other: &Self) -> bool {
        (&self.kinds, &self.key_check) == (&other.kinds, &other.key_check)
    }

    /// For people.
    pub fn describe(&self, name: &str) -> String {
        let origin = self.renamed_from.as_deref().unwrap_or(name);
        let flags = self
            .renamed_from
            .iter()
            .map(|old| format!("--rename {old}={name}"))
            .chain(
                self.conditions
                    .iter()
                    .map(|condition| format!("--where \"{origin}: {condition}\"")),
            )
            .chain(
                self.kinds.iter().map(|(column, kind)| format!("--mask {origin}.{column}={kind}")),
            );
        flags.reduce(|all, flag| format!("{all} {flag}")).unwrap_or("no rules".to_owned())
    }
}

/// The generated columns that are made of a masked one, directly or through others, in lower case.
pub fn derived_columns(
    table: &TableDefinition,
    is_masked: impl Fn(&str) -> bool,
) -> BTreeSet<String> {
    let mut derived = BTreeSet::new();
    // A generated column can use only those that come before it.
    for column in table.of_kind(ItemKind::Column).filter(|column| column.is_generated()) {
        let mut inputs = table.inputs_of(&column.name).into_iter().map(|name| name.to_lowercase());
        if inputs.any(|input| is_masked(&input) || derived.contains(&input)) {
            derived.insert(column.name.to_lowercase());
        }
    }
    derived
}
