//! Refuses a job whose preSql would empty a table that the job reads.

mod effects;
mod expansion;
mod reads;
mod simulation;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datax_engine::api::SourceGuard;
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::same_data::{Overlap, ServerPair};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, Endpoint, Purpose};

use crate::reader::{MysqlReader, SourceQueries};
use crate::target::Config;
use crate::writer::{Hook, MysqlWriter};
use reads::SourceServer;
use simulation::Simulation;

pub struct PreSqlGuard {
    sources: SourceQueries,
    targets: Arc<Config>,
    retry_window: Duration,
}

impl PreSqlGuard {
    pub fn new(reader: &MysqlReader, writer: &MysqlWriter, retry_window: Duration) -> Self {
        Self { sources: reader.queries(), targets: writer.config(), retry_window }
    }

    async fn check_endpoint(&self, index: usize, sources: &mut [SourceServer]) -> Result<()> {
        let (config, endpoint) = (&self.targets, self.targets.endpoint(index)?);
        let mut conn = Connection::connect(endpoint).await?;
        Hook::PreSql.set_up(&mut conn, config, endpoint, Purpose::Inspecting).await?;
        for SourceServer { conn: source, endpoint: from, reads, .. } in sources {
            let Some(mut servers) = ServerPair::connected(source, from.port(), &mut conn).await?
            else {
                continue;
            };
            let rows = servers.source_rows(&Vec::from_iter(reads.keys().cloned())).await?;
            let mut simulation =
                Simulation { servers: &mut servers, rows: &rows, reads, removals: HashMap::new() };
            for (_, table) in config.tables.iter().filter(|(at, _)| *at == index) {
                let statements = Hook::PreSql.statements(config, table);
                if let Some((place, overlap)) = simulation.run(table, &statements).await? {
                    return Err(Error::fatal(format_args!(
                        "{}[{place}]: would remove the rows that the job is to read: {overlap}; \
                         remove the statement, or {}",
                        config.key("preSql"),
                        overlap.remedy
                    )));
                }
            }
        }
        conn.close().await;
        Ok(())
    }
}

#[async_trait(?Send)]
impl SourceGuard for PreSqlGuard {
    async fn check(&self) -> Result<()> {
        if self.targets.pre_sql.is_empty() {
            return Ok(());
        }
        let checking = || async {
            let mut servers = reads::survey(&self.sources).await?;
            for endpoint in 0..self.targets.endpoints.len() {
                self.check_endpoint(endpoint, &mut servers).await?;
            }
            futures_util::future::join_all(servers.into_iter().map(|server| server.conn.close()))
                .await;
            Ok(())
        };
        retrying(self.retry_window, checking).await
    }
}

/// The first of the `written` tables of `target` whose rows the job reads.
pub async fn write_reaching_source(
    sources: &SourceQueries,
    target: &mut Connection,
    written: &[TableName],
) -> Result<Option<Overlap>> {
    for SourceServer { mut conn, endpoint, reads, .. } in reads::survey(sources).await? {
        if let Some(mut servers) = ServerPair::connected(&mut conn, endpoint.port(), target).await?
        {
            let rows = servers.source_rows(&Vec::from_iter(reads.into_keys())).await?;
            if let Some(overlap) = servers.overlap(written, &rows).await? {
                return Ok(Some(overlap));
            }
            servers.warn_of_doubt(written, &rows);
        }
        conn.close().await;
    }
    Ok(None)
}

/// Each server that the job reads, with a connection to it and the tables read there.
pub async fn tables_read(
    sources: &SourceQueries,
) -> Result<Vec<(Endpoint, Connection, Vec<TableName>)>> {
    let servers = reads::survey(sources).await?.into_iter();
    Ok(servers
        .map(|server| (server.endpoint, server.conn, server.reads.into_keys().collect()))
        .collect())
}
