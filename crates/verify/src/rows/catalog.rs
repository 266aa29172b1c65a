//! The columns and indexes of all compared tables. A comparison asks the servers itself, and takes
//! none from a copy.

use std::collections::HashMap;

use datax_engine::Result;
use datax_mysql::reader::{Query, QueryRunner};
use datax_mysql_client::indexes::{self, Index};
use datax_mysql_client::sql::is_name;
use datax_mysql_client::{DbError, DbResult, TableColumn};
use futures_util::future::try_join_all;

type Entry = (DbResult<Vec<TableColumn>>, Vec<Index>);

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
            let entries =
                tables.into_iter().map(str::to_owned).zip(columns.into_iter().zip(indexes));
            Ok((runner.clone(), entries.collect()))
        });
        try_join_all(loading).await.map(Self)
    }

    pub fn columns(&self, runner: &QueryRunner, table: &str) -> DbResult<&[TableColumn]> {
        let unknown = || DbError::Other("internal error: the table was not looked up".to_owned());
        self.entry(runner, table).ok_or_else(unknown)?.0.as_deref().map_err(Clone::clone)
    }

    pub fn indexes(&self, runner: &QueryRunner, table: &str) -> &[Index] {
        self.entry(runner, table).map_or(&[], |(_, indexes)| indexes)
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
