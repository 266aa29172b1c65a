//! Chooses among a connection's jdbcUrl alternatives: the first usable one serves the whole job.

use datax_engine::{Backoff, Error, Result};
use datax_mysql_client::connection::CONNECT_WINDOW;
use datax_mysql_client::error::SYNTAX_ERROR;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbError, DbResult, Endpoint, Fault};
use mysql_async::Row;
use tracing::warn;

use super::config::{Config, ConnectionEntry};

/// Returns the chosen alternative's index and an open connection to it.
pub async fn choose(config: &Config, connection: &ConnectionEntry) -> Result<(usize, Connection)> {
    let mut backoff = Backoff::new(CONNECT_WINDOW);
    loop {
        let mut failures = Vec::new();
        let mut is_retryable = false;
        for (index, endpoint) in connection.alternatives.iter().enumerate() {
            match probe(config, endpoint).await {
                Ok(conn) => {
                    failures
                        .iter()
                        .for_each(|failure| warn!(target: "MysqlReader", "Skipped {failure}"));
                    return Ok((index, conn));
                }
                Err(error) => {
                    is_retryable |= error.fault() == Fault::Connection;
                    failures.push(format!("{}: {error}", endpoint.place()));
                }
            }
        }
        if !is_retryable || !backoff.pause().await {
            let failures = failures.join("\n");
            return Err(if is_retryable {
                Error::given_up(failures)
            } else {
                Error::fatal(failures)
            });
        }
    }
}

async fn probe(config: &Config, endpoint: &Endpoint) -> DbResult<Connection> {
    let mut conn = Connection::connect_once(endpoint).await?;
    for (index, probe) in config.probes.iter().enumerate() {
        // A statement that was meant for the writer must never run on the source.
        let is_query = !conn.describe(probe).await?.is_empty()
            && !Sql::scan(probe).has_keyword(&["RETURNING"]);
        let rows: Vec<Row> = if is_query { conn.rows(probe).await? } else { Vec::new() };
        if !matches!(&rows[..], [row] if row.get_opt(0) == Some(Ok(0i64))) {
            return Err(DbError::Other(format!(
                "{}.preSql[{index}] is no query that answers one row holding 0; a reader's preSql only tests a server, so move any other to the writer",
                config.path
            )));
        }
    }
    if config.probes.is_empty() && config.check_replica && is_stale_replica(&mut conn).await? {
        return Err(DbError::Other(
            "checkSlave: the replica is stopped, or has not reached today".to_owned(),
        ));
    }
    Ok(conn)
}

async fn is_stale_replica(conn: &mut Connection) -> DbResult<bool> {
    let query = "SELECT @@read_only + 0, TIMESTAMPDIFF(SECOND, CURDATE(), NOW())";
    let (read_only, seconds_today): (i64, i64) = conn.row(query).await?;
    if read_only == 0 {
        return Ok(false);
    }
    let sources: Vec<Row> = match conn.rows("SHOW REPLICA STATUS").await {
        Err(error) if error.code() == Some(SYNTAX_ERROR) => conn.rows("SHOW SLAVE STATUS").await?,
        result => result?,
    };
    // The delay is NULL while replication is stopped.
    let delay = |status: &Row| {
        ["Seconds_Behind_Source", "Seconds_Behind_Master"]
            .into_iter()
            .find_map(|name| status.get_opt::<i64, _>(name)?.ok())
    };
    Ok(sources.is_empty()
        || sources.iter().any(|status| delay(status).is_none_or(|behind| behind > seconds_today)))
}
