//! Which of the source's tables go where. Several may go to one, also from several databases.

use std::collections::BTreeMap;

use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::TableName;

use crate::rules::{Rules, matches};

#[derive(Clone)]
pub struct TableMap {
    /// The target's database for each of the source's.
    databases: BTreeMap<String, String>,
    /// Patterns with `*` and `?` for the source's names; none is all.
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    pub rules: Rules,
}

impl TableMap {
    /// Each pair is a database of the source and the one that takes its tables.
    pub fn between(databases: impl IntoIterator<Item = (String, String)>) -> Self {
        let (tables, exclude, rules) = Default::default();
        Self { databases: databases.into_iter().collect(), tables, exclude, rules }
    }

    /// Whether the source's table or object of that name is chosen.
    pub fn chooses(&self, name: &str) -> bool {
        let is_wanted =
            self.tables.is_empty() || self.tables.iter().any(|pattern| matches(pattern, name));
        is_wanted && !self.excludes(name) && !is_state_table(name)
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.exclude.iter().any(|pattern| matches(pattern, name))
    }

    /// Chooses the same tables by their new names, and gives them their old ones again.
    pub fn reverse(&mut self) {
        let renames = std::mem::take(&mut self.rules.renames);
        for (old, new) in renames {
            if self.chooses(&old) {
                self.exclude.retain(|pattern| *pattern != new);
                self.tables.extend((!self.chooses(&new)).then(|| new.clone()));
                self.rules.renames.insert(new, old);
            }
        }
    }

    /// `None` if the table is not chosen.
    pub fn target_of(&self, source: &TableName) -> Option<TableName> {
        let database =
            self.databases.get(&source.database).filter(|_| self.chooses(&source.table))?;
        Some(TableName::new(database, self.rules.renamed(&source.table)))
    }

    /// The chosen tables that would go to the `target`, should the source have them.
    pub fn sources_of<'a>(&'a self, target: &'a TableName) -> impl Iterator<Item = TableName> + 'a {
        let candidates = self.databases.keys().flat_map(move |database| {
            self.rules.old_names(&target.table).map(move |name| TableName::new(database, name))
        });
        candidates.filter(move |source| self.target_of(source).as_ref() == Some(target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_of_several_databases_go_to_one() {
        let databases = [("s1", "shop"), ("s2", "shop"), ("crm", "crm")];
        let mut map =
            TableMap::between(databases.map(|(from, to)| (from.to_owned(), to.to_owned())));
        map.exclude.push("*_log".to_owned());
        for old in ["orders_1", "orders_2", "orders_log"] {
            map.rules.add_rename(old, "orders").unwrap();
        }
        let target =
            |database, table| Some(map.target_of(&TableName::new(database, table))?.to_string());
        assert_eq!(target("s2", "orders_1").unwrap(), "shop.orders");
        assert_eq!(target("crm", "people").unwrap(), "crm.people");
        for (database, table) in
            [("s1", "orders_log"), ("other", "people"), ("s1", "_datax_rs_ledger")]
        {
            assert_eq!(target(database, table), None);
        }
        let orders = TableName::new("shop", "orders");
        let sources: Vec<_> = map.sources_of(&orders).map(|name| name.to_string()).collect();
        assert_eq!(sources, ["s1.orders_1", "s1.orders_2", "s2.orders_1", "s2.orders_2"]);
        assert_eq!(map.sources_of(&TableName::new("shop", "orders_1")).count(), 0);
    }
}
