//! `insert ignore` skips duplicates, but also cuts, clamps and fills in values with only a warning.
//! Such a statement is undone, and counts as refused.

use datax_mysql_client::{Connection, DbError, DbResult};

/// The warnings of a row that is skipped: a duplicate, an orphan, or one that a CHECK, a view's
/// check option or the partitions keep out.
const SKIPPED: [u16; 8] = [1062, 1586, 1216, 1452, 3819, 4025, 1369, 1526];
/// The warning codes for a value that is stored as another.
const ALTERED: [u16; 11] = [1048, 1263, 1264, 1265, 1292, 1299, 1300, 1364, 1366, 1406, 1977];

pub async fn begin(conn: &mut Connection) -> DbResult<()> {
    conn.run("SAVEPOINT datax_rs_statement").await
}

/// Refuses altered values in the statement that has just been given so many `rows`.
pub async fn refuse_altered(conn: &mut Connection, rows: usize) -> DbResult<()> {
    let count = usize::from(conn.warnings());
    if count == 0 {
        return Ok(());
    }
    let skipped = rows.saturating_sub(conn.affected_rows() as usize);
    // MariaDB can be told not to warn of duplicates.
    if count == skipped && !conn.is_mariadb() {
        return Ok(());
    }
    let listed: Vec<(String, u16, Vec<u8>)> = conn.rows("SHOW WARNINGS").await?;
    let altered = listed.iter().find(|(level, code, _)| level != "Note" && ALTERED.contains(code));
    let is_explained = listed.len() == count
        || count == skipped && listed.iter().all(|(_, code, _)| SKIPPED.contains(code));
    let message = match altered {
        Some((.., message)) => String::from_utf8_lossy(message).into_owned(),
        // The server lists only its first warnings, so fewer rows must be tried.
        None if rows > 1 && !is_explained => String::new(),
        None => return Ok(()),
    };
    conn.run("ROLLBACK TO datax_rs_statement").await?;
    let code = altered.map_or(1265, |&(_, code, _)| code);
    Err(DbError::Server { code, state: "22000".to_owned(), message })
}
