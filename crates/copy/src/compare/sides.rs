//! Reads the tables of two databases side by side. They go by the target's names.

use std::collections::HashSet;

use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::sql::identifier;
use datax_verify::{PairRequest, Pairing, TablePair};

use crate::request::Request;
use crate::source::{Source, SourceTable};

pub struct Sides {
    pub source: QueryRunner,
    pub target: QueryRunner,
}

impl Sides {
    /// A snapshot of either side covers the `tables`.
    pub fn new(request: &Request, tables: &[String]) -> Self {
        let origins = tables.iter().map(|name| identifier(request.rules.origin(name)));
        Self {
            source: QueryRunner::new(&request.source.endpoint, Vec::new(), origins),
            target: QueryRunner::new(
                &request.target.endpoint,
                Vec::new(),
                tables.iter().map(|name| identifier(name)),
            ),
        }
    }

    pub async fn pairs(
        &self,
        request: &Request,
        options: &RunOptions,
        source: &Source,
        tables: &[String],
    ) -> Result<Vec<TablePair>> {
        let chosen: HashSet<_> = tables.iter().collect();
        let pair = |SourceTable { name, origin, rules, .. }: &SourceTable| PairRequest {
            name: name.clone(),
            target: self.target.clone(),
            table: identifier(name),
            sources: vec![(
                self.source.clone(),
                Query::Table(TableQuery {
                    filter: rules.filter().map(Into::into),
                    ..TableQuery::whole(identifier(origin))
                }),
            )],
            masks: rules.masks.clone(),
            pairing: Pairing::ByName,
            counts_extra: true,
        };
        PairRequest::describe_all(
            &source
                .tables
                .iter()
                .filter(|table| chosen.contains(&table.name))
                .map(pair)
                .collect::<Vec<_>>(),
            request.channels,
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
