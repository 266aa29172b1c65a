//! Reads the tables of two databases side by side. They go by the target's names.

use std::collections::HashSet;

use datax_database::{Databases, SourceDatabase, SourceTable};
use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::MANY_TABLES;
use datax_mysql_client::sql::TableName;

use crate::rows::{PairRequest, Pairing, TablePair};

const SMALL_TABLE_BYTES: u64 = 1 << 20;

pub struct Sides {
    pub source: QueryRunner,
    pub target: QueryRunner,
}

impl Sides {
    /// A snapshot of either side covers the `tables`.
    pub fn new(databases: &Databases, tables: &[TableName]) -> Self {
        let Databases { source, target, map, .. } = databases;
        let read =
            tables.iter().flat_map(|table| map.sources_of(table)).map(|name| source.quote(&name));
        Self {
            source: QueryRunner::new(&source.endpoint, Vec::new(), read),
            target: QueryRunner::new(
                &target.endpoint,
                Vec::new(),
                tables.iter().map(|name| target.quote(name)),
            ),
        }
    }

    pub async fn pairs(
        &self,
        databases: &Databases,
        options: &RunOptions,
        source: &SourceDatabase,
        tables: &[TableName],
    ) -> Result<Vec<TablePair>> {
        let chosen: HashSet<_> = tables.iter().collect();
        let pair = |SourceTable { source, target, rules, bytes, .. }: &SourceTable| PairRequest {
            name: target.table.clone(),
            target: self.target.clone(),
            table: databases.target.quote(target),
            sources: vec![(
                self.source.clone(),
                Query::Table(TableQuery {
                    filter: rules.filter().map(Into::into),
                    ..TableQuery::whole(databases.source.quote(source))
                }),
            )],
            masks: rules.masks.clone(),
            pairing: Pairing::ByName,
            counts_extra: true,
            // The size is a statistic that can lag, which matters only where a table has no company.
            is_small: *bytes < SMALL_TABLE_BYTES && tables.len() >= MANY_TABLES,
        };
        PairRequest::describe_all(
            &source
                .tables
                .iter()
                .filter(|table| chosen.contains(&table.target))
                .map(pair)
                .collect::<Vec<_>>(),
            databases.channels,
            options.retry_window,
        )
        .await
    }

    /// Ends their snapshots too.
    pub async fn close(&self) {
        futures_util::join!(self.source.close(), self.target.close());
        futures_util::join!(self.source.release_snapshot(), self.target.release_snapshot());
    }
}
