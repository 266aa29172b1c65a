//! The settings and privileges that following needs, checked before the first write.

use std::collections::BTreeMap;
use std::time::Duration;

use datax_binlog::LogReader;
use datax_database::{Databases, TableMap};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Grants, LogStatus};
use tracing::warn;

use crate::server::Server;

/// With one channel, a repair beside the replay holds this many connections to the source.
const MIN_CONNECTIONS: usize = 6;
const SHORT_RETENTION: Duration = Duration::from_secs(24 * 3600);

/// Names all that is missing, each with the statement that mends it.
pub async fn check(
    server: &mut Server,
    target: &mut Connection,
    databases: &Databases,
) -> Result<()> {
    let mut missing = missing_in_source(server, &databases.map).await?;
    let limit: usize = server.conn.row("SELECT @@max_user_connections").await?;
    if (1..MIN_CONNECTIONS).contains(&limit) {
        let account = account(&mut server.conn).await?;
        missing.push(format!("In the source: ALTER USER {account} WITH MAX_USER_CONNECTIONS {MIN_CONNECTIONS}; or twice that, for a cutover beside it."));
    }
    warn_of_log(server).await?;
    let (grants, read) = (Grants::fetch(target).await, server.databases(&databases.map).await?);
    let written = Vec::from_iter(
        read.iter()
            .filter_map(|name| databases.map.target_database(name))
            .chain([databases.home()]),
    );
    let needed = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "TRIGGER"];
    // Without patterns, any database may come later.
    let takes_all = databases.map.is_server() && databases.map.databases.is_empty();
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for (privilege, database) in needed
        .iter()
        .flat_map(|privilege| written.iter().map(move |database| (*privilege, database)))
    {
        let list = lacking
            .entry(if takes_all { "*".to_owned() } else { identifier(database) })
            .or_default();
        list.extend(
            (!grants.has_on_database(privilege, database) && !list.contains(&privilege))
                .then_some(privilege),
        );
    }
    for (database, list) in lacking.into_iter().filter(|(_, list)| !list.is_empty()) {
        missing.push(format!(
            "In the target: GRANT {} ON {database}.* TO {};",
            list.join(", "),
            account(target).await?
        ));
    }
    require(&missing)
}

pub async fn check_source(server: &mut Server, map: &TableMap) -> Result<()> {
    require(&missing_in_source(server, map).await?)
}

fn require(missing: &[String]) -> Result<()> {
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::fatal(format_args!(
            "--follow: nothing was written, as this is needed first.\n{}",
            missing.join("\n")
        ))),
    }
}

async fn warn_of_log(server: &mut Server) -> Result<()> {
    if let Some(time) =
        server.log.retention_text().filter(|_| server.log.retention < Some(SHORT_RETENTION))
    {
        warn!(target: "Follow", "The source keeps its binary log for only {time}. A follower that is stopped or behind for longer needs --restart; raise binlog_expire_logs_seconds (or expire_logs_days).");
    }
    let status = unless_refused(LogStatus::fetch(&mut server.conn).await)?.flatten();
    if status.is_some_and(|status| status.has_filters()) {
        warn!(target: "Follow", "The source filters its binary log, which drops DDL that is run from a filtered database. Only verify and cutover will see such a change, so the cutover compares every row.");
    }
    Ok(())
}

pub async fn missing_in_source(server: &mut Server, map: &TableMap) -> Result<Vec<String>> {
    let place = server.log.endpoint.place();
    ask_source(server, map).await.map_err(|error| error.at(place))
}

async fn ask_source(server: &mut Server, map: &TableMap) -> Result<Vec<String>> {
    let read = server.databases(map).await?;
    let silence = server.silent_replication().await?;
    let (account, grants) =
        (account(&mut server.conn).await?, Grants::fetch(&mut server.conn).await);
    let (status, source) = (unless_refused(LogStatus::fetch(&mut server.conn).await)?, &server.log);
    let has_id = server.setting("server_id") != "0";
    let mut refusal = None;
    if let Some(status) = status.iter().flatten().next().filter(|_| has_id) {
        let reading = async {
            LogReader::open(source, status.end.clone().into(), Default::default())
                .await?
                .next()
                .await
        };
        match reading.await {
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => refusal = Some(error),
            Ok(_) => {}
        }
    }
    let lacks_grant = !grants.has_globally("REPLICATION SLAVE")
        && (refusal.is_some() || status.iter().flatten().count() == 0);
    let is_filtered = |database: &&String| {
        status.iter().flatten().any(|status| {
            let lists =
                |names: &str| names.split(',').any(|name| source.is_same_name(name, database));
            lists(&status.ignored_databases)
                || !status.only_databases.is_empty() && !lists(&status.only_databases)
        })
    };
    let filtered =
        Vec::from_iter(read.iter().filter(is_filtered).map(|name| identifier(name))).join(", ");
    let database =
        if source.database.is_empty() { "*".to_owned() } else { identifier(&source.database) };
    let has = |privilege| read.iter().all(|database| grants.has_on_database(privilege, database));
    Ok([
        (server.setting("log_bin") != "ON", "set log_bin in its configuration, and restart it.".to_owned()),
        (!has_id, "SET GLOBAL server_id = 1; a server whose server_id is 0 sends its log to nobody.".to_owned()),
        (server.setting("binlog_format") != "ROW", "SET GLOBAL binlog_format = 'ROW'; then reconnect its clients.".to_owned()),
        (server.setting("binlog_row_image") != "FULL", "SET GLOBAL binlog_row_image = 'FULL'; then reconnect its clients.".to_owned()),
        (silence.is_some(), format!("{}.", silence.unwrap_or_default())),
        (!filtered.is_empty(), format!("let binlog_do_db and binlog_ignore_db in its configuration pass {filtered}, and restart it.")),
        (status.is_none(), format!("GRANT REPLICATION CLIENT ON *.* TO {account};")),
        (lacks_grant, format!("GRANT REPLICATION SLAVE ON *.* TO {account};")),
        (refusal.is_some() && !lacks_grant, format!("mend what keeps it from sending its log: {}", refusal.map(|error| error.message).unwrap_or_default())),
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
        warn!(target: "Follow", "The cutover will fail, as the target refuses this login's triggers and functions. In the target: SET GLOBAL log_bin_trust_function_creators = 1;");
    }
    Ok(())
}

async fn account(conn: &mut Connection) -> DbResult<String> {
    let account: String = conn.row("SELECT CURRENT_USER()").await?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", identifier(user), identifier(host)))
}
