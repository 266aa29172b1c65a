//! Reads tables of the same names in two databases.

use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::sql::identifier;
use datax_verify::{PairRequest, Pairing, TablePair};

use crate::request::Request;

pub struct Sides {
    pub source: QueryRunner,
    pub target: QueryRunner,
}

impl Sides {
    /// A snapshot of either side covers the `tables`.
    pub fn new(request: &Request, tables: &[String]) -> Self {
        let [source, target] = [&request.source, &request.target].map(|side| {
            QueryRunner::new(&side.endpoint, Vec::new(), tables.iter().map(|name| identifier(name)))
        });
        Self { source, target }
    }

    pub async fn pairs(
        &self,
        request: &Request,
        options: &RunOptions,
        tables: &[String],
    ) -> Result<Vec<TablePair>> {
        let pair = |name: &String| PairRequest {
            name: name.clone(),
            target: self.target.clone(),
            table: identifier(name),
            sources: vec![(self.source.clone(), Query::Table(TableQuery::whole(identifier(name))))],
            pairing: Pairing::ByName,
            counts_extra: true,
        };
        PairRequest::describe_all(
            &tables.iter().map(pair).collect::<Vec<_>>(),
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
