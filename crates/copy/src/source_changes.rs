//! Whether the source's definitions are still those that the copy was planned from.

use std::collections::{BTreeSet, HashMap, HashSet};

use datax_database::{Databases, Source, SourceDatabase};
use datax_engine::{Error, JobContainer, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult};

use crate::database_copy::DatabaseCopy;

impl DatabaseCopy {
    /// Under `--snapshot`, takes the snapshot before anything is written. False if a definition has changed
    /// since the survey, which must then be made again.
    pub(crate) async fn take_snapshot(&self, container: &JobContainer) -> Result<bool> {
        let reader = crate::job::reader_of(container);
        let Some(reader) = reader.filter(|_| self.run_options.snapshot) else { return Ok(true) };
        reader.take_snapshot_early().await?;
        let now = Source::preview(&self.request.databases, &self.run_options).await?;
        Ok(now.definitions() == self.definitions)
    }

    /// After the rows, fails if a table has gained a column, and notes each new table. A snapshot
    /// is of an instant at which neither was there.
    pub(crate) async fn check_source(&self) -> Result<()> {
        if self.run_options.snapshot {
            return Ok(());
        }
        let [pool, _] = self.request.databases.pools(&self.run_options);
        let query = "SELECT TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE()";
        let asking = async {
            let listing = pool.each(&self.source_databases, async |conn, database| {
                conn.enter(&database.name).await?;
                let columns = conn.rows::<(String, String)>(query).await?.into_iter();
                Ok(Vec::from_iter(
                    columns.map(|(table, column)| (TableName::new(&database.name, &table), column)),
                ))
            });
            let columns = listing.await?.concat();
            pool.with(async |conn| {
                self.note_new_databases(conn).await?;
                Ok((columns, count_alters(conn).await?))
            })
            .await
        };
        let (columns, alters) = match asking.await {
            Ok(answers) => answers,
            Err(error) => {
                self.notes.add(
                    "the source",
                    format!("may have gained tables or columns during the copy: {error}"),
                );
                return Ok(());
            }
        };
        pool.close().await;
        if alters != self.source_alters && self.request.handover.is_none() {
            self.note_altered_tables().await;
        }
        let map = &self.request.databases.map;
        let known: HashSet<_> =
            self.source_databases.iter().flat_map(SourceDatabase::names).collect();
        let copied: HashMap<_, _> =
            self.tables.iter().map(|table| (&table.source, &table.definition)).collect();
        let mut gained = BTreeSet::new();
        for (table, column) in &columns {
            if copied.get(table).is_some_and(|definition| definition.column(column).is_none()) {
                gained.insert(format!("{}.{column}", map.key(table)));
            } else if !known.contains(table) && map.chooses(table) {
                self.notes.add_loss(map.key(table), "left out, as it was created during the copy");
            }
        }
        match Vec::from_iter(gained).join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::fatal(format_args!(
                "the source has gained {names} during the copy, which the copied rows lack; add it to the target, and copy again with --if-exists truncate"
            ))),
        }
    }

    /// A follower takes them itself.
    async fn note_new_databases(&self, conn: &mut Connection) -> DbResult<()> {
        let map = &self.request.databases.map;
        if map.is_server() && self.request.handover.is_none() {
            for name in conn.rows::<String>("SHOW DATABASES").await? {
                if map.target_database(&name).is_some()
                    && self.source_databases.iter().all(|known| known.name != name)
                {
                    self.notes.add_loss(
                        map.database_label(&name),
                        "left out, as it was created during the copy",
                    );
                }
            }
        }
        Ok(())
    }

    /// The copy has the definitions of its own instant, so a later one is no loss.
    async fn note_altered_tables(&self) {
        let databases = Databases { is_continued: true, ..self.request.databases.clone() };
        let Ok(now) = Source::preview(&databases, &self.run_options).await else { return };
        let is_copied = |name| self.tables.iter().any(|table| table.source == name);
        for table in now.tables.iter().filter(|table| !self.definitions.contains(&table.summary()))
        {
            if is_copied(table.source.clone()) {
                let remark = "has been altered in the source since the copy began; `datax-rs verify` prints the statements that alter the target's too";
                self.notes.add(&table.name, remark);
            }
        }
    }
}

/// How many statements have altered a table or its indexes on the whole server.
pub async fn count_alters(conn: &mut Connection) -> DbResult<Option<u64>> {
    let query = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_table', 'Com_create_index', 'Com_drop_index', 'Com_rename_table')";
    let counters = unless_refused(conn.rows::<(String, u64)>(query).await)?;
    Ok(counters.map(|counters| counters.iter().map(|(_, count)| count).sum()))
}
