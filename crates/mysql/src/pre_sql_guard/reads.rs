//! The tables that a job reads, server by server.

use std::collections::HashMap;

use datax_engine::Result;
use datax_mysql_client::sql::{Sql, TableName};
use datax_mysql_client::{Connection, Endpoint, Identity};

use crate::reader::{Query, SourceQueries};

pub struct SourceServer {
    pub conn: Connection,
    pub endpoint: Endpoint,
    identity: Option<String>,
    /// For each table, the conditions under which its rows are read; `None` is all of them.
    pub reads: HashMap<TableName, Vec<Option<String>>>,
}

pub async fn survey(sources: &SourceQueries) -> Result<Vec<SourceServer>> {
    let mut servers: Vec<SourceServer> = Vec::new();
    for connection in 0..sources.connection_count() {
        let (endpoint, queries, mut conn) = sources.open_connection(connection).await?;
        let database = conn.database().await?;
        let has_escapes = conn.reads_backslash_escapes().await?;
        let identity = Identity::fetch(&mut conn).await?.map(|identity| identity.name);
        let known =
            servers.iter().position(|server| identity.is_some() && server.identity == identity);
        let at = known.unwrap_or(servers.len());
        match known {
            Some(_) => conn.close().await,
            None => servers.push(SourceServer {
                conn,
                endpoint: endpoint.clone(),
                identity,
                reads: HashMap::new(),
            }),
        }
        // A session may fill the temporary table that the queries read.
        for text in queries.iter().map(Query::sql).chain(sources.session().iter().cloned()) {
            let sql = Sql::scan_with(&text, has_escapes);
            let (tables, condition) = (sql.table_references(), condition(&sql));
            for table in &tables {
                let conditions = servers[at].reads.entry(table.in_database(&database)).or_default();
                conditions.push(condition.clone().filter(|_| tables.len() == 1));
            }
        }
    }
    Ok(servers)
}

/// A query's `where`.
fn condition(sql: &Sql) -> Option<String> {
    let start = sql.find(&["WHERE"])?.end;
    let endings = ["GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "FOR", "LOCK", "UNION", ";"];
    let end =
        (start..sql.0.len()).find(|&at| sql.0[at].depth == 0 && sql.is_keyword_at(at, &endings));
    Some(sql.part(start..end.unwrap_or(sql.0.len())).to_string())
}
