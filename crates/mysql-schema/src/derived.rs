//! The columns that a table fills from others.

use std::collections::BTreeSet;

use datax_mysql_client::sql::tokens::Kind;
use datax_mysql_client::{Connection, DbResult, catalog};

use crate::table::{Item, ItemKind, TableDefinition};

impl TableDefinition {
    /// The table's columns and keys, read without a change to the session. `table` is quoted.
    pub async fn outline(conn: &mut Connection, table: &str) -> DbResult<Option<Self>> {
        let text = catalog::body(conn, table).await?;
        Ok(text.and_then(|text| Self::parse(format!("({text}").as_bytes())))
    }

    /// The generated columns that are made of an input, directly or through others, in lower case.
    pub fn derived_columns(&self, is_input: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let mut derived = BTreeSet::new();
        // A generated column can use only those that come before it.
        for column in self.of_kind(ItemKind::Column).filter(|column| column.is_generated()) {
            let mut inputs =
                self.inputs_of(&column.name).into_iter().map(|name| name.to_lowercase());
            if inputs.any(|input| is_input(&input) || derived.contains(&input)) {
                derived.insert(column.name.to_lowercase());
            }
        }
        derived
    }
}

impl Item {
    /// The columns that a column's default is made of, in lower case.
    pub fn default_inputs(&self) -> impl Iterator<Item = String> {
        // MariaDB prints no parentheses around the expression, and a column's check after it.
        let start = self.sql.find(&["DEFAULT"]).map_or(self.sql.0.len(), |found| found.end);
        let default = self.sql.0[start..].iter().take_while(|token| !token.is("CHECK"));
        default.filter(|token| token.kind == Kind::Name).map(|token| token.name().to_lowercase())
    }
}
