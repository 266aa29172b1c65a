//! The rules as they apply to one table.

use std::collections::BTreeMap;
use std::sync::Arc;

use datax_mask::{Kind, TableMasks};
use serde::{Deserialize, Serialize};

use super::clock;

/// The target records it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableRules {
    /// The source's name for it, if that is another, or the pattern for its shards.
    pub renamed_from: Option<String>,
    /// The conditions as the user typed them.
    pub conditions: Vec<String>,
    /// What the conditions take for the present time, in UTC.
    pub now: Option<String>,
    /// The kind of each mask, by column name in lower case.
    pub kinds: BTreeMap<String, Kind>,
    pub masks: TableMasks,
    pub key_check: Option<String>,
    /// All flags of the subset that the table is part of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subset: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin_column: Option<String>,
    /// The condition for its rows of the subset, once those are chosen.
    #[serde(skip)]
    pub(crate) chosen_rows: Option<Arc<str>>,
}

impl TableRules {
    /// The condition that chooses the rows, in parentheses.
    pub fn filter(&self) -> Option<String> {
        self.chosen_rows
            .as_deref()
            .map(str::to_owned)
            .or_else(|| self.joined(&self.conditions, "and"))
    }

    /// The `conditions` as one, in parentheses, and at the table's time.
    pub(crate) fn joined(&self, conditions: &[String], operator: &str) -> Option<String> {
        let now = self.now.as_deref()?;
        let each =
            conditions.iter().map(|condition| format!("({})", clock::stopped_at(condition, now)));
        each.reduce(|one, other| format!("({one} {operator} {other})"))
    }

    /// What chooses the rows, as the user typed it. Empty for all rows.
    pub fn choice(&self) -> Vec<String> {
        [&self.conditions[..], &self.subset].concat()
    }

    pub fn has_masks_of(&self, other: &Self) -> bool {
        (&self.kinds, &self.key_check) == (&other.kinds, &other.key_check)
    }

    /// The table's rules in words, for messages.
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
            .chain(self.subset.iter().cloned())
            .chain(self.origin_column.iter().map(|name| format!("--origin-column {name}")))
            .chain(
                self.kinds.iter().map(|(column, kind)| format!("--mask {origin}.{column}={kind}")),
            );
        flags.reduce(|all, flag| format!("{all} {flag}")).unwrap_or("no rules".to_owned())
    }
}
