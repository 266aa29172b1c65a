//! Refuses a copy whose writes would reach its own source.

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::same_data::{ServerPair, stored_code};
use datax_mysql_client::sql::TableName;

use crate::request::Request;
use crate::source::Source;
use crate::target::Target;

/// `undone` completes "Nothing was".
pub async fn refuse_writes_to_source(
    [source_conn, target_conn]: [&mut Connection; 2],
    request: &Request,
    source: &Source,
    target: &Target,
    undone: &str,
) -> Result<()> {
    let (from, to) = (&request.source, &request.target);
    let Some(mut servers) =
        ServerPair::connected(source_conn, from.endpoint.port(), target_conn).await?
    else {
        return Ok(());
    };
    if servers.is_one_database(&from.database, &to.database).await? {
        return Err(Error::fatal(format_args!(
            "{} would copy a database onto itself, as both URLs lead to the same database; name another as the target",
            request.title()
        )));
    }
    // The tables that are not chosen must come to no harm either.
    let read: Vec<_> =
        source.table_names.iter().map(|name| TableName::new(&from.database, name)).collect();
    let rows = servers.source_rows(&read).await?;
    let mut written: Vec<_> =
        source.tables.iter().map(|table| TableName::new(&to.database, &table.name)).collect();
    let has_triggers = |name: &&TableName| {
        target.tables.get(&name.table).is_some_and(|table| !table.triggers.is_empty())
    };
    let firing: Vec<_> =
        written.iter().filter(has_triggers).filter(|_| request.fire_triggers).cloned().collect();
    written.extend(stored_code::tables_written_by_triggers(servers.target, &firing).await?);
    match servers.overlap(&written, &rows).await? {
        Some(overlap) => Err(Error::fatal(format_args!(
            "Nothing was {undone} {}: {overlap}; {}",
            to.endpoint, overlap.remedy
        ))),
        None if target.tables.values().any(|table| table.has_rows) => {
            servers.warn_of_doubt(&written, &rows);
            Ok(())
        }
        None => Ok(()),
    }
}
