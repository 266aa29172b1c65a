//! Conditions that tables get only when they are read, as they are found in the reader's own snapshot.
//! They list keys, which may be masked, so no task holds them, and so no log or ledger.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::config::{Query, TableQuery};

/// Each condition is in parentheses, and goes by its quoted table. Clones share them.
#[derive(Clone, Default)]
pub struct ChosenRows(Arc<RwLock<HashMap<String, Arc<str>>>>);

impl ChosenRows {
    pub fn replace(&self, conditions: HashMap<String, Arc<str>>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = conditions;
    }

    pub fn of(&self, table: &str) -> Option<Arc<str>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(table).cloned()
    }

    /// The `query` as the server is to get it.
    pub(super) fn apply(&self, query: &Query) -> Query {
        let Query::Table(table) = query else { return query.clone() };
        let filter = match (self.of(&table.table), &table.filter) {
            (Some(chosen), Some(own)) => Some(format!("({own} and {chosen})").into()),
            (chosen, own) => chosen.or(own.clone()),
        };
        Query::Table(TableQuery { filter, ..table.clone() })
    }
}
