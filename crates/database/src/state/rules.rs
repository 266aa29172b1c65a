//! A table in the target with the rules that each table was copied under. It never holds the key.

use std::collections::HashMap;

use datax_engine::Result;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, StateTable, json_literal};

use crate::pool::Pool;
use crate::rules::TableRules;

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_rules",
    database: None,
    format: 1,
    definition: "(table_name VARBINARY(256) NOT NULL PRIMARY KEY, format INT NOT NULL, \
        rules MEDIUMBLOB NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy: the filters, renames and masks of each table'",
    remedy: "drop it, and copy again with --if-exists truncate",
};

/// Each table's rules, by the target's name for it. A table that has no rules has no record.
#[derive(Clone, Default)]
pub struct RecordedRules(HashMap<String, TableRules>);

impl RecordedRules {
    pub async fn read(conn: &mut Connection) -> DbResult<Self> {
        let rows: Vec<(String, Vec<u8>)> = TABLE.read(conn, "table_name, rules", "").await?;
        let entry = |(table, json): (String, Vec<u8>)| Ok((table, TABLE.parse(&json)?));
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
        database: &str,
        tables: impl Iterator<Item = (&str, &TableRules)>,
    ) -> Result<()> {
        let changed = tables.filter(|(name, rules)| self.of(name) != **rules);
        let (cleared, set): (Vec<_>, Vec<_>) =
            changed.partition(|(_, rules)| **rules == TableRules::default());
        if cleared.is_empty() && set.is_empty() {
            return Ok(());
        }
        let row = |(name, rules): &(&str, &TableRules)| {
            format!("{}, {}", utf8_literal(name), json_literal(rules))
        };
        let updating = pool.with_in(database, async |conn| {
            if !set.is_empty() {
                TABLE.create(conn).await?;
            }
            TABLE
                .write(
                    conn,
                    ["REPLACE", "table_name, rules", ""],
                    &Vec::from_iter(set.iter().map(row)),
                )
                .await?;
            Ok(TABLE.forget(conn, &Vec::from_iter(cleared.iter().map(|(name, _)| *name))).await?)
        });
        updating.await
    }
}
