//! What a copy does with one table.

use std::sync::Arc;

use datax_database::state::pending::PendingDdl;
use datax_database::{Shard, TableOrigins, TableRules, TargetTable};
use datax_mysql::target::KeyedUpsert;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{Object, TableDefinition};

use crate::request::{CopyRequest, IfExists};

pub struct TableCopy {
    pub source: TableName,
    pub target: TableName,
    /// The `target` as messages name it, and as statements do.
    pub name: String,
    pub quoted: String,
    pub shard: Option<Shard>,
    /// The condition for the rows that are this copy's, if the target's table may hold others.
    pub own_rows: Option<String>,
    pub rules: TableRules,
    /// Where the target's table will have its rows from.
    pub origins: TableOrigins,
    /// The target's table that `--if-exists recreate` drops first.
    pub replaces: Option<TargetTable>,
    pub bytes: u64,
    /// The source's definition, as the target would have it.
    pub definition: TableDefinition,
    pub columns: Vec<String>,
    /// The columns whose own text is ambiguous, each with the expression to select for it.
    pub exact_selections: Vec<(String, String)>,
    pub action: TableAction,
    pub upserts: bool,
    /// The column that has the watermark, and the rows that have changed by it.
    pub tracked: Option<String>,
    pub filter: Option<String>,
    pub pending_ddl: Option<PendingDdl>,
    /// Whether triggers are created on it after the rows.
    pub gets_triggers_later: bool,
    /// The target's triggers that are the source's too, to be dropped until the rows are in.
    pub triggers_to_drop: Vec<Object>,
    /// Triggers to create after the rows, including any that an earlier copy dropped. The copy fails
    /// unless it creates them all.
    pub to_restore: Vec<Object>,
    /// Present if it upserts, and a row can meet another in a second unique key.
    pub keyed_upsert: Option<Arc<KeyedUpsert>>,
}

pub enum TableAction {
    /// Create the table, without the keys that are added after the rows.
    Create(TableDefinition),
    Truncate,
    FoundEmpty,
    KeepRows,
    /// Its rows are repaired, and none is copied.
    Adopt,
}

impl TableCopy {
    /// The condition for the source's rows that the run reads.
    pub fn read_filter(&self) -> Option<String> {
        self.rules
            .filter()
            .into_iter()
            .chain(self.filter.clone())
            .reduce(|one, other| format!("({one} and {other})"))
    }

    /// Of the shards of a table, only the first defines or empties it.
    pub fn is_first(&self) -> bool {
        self.shard.as_ref().is_none_or(|shard| shard.is_first)
    }

    /// Whether it begins with none of this copy's rows.
    pub fn starts_empty(&self) -> bool {
        !matches!(self.action, TableAction::KeepRows | TableAction::Adopt)
    }

    pub fn is_adopted(&self) -> bool {
        matches!(self.action, TableAction::Adopt)
    }

    /// Whether another copy may add rows to it meanwhile, as the two cannot spoil each other's work.
    pub fn can_be_shared(&self, request: &CopyRequest) -> bool {
        let has_key = self.upserts || self.definition.identifying_key().is_some();
        !request.needs_tables_alone()
            && (request.if_exists == IfExists::Append || has_key)
            && !matches!(self.action, TableAction::Truncate)
            && !self.gets_triggers_later
    }
}
