//! Whether the source's definitions are still those that the copy was planned from.

use std::collections::{BTreeSet, HashMap, HashSet};

use datax_engine::{Error, JobContainer, Result};
use datax_mysql::mysql_sides;
use datax_mysql_schema::Notes;

use crate::database_copy::DatabaseCopy;
use crate::request;
use crate::source::Source;

impl DatabaseCopy {
    /// Under `--snapshot`, takes it before anything is written. False if a definition has changed
    /// since the survey, which must then be made again.
    pub(crate) async fn take_snapshot(&self, container: &JobContainer) -> Result<bool> {
        let (reader, _) =
            mysql_sides(container.reader.plugin.as_ref(), container.writer.plugin.as_ref());
        let Some(reader) = reader.filter(|_| self.run_options.snapshot) else { return Ok(true) };
        reader.take_snapshot_early().await?;
        let pool = self.source_pool();
        let now = Source::survey(&pool, &self.request, &Notes::default()).await?;
        pool.close().await;
        Ok(now.definitions() == self.definitions)
    }

    /// After the rows, fails if a table has gained a column, and notes each new table. A snapshot
    /// is of an instant at which neither was there.
    pub(crate) async fn check_source(&self) -> Result<()> {
        if self.run_options.snapshot {
            return Ok(());
        }
        let (pool, query) = (
            self.source_pool(),
            "SELECT TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE()",
        );
        let columns: Vec<(String, String)> =
            match pool.with(async |conn| Ok(conn.rows(query).await?)).await {
                Ok(columns) => columns,
                Err(error) => {
                    self.notes.add(
                        "the source",
                        format!("may have gained tables or columns during the copy: {error}"),
                    );
                    return Ok(());
                }
            };
        pool.close().await;
        let known: HashSet<_> = self.source_names.iter().collect();
        let copied: HashMap<_, _> =
            self.tables.iter().map(|table| (&table.origin, &table.definition)).collect();
        let mut gained = BTreeSet::new();
        for (table, column) in &columns {
            if copied.get(table).is_some_and(|definition| definition.column(column).is_none()) {
                gained.insert(format!("{table}.{column}"));
            } else if !known.contains(table)
                && self.request.chooses(table)
                && !request::is_our_own(table)
            {
                self.notes.add_loss(table, "left out, as it was created during the copy");
            }
        }
        match Vec::from_iter(gained).join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::fatal(format_args!(
                "the source has gained {names} during the copy, which the copied rows lack; add it to the target, and copy again with --if-exists truncate"
            ))),
        }
    }
}
