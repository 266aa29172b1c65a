//! Each connection that writes for a job holds a numbered named lock, its writer lock. By these a later
//! run finds an earlier one's connections, whose row locks could otherwise last for hours.

use std::ops::Range;

use tracing::info;

use crate::connection::Connection;
use crate::error::DbResult;
use crate::kill_on_drop::kill_statement;

const UNKNOWN_THREAD: u16 = 1094;
const LOCKS_PER_QUERY: usize = 500;

pub fn name(job_id: &str, writer_lock: usize) -> String {
    format!("{}:{writer_lock}", job_lock_name(job_id))
}

/// A lock's name has at most 64 characters.
pub fn job_lock_name(job_id: &str) -> String {
    format!("datax-rs:{job_id:.40}")
}

/// Takes the writer lock, after killing its holder and waiting until that has rolled back. `permit` is
/// asked once the holder is known, which therefore cannot be a later owner's connection.
pub async fn kill_holder_and_lock(
    conn: &mut Connection,
    name: &str,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    for attempt in 0.. {
        let query =
            format!("SELECT GET_LOCK('{name}', {}), IS_USED_LOCK('{name}')", attempt.min(2));
        match conn.row::<(Option<bool>, Option<u64>)>(&query).await? {
            (Some(true), _) => break,
            (_, Some(holder)) => {
                permit()?;
                if attempt == 2 {
                    info!(target: "MysqlWriter", "Waiting for the target's connection {holder} to roll back.");
                }
                match conn.run(&kill_statement(name, holder)).await {
                    Err(error) if error.code() == Some(UNKNOWN_THREAD) => {}
                    outcome => outcome?,
                }
            }
            (_, None) => {}
        }
    }
    Ok(())
}

/// Ends every connection that holds one of these writer locks of the job.
pub async fn clear(
    conn: &mut Connection,
    job_id: &str,
    writer_locks: Range<usize>,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    let names: Vec<_> = writer_locks.map(|writer_lock| name(job_id, writer_lock)).collect();
    let held = are_held(conn, &names).await?;
    for (name, _) in names.iter().zip(held).filter(|(_, is_held)| *is_held) {
        kill_holder(conn, name, &permit).await?;
    }
    Ok(())
}

/// As [`kill_holder_and_lock`], but leaves the writer lock free.
pub async fn kill_holder(
    conn: &mut Connection,
    name: &str,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    kill_holder_and_lock(conn, name, permit).await?;
    conn.run(&format!("DO RELEASE_LOCK('{name}')")).await
}

pub async fn are_held(conn: &mut Connection, names: &[String]) -> DbResult<Vec<bool>> {
    let mut held = Vec::new();
    for names in names.chunks(LOCKS_PER_QUERY) {
        let holders: Vec<_> = names.iter().map(|name| format!("IS_USED_LOCK('{name}')")).collect();
        let holders: mysql_async::Row = conn.row(&format!("SELECT {}", holders.join(","))).await?;
        let is_held = |index| holders.as_ref(index) != Some(&mysql_async::Value::NULL);
        held.extend((0..names.len()).map(is_held));
    }
    Ok(held)
}
