//! Which spellings of a table's or a database's name one server takes for the same.

use std::collections::HashMap;

use crate::connection::Connection;
use crate::error::DbResult;
use crate::sql::{TableName, utf8_literal};

const NAMES_PER_QUERY: usize = 500;

/// The server's rule for `İ` or `ẞ` is not Unicode's, so it is asked for each name.
pub struct NameCase {
    pub is_ignored: bool,
    folded: HashMap<String, String>,
}

impl NameCase {
    pub async fn fetch(conn: &mut Connection) -> DbResult<Self> {
        let is_ignored = conn.row("SELECT @@lower_case_table_names > 0").await?;
        Ok(Self { is_ignored, folded: HashMap::new() })
    }

    /// Asks about the names that [`Self::fold`] will be given.
    pub async fn learn(
        &mut self,
        conn: &mut Connection,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> DbResult<()> {
        if !self.is_ignored {
            return Ok(());
        }
        let mut new: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        new.retain(|name| !self.folded.contains_key(name));
        new.sort_unstable();
        new.dedup();
        let lower = |name: &String| {
            format!("LOWER(CONVERT({} USING utf8) COLLATE utf8_general_ci)", utf8_literal(name))
        };
        for names in new.chunks(NAMES_PER_QUERY) {
            let lowered: Vec<_> = names.iter().map(lower).collect();
            let row: mysql_async::Row = conn.row(&format!("SELECT {}", lowered.join(","))).await?;
            for (at, name) in names.iter().enumerate() {
                let folded = row.get_opt(at).and_then(Result::ok);
                self.folded.extend(folded.map(|folded| (name.clone(), folded)));
            }
        }
        Ok(())
    }

    /// The form in which the server compares a name.
    pub fn fold<'a>(&'a self, name: &'a str) -> &'a str {
        self.folded.get(name).map_or(name, String::as_str)
    }

    pub fn fold_table(&self, name: &TableName) -> TableName {
        TableName::new(self.fold(&name.database), self.fold(&name.table))
    }

    pub async fn fold_tables(
        &mut self,
        conn: &mut Connection,
        tables: &[TableName],
    ) -> DbResult<Vec<TableName>> {
        let names: Vec<_> = tables.iter().flat_map(|name| [&name.database, &name.table]).collect();
        self.learn(conn, names).await?;
        Ok(tables.iter().map(|name| self.fold_table(name)).collect())
    }
}
