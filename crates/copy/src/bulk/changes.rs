//! The global settings that `--bulk` would change for a copy.

use datax_database::{Setting, SettingChange};
use datax_mysql_client::{Connection, DbResult};
use tracing::warn;

use super::exposure;
use crate::database_copy::DatabaseCopy;

/// A larger log spares checkpoints only while the table is larger still.
const MAX_REDO_BYTES: u64 = 2 << 30;

pub async fn wanted(conn: &mut Connection, copy: &DatabaseCopy) -> DbResult<Vec<SettingChange>> {
    let mut changes = Vec::new();
    if Setting::LocalInfile.value(conn).await? == Some(0)
        && copy.request.databases.target.endpoint.options().allow_load_data
    {
        changes.push(SettingChange { setting: Setting::LocalInfile, earlier: 0, during: 1 });
    }
    if Setting::RedoLog.value(conn).await? != Some(1) {
        return Ok(changes);
    }
    let Some(reason) = exposure::to_crash(conn, copy).await? else {
        changes.push(SettingChange { setting: Setting::RedoLog, earlier: 1, during: 0 });
        return Ok(changes);
    };
    warn!(target: "Copy", "--bulk leaves the target's redo log on, as {reason}.");
    let during = (copy.tables.iter().map(|table| table.bytes).sum::<u64>() * 2).min(MAX_REDO_BYTES)
        >> 20
        << 20;
    // Under the older options for the log's files the variable is not in force, so its value
    // would not put the size back.
    let in_force = Setting::redo_bytes_in_force(conn).await?;
    let smaller = Setting::RedoCapacity
        .value(conn)
        .await?
        .filter(|&earlier| Some(earlier) == in_force && earlier < during);
    changes.extend(smaller.map(|earlier| SettingChange {
        setting: Setting::RedoCapacity,
        earlier,
        during,
    }));
    Ok(changes)
}
