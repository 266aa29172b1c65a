//! Who else would suffer from a target without its logs. Where the login cannot tell, someone may.

use std::collections::HashSet;

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult, Grants, is_state_table};

use crate::database_copy::DatabaseCopy;

/// Why the binary log must stay.
pub async fn to_replicas(conn: &mut Connection) -> DbResult<Option<&'static str>> {
    let cluster = "SHOW GLOBAL VARIABLES WHERE Variable_name = 'wsrep_on' AND Value = 'ON' OR Variable_name = 'group_replication_group_name' AND Value <> ''";
    if !conn.rows::<(String, String)>(cluster).await?.is_empty() {
        return Ok(Some("it belongs to a cluster"));
    }
    // A replica is listed by SHOW REPLICAS only if it has registered.
    if !Grants::fetch(conn).await.has_globally("PROCESS") {
        return Ok(Some("the login cannot see whether replicas are attached; grant it PROCESS"));
    }
    let readers = "SELECT EXISTS (SELECT 1 FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%')";
    Ok((unless_refused(conn.row(readers).await)? != Some(false))
        .then_some("replicas are attached to it"))
}

/// Why the redo log must stay.
pub async fn to_crash(conn: &mut Connection, copy: &DatabaseCopy) -> DbResult<Option<String>> {
    if copy.run_options.resume {
        return Ok(Some("the copy saves checkpoints, which must outlast a crash".to_owned()));
    } else if !Grants::fetch(conn).await.has_everywhere("SELECT") {
        return Ok(Some(
            "the login cannot see whether the server holds other data; grant it SELECT on *.*"
                .to_owned(),
        ));
    }
    let target = &copy.target;
    let own: HashSet<_> = target.databases.keys().map(|name| target.fold(name)).collect();
    let replaced =
        copy.tables.iter().filter(|table| table.starts_empty() && table.own_rows.is_none());
    let replaced: HashSet<_> = replaced.map(|table| target.fold_table(&table.target)).collect();
    // The views and routines of the copy's own database hold no rows.
    let query = "SELECT * FROM (SELECT TABLE_SCHEMA AS db, TABLE_NAME, TABLE_TYPE <> 'VIEW' FROM information_schema.TABLES \
        UNION ALL SELECT ROUTINE_SCHEMA, ROUTINE_NAME, FALSE FROM information_schema.ROUTINES) objects \
        WHERE db NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')";
    let mut objects = conn.rows::<(String, String, bool)>(query).await?.into_iter();
    let other = objects.find(|(schema, name, has_rows)| {
        !own.contains(schema.as_str())
            || *has_rows
                && !replaced.contains(&TableName::new(schema, name))
                && !is_state_table(name)
    });
    Ok(other.map(|(schema, name, _)| {
        format!("the server holds other data, such as {:?}", format!("{schema}.{name}"))
    }))
}
