//! The settings and privileges that following needs, checked before the first write.

use datax_binlog::LogReader;
use datax_database::Databases;
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Grants, LogStatus};
use mysql_async::Row;

use crate::source::SourceServer;

/// Names all that is missing, each with the statement that mends it.
pub async fn check(
    server: &mut SourceServer,
    target: &mut Connection,
    databases: &Databases,
) -> Result<()> {
    let mut missing =
        source(server).await.map_err(|error| error.at(databases.source.endpoint.place()))?;
    let (grants, database) = (Grants::fetch(target).await, &databases.target.database);
    let needed = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "TRIGGER"];
    let lacking: Vec<_> = needed
        .into_iter()
        .filter(|privilege| !grants.has_on_database(privilege, database))
        .collect();
    if !lacking.is_empty() {
        missing.push(format!(
            "In the target: GRANT {} ON {}.* TO {};",
            lacking.join(", "),
            identifier(database),
            account(target).await?
        ));
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::fatal(format_args!(
            "--follow: nothing was written, as this is needed first.\n{}",
            missing.join("\n")
        ))),
    }
}

async fn source(server: &mut SourceServer) -> Result<Vec<String>> {
    let SourceServer { conn, source, .. } = server;
    let query =
        "SELECT @@log_bin, @@global.binlog_format, @@global.binlog_row_image, @@log_slave_updates";
    let (has_log, format, image, logs_replicated): (bool, String, String, bool) =
        conn.row(query).await?;
    let (account, grants) = (account(conn).await?, Grants::fetch(conn).await);
    let status = unless_refused(LogStatus::fetch(conn).await)?;
    let can_read_log = match status.iter().flatten().next() {
        Some(status) => {
            match async {
                LogReader::open(source, status.end.clone().into(), Default::default())
                    .await?
                    .next()
                    .await
            }
            .await
            {
                Err(error) if error.is_retryable() => return Err(error),
                outcome => outcome.is_ok(),
            }
        }
        None => grants.has_globally("REPLICATION SLAVE"),
    };
    let is_filtered = status.iter().flatten().any(|status| {
        let lists = |names: &str| names.split(',').any(|name| source.is_database(name));
        lists(&status.ignored_databases)
            || !status.only_databases.is_empty() && !lists(&status.only_databases)
    });
    let (database, has) = (identifier(&source.database), |privilege| {
        grants.has_on_database(privilege, &source.database)
    });
    Ok([
        (!has_log, "set log_bin in its configuration, and restart it.".to_owned()),
        (format != "ROW", "SET GLOBAL binlog_format = 'ROW'; then reconnect its clients.".to_owned()),
        (image != "FULL", "SET GLOBAL binlog_row_image = 'FULL'; then reconnect its clients.".to_owned()),
        (
            !logs_replicated && is_replica(conn).await?,
            "set log_slave_updates (log_replica_updates) in its configuration and restart it, as it is a replica.".to_owned(),
        ),
        (is_filtered, format!("let binlog_do_db and binlog_ignore_db in its configuration pass {database}, and restart it.")),
        (status.is_none(), format!("GRANT REPLICATION CLIENT ON *.* TO {account};")),
        (!can_read_log, format!("GRANT REPLICATION SLAVE ON *.* TO {account};")),
        (!has("TRIGGER"), format!("GRANT TRIGGER ON {database}.* TO {account};")),
    ]
    .into_iter()
    .filter_map(|(is_missing, remedy)| is_missing.then(|| format!("In the source: {remedy}")))
    .collect())
}

/// Warns now, as the refusal would otherwise show only at the cutover, when the writes have stopped.
pub async fn warn_of_distrust(target: &mut Connection) -> DbResult<()> {
    if target.row("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").await?
        && !Grants::fetch(target).await.has_globally("SUPER")
    {
        tracing::warn!(target: "Follow", "The cutover will fail, as the target refuses this login's triggers and functions. In the target: SET GLOBAL log_bin_trust_function_creators = 1;");
    }
    Ok(())
}

/// False also if the login may not ask.
pub async fn is_replica(conn: &mut Connection) -> DbResult<bool> {
    for query in ["SHOW REPLICA STATUS", "SHOW SLAVE STATUS"] {
        if let Some(rows) = unless_refused(conn.rows::<Row>(query).await)? {
            return Ok(!rows.is_empty());
        }
    }
    Ok(false)
}

async fn account(conn: &mut Connection) -> DbResult<String> {
    let account: String = conn.row("SELECT CURRENT_USER()").await?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", identifier(user), identifier(host)))
}
