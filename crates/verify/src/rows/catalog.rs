//! The columns and indexes of all compared tables. A comparison asks the servers itself, and takes
//! none from a copy.

use std::collections::HashMap;

use datax_engine::Result;
use datax_mysql::reader::{Query, QueryRunner};
use datax_mysql_client::indexes::{self, Index};
use datax_mysql_client::sql::{identifier, is_name};
use datax_mysql_client::{DbError, DbResult, MANY_TABLES, TableColumn};
use futures_util::future::try_join_all;
use mysql_async::Column;

struct Entry {
    columns: DbResult<Vec<TableColumn>>,
    indexes: Vec<Index>,
    /// The result of selecting all its columns, if that was asked for.
    sent: Option<Vec<Column>>,
}

/// For each server, its tables as statements name them.
pub struct Catalogs(Vec<(QueryRunner, HashMap<String, Entry>)>);

impl Catalogs {
    pub async fn load(tables: impl Iterator<Item = (&QueryRunner, &str)>) -> Result<Self> {
        let mut servers: Vec<(&QueryRunner, Vec<&str>)> = Vec::new();
        for (runner, table) in tables {
            match servers.iter_mut().find(|(known, _)| known.is(runner)) {
                Some((_, tables)) => tables.push(table),
                None => servers.push((runner, vec![table])),
            }
        }
        let loading = servers.into_iter().map(async |(runner, mut tables)| {
            tables.sort_unstable();
            tables.dedup();
            let (columns, indexes) = futures_util::try_join!(
                runner.ask(async |conn| TableColumn::list_each(conn, &tables).await),
                runner.ask(async |conn| indexes::list_each(conn, &tables).await)
            )?;
            let select = |(table, columns): (&&str, &DbResult<Vec<TableColumn>>)| {
                let names = Vec::from_iter(
                    columns.as_ref().ok()?.iter().map(|column| identifier(&column.name)),
                );
                Some(format!("SELECT {} FROM {table}", names.join(",")))
                    .filter(|_| tables.len() >= MANY_TABLES && is_name(table))
            };
            let selects = Vec::from_iter(tables.iter().zip(&columns).map(select));
            let mut described = runner
                .ask(async |conn| {
                    conn.describe_each(selects.iter().flatten().cloned().collect()).await
                })
                .await?;
            let entries = columns.into_iter().zip(indexes).zip(selects).map(
                |((columns, indexes), select)| Entry {
                    columns,
                    indexes,
                    sent: select.and_then(|select| described.remove(&select)),
                },
            );
            let entries = tables.into_iter().map(str::to_owned).zip(entries);
            Ok((runner.clone(), entries.collect()))
        });
        try_join_all(loading).await.map(Self)
    }

    pub fn columns(&self, runner: &QueryRunner, table: &str) -> DbResult<&[TableColumn]> {
        let unknown = || DbError::Other("internal error: the table was not looked up".to_owned());
        self.entry(runner, table).ok_or_else(unknown)?.columns.as_deref().map_err(Clone::clone)
    }

    pub fn indexes(&self, runner: &QueryRunner, table: &str) -> &[Index] {
        self.entry(runner, table).map_or(&[], |entry| &entry.indexes)
    }

    /// How the server sends all the table's columns, if that is known already.
    pub fn sent(&self, runner: &QueryRunner, table: &str) -> Option<Vec<Column>> {
        self.entry(runner, table)?.sent.clone()
    }

    fn entry(&self, runner: &QueryRunner, table: &str) -> Option<&Entry> {
        self.0.iter().find(|(known, _)| known.is(runner))?.1.get(table)
    }
}

/// The one table that the query reads, if that is plain to see.
pub fn table_of(query: &Query) -> Option<&str> {
    match query {
        Query::Table(query) if is_name(&query.table) && !query.has_subquery() => Some(&query.table),
        _ => None,
    }
}
