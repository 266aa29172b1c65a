//! The filters of one replication channel: which tables it applies, and under what names.

use mysql_async::Row;
use wildmatch::WildMatchPattern;

use crate::connection::field;
use crate::sql::TableName;

#[derive(Default)]
pub struct Filters {
    /// Pairs, each database followed by its new name.
    rewrites: Vec<String>,
    do_databases: Vec<String>,
    ignored_databases: Vec<String>,
    do_tables: Vec<String>,
    ignored_tables: Vec<String>,
    do_patterns: Vec<String>,
    ignored_patterns: Vec<String>,
}

impl Filters {
    /// The filters in a row of `SHOW REPLICA STATUS`.
    pub fn of(channel: &Row) -> Self {
        let list = |name: &str| -> Vec<String> {
            // MySQL prints a rewrite as (a,b), and MariaDB as a->b.
            let text =
                field(channel, &format!("Replicate_{name}")).unwrap_or_default().replace("->", ",");
            let items = text.split(',').map(|item| item.trim_matches([' ', '(', ')']));
            items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        Self {
            rewrites: list("Rewrite_DB"),
            do_databases: list("Do_DB"),
            ignored_databases: list("Ignore_DB"),
            do_tables: list("Do_Table"),
            ignored_tables: list("Ignore_Table"),
            do_patterns: list("Wild_Do_Table"),
            ignored_patterns: list("Wild_Ignore_Table"),
        }
    }

    /// The replica's table that a write to its source's `table` is applied to. In doubt, it is applied.
    pub fn apply(&self, table: &TableName) -> Option<TableName> {
        let rewrite = self.rewrites.chunks_exact(2).find(|pair| pair[0] == table.database);
        let table = TableName::new(rewrite.map_or(&table.database, |pair| &pair[1]), &table.table);
        let name = table.to_string();
        let admits = |list: &[String], name: &str| {
            list.iter().any(|item| item.to_lowercase() == name.to_lowercase())
        };
        let matches = |patterns: &[String]| {
            patterns.iter().any(|pattern| {
                WildMatchPattern::<'%', '_'>::new_case_insensitive(&pattern.replace('\\', ""))
                    .matches(&name)
            })
        };
        let passes_database = match self.do_databases.is_empty() {
            true => !self.ignored_databases.contains(&table.database),
            false => admits(&self.do_databases, &table.database),
        };
        // The order is the server's.
        let passes_table = admits(&self.do_tables, &name)
            || !self.ignored_tables.contains(&name)
                && (matches(&self.do_patterns)
                    || !matches(&self.ignored_patterns)
                        && self.do_tables.is_empty()
                        && self.do_patterns.is_empty());
        (passes_database && passes_table).then_some(table)
    }
}
