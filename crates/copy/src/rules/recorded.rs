//! A table in the target with the rules that each table was copied under. It never holds the key.

use std::collections::HashMap;

use datax_engine::Result;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, DbResult};

use super::table::TableRules;
use crate::pending;
use crate::pool::Pool;

pub const TABLE: &str = "_datax_rs_rules";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;

/// By the target's name for each table. One that has no rules has no record.
#[derive(Clone, Default)]
pub struct RecordedRules(HashMap<String, TableRules>);

impl RecordedRules {
    pub async fn read(conn: &mut Connection) -> DbResult<Self> {
        let rows: Vec<(String, u32, Vec<u8>)> =
            conn.rows(&format!("SELECT table_name, format, rules FROM {TABLE}")).await?;
        let entry = |(table, format, json): (String, u32, Vec<u8>)| match (
            format,
            serde_json::from_slice(&json),
        ) {
            (FORMAT, Ok(rules)) => Ok((table, rules)),
            (FORMAT, Err(_)) => Err(DbError::Other(format!(
                "{TABLE} is damaged; drop it, and copy again with --if-exists truncate"
            ))),
            _ => Err(DbError::Other(format!(
                "{TABLE} is in format {format}, and this release reads format {FORMAT}; use the release that wrote it"
            ))),
        };
        rows.into_iter().map(entry).collect::<DbResult<_>>().map(Self)
    }

    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn of(&self, table: &str) -> TableRules {
        self.0.get(table).cloned().unwrap_or_default()
    }

    /// The target's name for a table that was renamed from this one.
    pub fn renamed(&self, origin: &str) -> Option<&String> {
        self.0
            .iter()
            .find(|(_, rules)| rules.renamed_from.as_deref() == Some(origin))
            .map(|(name, _)| name)
    }

    /// The table's rules in words, unless its masks and key are the `wanted` ones.
    pub fn other_masks(&self, table: &str, wanted: &TableRules) -> Option<String> {
        let recorded = self.of(table);
        let key = if recorded.kinds == wanted.kinds { ", and another DATAX_MASK_KEY" } else { "" };
        (!recorded.has_masks_of(wanted)).then(|| format!("{}{key}", recorded.describe(table)))
    }

    /// Makes these the records of their tables.
    pub async fn update(
        &self,
        pool: &Pool,
        tables: impl Iterator<Item = (&str, &TableRules)>,
    ) -> Result<()> {
        let changed = tables.filter(|(name, rules)| self.of(name) != **rules);
        let (cleared, set): (Vec<_>, Vec<_>) =
            changed.partition(|(_, rules)| **rules == TableRules::default());
        if cleared.is_empty() && set.is_empty() {
            return Ok(());
        }
        pool.with(async |conn| {
            if !set.is_empty() {
                conn.run(&format!("CREATE TABLE IF NOT EXISTS {TABLE} (table_name VARBINARY(256) NOT NULL PRIMARY KEY, format INT NOT NULL, \
                    rules MEDIUMBLOB NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy: the filters, renames and masks of each table'"))
                    .await?;
            }
            for (name, rules) in set {
                let [name, rules] = [name, &serde_json::json!(rules).to_string()].map(utf8_literal);
                conn.run(&format!("REPLACE INTO {TABLE} (table_name, format, rules) VALUES ({name}, {FORMAT}, {rules})"))
                    .await?;
            }
            Ok(pending::remove_rows(
                conn,
                TABLE,
                &cleared.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            )
            .await?)
        })
        .await
    }
}
