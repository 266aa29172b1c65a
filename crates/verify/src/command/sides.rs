//! Reads the tables of two databases side by side. They go by the target's keys.

use std::collections::{HashMap, HashSet};

use datax_database::{Databases, Source, SourceTable, Survey};
use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::MANY_TABLES;

use crate::rows::{PairRequest, Pairing, TablePair};

const SMALL_TABLE_BYTES: u64 = 1 << 20;

pub struct Sides {
    pub source: QueryRunner,
    pub target: QueryRunner,
}

impl Sides {
    /// A snapshot of either side covers the `tables`.
    pub fn new(databases: &Databases, source: &Source, tables: &[String]) -> Self {
        let chosen: HashSet<_> = tables.iter().collect();
        let read = source
            .tables
            .iter()
            .filter(|table| chosen.contains(&table.name))
            .map(|table| databases.source.quote(&table.source));
        Self {
            source: QueryRunner::new(&databases.source.endpoint, Vec::new(), read),
            target: QueryRunner::new(
                &databases.target.endpoint,
                Vec::new(),
                tables.iter().map(|name| databases.quote_key(name)),
            ),
        }
    }

    pub async fn pairs(
        &self,
        databases: &Databases,
        options: &RunOptions,
        Survey { source, target, .. }: &Survey,
        tables: &[String],
    ) -> Result<Vec<TablePair>> {
        let mut shards: HashMap<_, _> = tables.iter().map(|name| (name, Vec::new())).collect();
        for table in &source.tables {
            shards.entry(&table.name).and_modify(|shards| shards.push(table));
        }
        let chosen = Vec::from_iter(
            source.first_tables().filter_map(|table| Some((table, shards.get(&table.name)?))),
        );
        let quote = |table: &SourceTable| databases.source.quote(&table.source);
        let read = |table: &&SourceTable| {
            (
                self.source.clone(),
                Query::Table(TableQuery {
                    filter: table.rules.filter().map(Into::into),
                    ..TableQuery::whole(quote(table))
                }),
            )
        };
        let request = |(first, shards): &(&SourceTable, &Vec<&SourceTable>)| PairRequest {
            name: first.name.clone(),
            target: self.target.clone(),
            table: databases.target.quote(&first.target),
            sources: shards.iter().map(read).collect(),
            masks: first.rules.masks.clone(),
            constants: shards
                .iter()
                .map(|table| (quote(table), table.constants().to_vec()))
                .collect(),
            pairing: Pairing::ByName,
            counts_extra: true,
            // The size is a statistic that can lag, which matters only where a table has no company.
            is_small: shards.iter().map(|table| table.bytes).sum::<u64>() < SMALL_TABLE_BYTES
                && tables.len() >= MANY_TABLES,
        };
        let requests = Vec::from_iter(chosen.iter().map(request));
        let mut pairs =
            PairRequest::describe_all(&requests, databases.channels, options.retry_window).await?;
        for (pair, (first, shards)) in pairs.iter_mut().zip(chosen) {
            // A follower may have made the table since the survey, and another server may have come to share it.
            let labelled = || {
                databases.map.rules.origin_column().filter(|column| {
                    column.label.is_some() && !target.tables.contains_key(&first.target)
                })
            };
            let own_rows = target.tables.get(&first.target).and_then(|held| held.own_rows.clone());
            pair.target.filter = own_rows
                .or_else(|| Some(labelled()?.condition(shards.iter().map(|table| &table.source))));
        }
        Ok(pairs)
    }

    /// Ends their snapshots too.
    pub async fn close(&self) {
        futures_util::join!(self.source.close(), self.target.close());
        futures_util::join!(self.source.release_snapshot(), self.target.release_snapshot());
    }
}
