//! Whether a job writes to a table that it reads. Such a table is read by one query, as a later one
//! would find the job's own rows.

use std::collections::HashSet;

use datax_engine::Result;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbResult, Endpoint, Identity};

/// The writer's servers, each with its tables as the job names them.
pub type Targets = Vec<(Endpoint, Vec<String>)>;

/// The written tables on the server of `conn`, as [`full_name`] gives them. A server that does not
/// say who it is may be that one.
pub async fn tables_written_on(
    conn: &mut Connection,
    targets: &Targets,
) -> Result<HashSet<String>> {
    let (source, mut written) = (Identity::fetch(conn).await?, HashSet::new());
    for (endpoint, tables) in targets {
        let mut target = Connection::connect(endpoint).await?;
        let identity = Identity::fetch(&mut target).await?;
        if identity.zip(source.as_ref()).is_none_or(|(target, source)| target.name == source.name) {
            for table in tables {
                written.insert(full_name(&mut target, table).await?);
            }
        }
        target.close().await;
    }
    Ok(written)
}

/// `database.table`, in lower case.
pub async fn full_name(conn: &mut Connection, table: &str) -> DbResult<String> {
    let mut names = Sql::scan(table).names();
    if names.len() == 1 {
        names.insert(0, conn.database().await?);
    }
    Ok(names.join(".").to_lowercase())
}
