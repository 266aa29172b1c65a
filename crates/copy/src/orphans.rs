//! Counts the rows whose foreign key has no parent in the target. Those that a condition has made are a loss.

use std::collections::BTreeMap;

use datax_database::Pool;
use datax_engine::Result;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE, unless_refused};
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, Fault};
use datax_mysql_schema::ItemKind;

use crate::database_copy::DatabaseCopy;
use crate::referring_keys::{self, KeyColumn};
use crate::table_copy::TableCopy;

struct ForeignKey<'a> {
    child: &'a TableCopy,
    subject: String,
    /// Each of the child's columns, with the parent's.
    columns: Vec<(String, String)>,
    parent: TableName,
    /// The parent, if only some of its rows are copied.
    filtered: Option<&'a TableCopy>,
}

/// A quoted table, and the condition for its rows.
type Rows = (String, Option<String>);

impl DatabaseCopy {
    /// `pool` is the target's.
    pub(crate) async fn report_orphans(&self, pool: &Pool) -> Result<()> {
        let [source, _] = self.request.databases.pools(&self.run_options);
        pool.each(self.foreign_keys(), async |conn, key| self.report(conn, &source, &key).await)
            .await?;
        source.close().await;
        if self.request.if_exists.mirrors()
            && self.tables.iter().any(|table| !table.rules.choice().is_empty())
        {
            pool.with(async |conn| self.report_other_children(conn).await).await?;
        }
        Ok(())
    }

    /// For `--dry-run`: the orphans that a `--where` would make.
    pub(crate) async fn predict_orphans(&self) -> Result<()> {
        let [source, _] = self.request.databases.pools(&self.run_options);
        for key in self.foreign_keys() {
            let Some(parent) = key.filtered.filter(|parent| parent.rules.subset.is_empty()) else {
                continue;
            };
            if let Some(count @ 1..) = self
                .count_in_source(&source, &key, (parent.source.quoted(), parent.rules.filter()))
                .await?
            {
                self.note_loss(&source, &key, count).await?;
            }
        }
        source.close().await;
        Ok(())
    }

    fn foreign_keys(&self) -> Vec<ForeignKey<'_>> {
        let (map, mut keys) = (&self.request.databases.map, Vec::new());
        for child in self.first_tables().filter(|_| !self.request.schema_only) {
            let declared = child.definition.of_kind(ItemKind::ForeignKey).filter_map(|item| {
                let parent = item.reference()?;
                Some((
                    item.label(),
                    item.columns()?,
                    parent.parent_of(&child.target),
                    parent.columns,
                ))
            });
            let added = map.references_from(&child.source).filter_map(|(columns, parent)| {
                Some((
                    format!("--reference of {}", columns.join(",")),
                    columns,
                    map.target_name(&parent.parent_of(&child.source))?,
                    parent.columns,
                ))
            });
            keys.extend(declared.chain(added).map(|(label, columns, parent, referred)| {
                ForeignKey {
                    child,
                    subject: format!("{} ({label})", child.name),
                    columns: columns.into_iter().zip(referred).collect(),
                    filtered: self.filtered(&parent),
                    parent,
                }
            }));
        }
        keys
    }

    /// The table that the target calls so, if only some of its rows are copied.
    fn filtered(&self, name: &TableName) -> Option<&TableCopy> {
        let mut filtered = self.tables.iter().filter(|table| !table.rules.choice().is_empty());
        filtered.find(|table| self.target.fold_table(&table.target) == self.target.fold_table(name))
    }

    async fn report(
        &self,
        conn: &mut Connection,
        source: &Pool,
        key: &ForeignKey<'_>,
    ) -> Result<()> {
        let ForeignKey { child, subject, parent, columns, .. } = key;
        if !self.target.databases.contains_key(&parent.database) {
            self.notes.add(subject, format!("still refers to the database {}", parent.database));
        }
        let query = counting(
            columns,
            (child.quoted.clone(), child.filter.clone()),
            (parent.quoted(), None),
        );
        let remark = match conn.row::<u64>(&query).await {
            Ok(0) => return Ok(()),
            Ok(count) if self.note_loss(source, key, count).await? => return Ok(()),
            Ok(count) => describe(count, &parent.table),
            Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => {
                format!(
                    "refers to {}, which the target lacks",
                    self.request.databases.map.key(parent)
                )
            }
            Err(error) if error.fault() == Fault::Job => {
                let remark = format!("its orphans could not be counted: {error}");
                // Rows of the parent are left out, so nothing else says that there is none.
                self.notes.add_as(key.filtered.is_some(), subject, remark);
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        self.notes.add(subject, remark);
        Ok(())
    }

    /// The target's tables that are not copied may refer to rows that a condition has now left out.
    async fn report_other_children(&self, conn: &mut Connection) -> Result<()> {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for KeyColumn { parent, child, name, column, referred } in
            referring_keys::list(conn, &self.target).await?
        {
            if self.filtered(&parent).is_some()
                && !self.tables.iter().any(|table| self.target.fold_table(&table.target) == child)
            {
                keys.entry((child, name, parent)).or_default().push((column, referred));
            }
        }
        for ((child, name, parent), columns) in keys {
            let (query, parent) =
                (counting(&columns, (child.quoted(), None), (parent.quoted(), None)), parent.table);
            let orphans = match unless_refused(conn.row(&query).await)? {
                Some(0) => continue,
                Some(count) => describe(count, &parent),
                None => format!("its rows may have no parent in {parent}"),
            };
            let remark = format!(
                "{orphans}, of which this copy has left rows out; copy both tables with --subset"
            );
            self.notes.add_loss(format!("{child} (foreign key {name})"), remark);
        }
        Ok(())
    }

    /// Says whether that many orphans are a loss: the parent is filtered, and the source does not show as many.
    async fn note_loss(&self, source: &Pool, key: &ForeignKey<'_>, count: u64) -> Result<bool> {
        let Some(parent) = key.filtered else { return Ok(false) };
        if self
            .count_in_source(source, key, (parent.source.quoted(), None))
            .await?
            .is_some_and(|own| own >= count)
        {
            return Ok(false);
        }
        let cause = match parent.rules.subset.is_empty() {
            true => "of which --where leaves rows out; --subset keeps every parent",
            false => {
                "though the source has theirs; give a condition that always chooses the same rows, and mask only keys that are spelt alike"
            }
        };
        self.notes
            .add_loss(&key.subject, format!("{}, {cause}", describe(count, &key.parent.table)));
        Ok(true)
    }

    /// How many chosen rows have none of the `parents`. `None` if the source cannot say.
    async fn count_in_source(
        &self,
        source: &Pool,
        key: &ForeignKey<'_>,
        parents: Rows,
    ) -> Result<Option<u64>> {
        let chosen = self.present_filter(key.child).into_iter().chain(key.child.filter.clone());
        let chosen = chosen.reduce(|one, other| format!("{one} AND {other}"));
        let query = counting(&key.columns, (key.child.source.quoted(), chosen), parents);
        source.with(async |conn| Ok(unless_refused(conn.row(&query).await)?)).await
    }
}

/// The query that counts the orphans among the `children`.
fn counting(columns: &[(String, String)], children: Rows, parents: Rows) -> String {
    let (own, theirs): (Vec<_>, Vec<_>) =
        columns.iter().map(|(own, theirs)| (identifier(own), identifier(theirs))).unzip();
    // A condition may name its table, so that gets no alias.
    let from = |(table, filter): Rows, names: &[String]| match filter {
        Some(filter) => format!("(SELECT {} FROM {table} WHERE {filter})", names.join(",")),
        None => table,
    };
    let are_given = Vec::from_iter(own.iter().map(|own| format!("child.{own} IS NOT NULL")));
    let joins = Vec::from_iter(
        own.iter().zip(&theirs).map(|(own, theirs)| format!("parent.{theirs} = child.{own}")),
    );
    format!(
        "SELECT COUNT(*) FROM {} child WHERE {} AND NOT EXISTS (SELECT 1 FROM {} parent WHERE {})",
        from(children, &own),
        are_given.join(" AND "),
        from(parents, &theirs),
        joins.join(" AND ")
    )
}

fn describe(count: u64, parent: &str) -> String {
    match count {
        1 => format!("1 orphan row has no parent in {parent}"),
        _ => format!("{count} orphan rows have no parent in {parent}"),
    }
}
