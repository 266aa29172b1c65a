//! What a table's keys say of its rows.

use datax_mysql_client::sql::Sql;

use crate::table::{Item, ItemKind, TableDefinition};

impl TableDefinition {
    /// The columns of the first key in which every row has a value of its own.
    pub fn identifying_key(&self) -> Option<Vec<&Item>> {
        self.unique_keys().find_map(|key| self.identifying_columns(key))
    }

    /// Whether the rows of `source`, upserted here, each meet their own earlier copy and no other.
    pub fn has_keys_of(&self, source: &Self) -> bool {
        self.keys_met_by(source).all(|key| source.unique_keys().any(|own| key.covers(own)))
            && self.upsert_key(source).is_some()
    }

    /// The columns by which a row of `source` finds its earlier copy.
    pub fn upsert_key(&self, source: &Self) -> Option<Vec<&Item>> {
        self.keys_met_by(source).find_map(|key| self.identifying_columns(key))
    }

    /// The unique keys in which a row of `source` can meet another.
    pub fn keys_met_by<'a>(&'a self, source: &Self) -> impl Iterator<Item = &'a Item> {
        let is_generated_id = |name: &String| {
            source.column(name).is_none()
                && self.column(name).is_some_and(|at| at.sql.has(&["AUTO_INCREMENT"]))
        };
        self.unique_keys()
            .filter(move |key| !key.columns().unwrap_or_default().iter().any(is_generated_id))
    }

    /// A column of a unique key that tells trailing spaces apart here, and no longer in the `translated` table.
    pub fn key_column_padded_in(&self, translated: &Self) -> Option<String> {
        let counts = |table: &Self, name: &str| {
            let collation = table
                .column(name)
                .filter(|column| column.is_text())
                .and_then(|column| table.spelt_collation(column));
            collation.is_some_and(|name| crate::collation::counts_spaces(&name))
        };
        self.unique_keys()
            .filter_map(Item::columns)
            .flatten()
            .find(|name| counts(self, name) && !counts(translated, name))
    }

    pub fn unique_keys(&self) -> impl Iterator<Item = &Item> {
        self.of_kind(ItemKind::PrimaryKey).chain(self.of_kind(ItemKind::UniqueKey))
    }

    fn identifying_columns(&self, key: &Item) -> Option<Vec<&Item>> {
        let not_null = |name: &String| self.column(name).filter(|at| at.sql.has(&["NOT", "NULL"]));
        key.columns()?.iter().map(not_null).collect()
    }

    /// The table's indexes and foreign keys that `held` has neither by name, nor under a name of its own.
    pub fn keys_missing_in<'a>(&'a self, held: &Self) -> impl Iterator<Item = &'a Item> {
        let is_key = |item: &&Item| !matches!(item.kind, ItemKind::Column | ItemKind::Check);
        let stands_for = |theirs: &Item, key: &Item| {
            let is_alike = || {
                key.columns().is_some()
                    && key.columns() == theirs.columns()
                    && self.of_kind(theirs.kind).all(|own| own.name != theirs.name)
            };
            theirs.kind == key.kind && (theirs.name == key.name || is_alike())
        };
        self.items
            .iter()
            .filter(is_key)
            .filter(move |key| !held.items.iter().any(|theirs| stands_for(theirs, key)))
    }

    /// Whether the server needs this key for an AUTO_INCREMENT column.
    pub fn counts_on(&self, key: &Item) -> bool {
        let counts =
            |name: &String| self.column(name).is_some_and(|at| at.sql.has(&["AUTO_INCREMENT"]));
        key.kind != ItemKind::ForeignKey && key.columns().is_some_and(|all| all.iter().any(counts))
    }
}

impl Item {
    /// Whether rows that differ in the `other` key differ in this one.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        // A column with its prefix length, or an expression.
        let parts = |key: &Self| -> Vec<String> {
            let words = |part: &Sql| {
                part.0
                    .iter()
                    .filter(|token| !token.is("DESC"))
                    .map(|token| token.name().to_lowercase())
                    .collect()
            };
            key.sql
                .parentheses(0)
                .map(|list| key.sql.list(list).iter().map(words).collect())
                .unwrap_or_default()
        };
        let own = parts(self);
        parts(other).iter().all(|part| own.contains(part))
    }
}
