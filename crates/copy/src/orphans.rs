//! Counts the copied rows whose foreign key has no parent. Those that had one in the source are a loss.

use datax_database::Pool;
use datax_engine::Result;
use datax_mysql_client::error::{NO_SUCH_TABLE, unless_refused};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Fault};
use datax_mysql_schema::{Item, ItemKind, Reference};

use crate::database_copy::DatabaseCopy;
use crate::table_copy::TableCopy;

struct ForeignKey<'a> {
    child: &'a TableCopy,
    subject: String,
    columns: Vec<String>,
    parent: Reference,
    /// The parent, if only some of its rows are copied.
    filtered: Option<&'a TableCopy>,
}

impl DatabaseCopy {
    /// `pool` is the target's.
    pub(crate) async fn report_orphans(&self, pool: &Pool) -> Result<()> {
        let [source, _] = self.request.databases.pools(&self.run_options);
        pool.each(self.foreign_keys(), async |conn, key| self.report(conn, &source, &key).await)
            .await?;
        source.close().await;
        Ok(())
    }

    /// For `--dry-run`: the orphans that a `--where` would make.
    pub(crate) async fn predict_orphans(&self) -> Result<()> {
        let [source, _] = self.request.databases.pools(&self.run_options);
        for key in self.foreign_keys() {
            let Some(parent) = key.filtered.filter(|parent| parent.rules.subset.is_empty()) else {
                continue;
            };
            if let Some(count @ 1..) =
                self.count_in_source(&source, &key, parent, parent.rules.filter()).await?
            {
                self.note_loss(&source, &key, count).await?;
            }
        }
        source.close().await;
        Ok(())
    }

    fn foreign_keys(&self) -> impl Iterator<Item = ForeignKey<'_>> {
        let tables = self.tables.iter().filter(|_| !self.request.schema_only);
        tables.flat_map(move |child| {
            child.definition.of_kind(ItemKind::ForeignKey).filter_map(move |item: &Item| {
                let (columns, parent) = item.columns().zip(item.reference())?;
                let filtered = self.tables.iter().find(|table| {
                    !table.rules.choice().is_empty()
                        && parent.database.is_none()
                        && self.target.fold(&table.target.table) == self.target.fold(&parent.table)
                });
                Some(ForeignKey {
                    child,
                    subject: format!("{} ({})", child.target.table, item.label()),
                    columns,
                    parent,
                    filtered,
                })
            })
        })
    }

    async fn report(
        &self,
        conn: &mut Connection,
        source: &Pool,
        key: &ForeignKey<'_>,
    ) -> Result<()> {
        let ForeignKey { child, subject, parent, .. } = key;
        let mut parent_table = identifier(&parent.table);
        if let Some(database) = &parent.database {
            self.notes.add(subject, format!("still refers to the database {database}"));
            parent_table = format!("{}.{parent_table}", identifier(database));
        }
        let query = key
            .query([(identifier(&child.target.table), child.filter.clone()), (parent_table, None)]);
        let remark = match conn.row::<u64>(&query).await {
            Ok(0) => return Ok(()),
            Ok(count) if self.note_loss(source, key, count).await? => return Ok(()),
            Ok(count) => key.describe(count),
            Err(error) if error.code() == Some(NO_SUCH_TABLE) => {
                format!("refers to {}, which the target lacks", parent.table)
            }
            Err(error) if error.fault() == Fault::Job => {
                format!("its orphans could not be counted: {error}")
            }
            Err(error) => return Err(error.into()),
        };
        self.notes.add(subject, remark);
        Ok(())
    }

    /// Says whether that many orphans are a loss: the parent is filtered, and the source does not show as many.
    async fn note_loss(&self, source: &Pool, key: &ForeignKey<'_>, count: u64) -> Result<bool> {
        let Some(parent) = key.filtered else { return Ok(false) };
        if self.count_in_source(source, key, parent, None).await?.is_some_and(|own| own >= count) {
            return Ok(false);
        }
        let cause = match parent.rules.subset.is_empty() {
            true => "of which --where leaves rows out; --subset keeps every parent",
            false => {
                "though the source has theirs; copy the subset again with --if-exists truncate"
            }
        };
        self.notes.add_loss(&key.subject, format!("{}, {cause}", key.describe(count)));
        Ok(true)
    }

    /// How many chosen rows have no parent among those that meet the `filter`. `None` if the source cannot say.
    async fn count_in_source(
        &self,
        source: &Pool,
        key: &ForeignKey<'_>,
        parent: &TableCopy,
        filter: Option<String>,
    ) -> Result<Option<u64>> {
        let chosen = self.present_filter(key.child).into_iter().chain(key.child.filter.clone());
        let chosen = chosen.reduce(|one, other| format!("{one} AND {other}"));
        let query =
            key.query([(key.child.source.quoted(), chosen), (parent.source.quoted(), filter)]);
        source.with(async |conn| Ok(unless_refused(conn.row(&query).await)?)).await
    }
}

impl ForeignKey<'_> {
    /// Counts the orphans, given the child's quoted table and the parent's, each with a filter.
    fn query(&self, tables: [(String, Option<String>); 2]) -> String {
        // A filter may name its table, so that gets no alias.
        let [child, parent] = tables;
        let rows = |(table, filter): (String, Option<String>), columns: &[String]| match filter {
            Some(filter) => {
                let names = Vec::from_iter(columns.iter().map(|name| identifier(name)));
                format!("(SELECT {} FROM {table} WHERE {filter})", names.join(","))
            }
            None => table,
        };
        let (mut are_given, mut joins) = (Vec::new(), Vec::new());
        for (own, theirs) in self.columns.iter().zip(&self.parent.columns) {
            are_given.push(format!("child.{} IS NOT NULL", identifier(own)));
            joins.push(format!("parent.{} = child.{}", identifier(theirs), identifier(own)));
        }
        format!(
            "SELECT COUNT(*) FROM {} child WHERE {} AND NOT EXISTS (SELECT 1 FROM {} parent WHERE {})",
            rows(child, &self.columns),
            are_given.join(" AND "),
            rows(parent, &self.parent.columns),
            joins.join(" AND ")
        )
    }

    fn describe(&self, count: u64) -> String {
        match count {
            1 => format!("1 orphan row has no parent in {}", self.parent.table),
            _ => format!("{count} orphan rows have no parent in {}", self.parent.table),
        }
    }
}
