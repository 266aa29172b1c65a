//! `--origin-column`: a column that says which shard a row came from, and keeps equal keys apart.

use datax_mysql_client::sql::{Sql, identifier};

use crate::table::{Item, ItemKind, TableDefinition};

/// Holds two names of 64 characters and their dot. The default lets an application insert after a cutover.
const DEFINITION: &str =
    "varchar(129) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL DEFAULT ''";

impl TableDefinition {
    /// The column comes last in each unique key, so that the key still serves its queries and its counter.
    pub fn add_origin_column(&mut self, name: &str) {
        for key in self
            .items
            .iter_mut()
            .filter(|item| matches!(item.kind, ItemKind::PrimaryKey | ItemKind::UniqueKey))
        {
            key.extend_list(0, name);
        }
        let at = self.of_kind(ItemKind::Column).count();
        self.items.splice(at..at, parsed(&format!("{} {DEFINITION}", identifier(name))));
    }

    /// Adds the origin column to both ends of the foreign key at that place, and to the index that it needs.
    pub fn tie_to_origin(&mut self, at: usize, name: &str) {
        let key = &mut self.items[at];
        let (Some(columns), Some(parent)) = (key.columns(), key.sql.find(&["REFERENCES"])) else {
            return;
        };
        key.extend_list(parent.end, name);
        key.extend_list(0, name);
        let (wanted, index) = ([&columns[..], &[name.to_owned()]].concat(), identifier(&key.name));
        let is_index = |item: &Item| {
            matches!(item.kind, ItemKind::PrimaryKey | ItemKind::UniqueKey | ItemKind::Key)
        };
        if self.items.iter().any(|item| {
            is_index(item) && item.columns().is_some_and(|own| own.starts_with(&wanted))
        }) {
            return;
        }
        match self
            .items
            .iter_mut()
            .find(|item| item.kind == ItemKind::Key && item.columns().as_ref() == Some(&columns))
        {
            Some(index) => index.extend_list(0, name),
            None => {
                let list = Vec::from_iter(wanted.iter().map(|column| identifier(column))).join(",");
                self.items.extend(parsed(&format!("KEY {index} ({list})")));
            }
        }
    }
}

impl Item {
    /// Whether the foreign key sets its columns to NULL or to their defaults.
    pub fn clears_columns(&self) -> bool {
        ["DELETE", "UPDATE"].iter().any(|event| self.sql.has(&["ON", event, "SET"]))
    }

    /// Adds a column to the first parentheses at or after `from`.
    fn extend_list(&mut self, from: usize, column: &str) {
        if let Some(end) = self.sql.parentheses(from).map(|list| list.end - 1) {
            let (head, tail) = (self.sql.part(0..end), self.sql.part(end..self.sql.0.len()));
            self.sql = Sql::parse(format!("{head},{}{tail}", identifier(column)).as_bytes());
        }
    }
}

fn parsed(text: &str) -> Option<Item> {
    Item::new(Sql::parse(text.as_bytes()))
}
