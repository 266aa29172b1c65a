//! Each connection that writes for a job holds a numbered named lock, its writer lock. By these a later
//! run finds an earlier one's connections, whose row locks could otherwise last for hours.

use std::ops::Range;
use std::time::Duration;

use tracing::info;

use crate::connection::Connection;
use crate::error::{DbResult, unless_refused};
use crate::kill_on_drop::kill_statement;

const UNKNOWN_THREAD: u16 = 1094;
const POLL: Duration = Duration::from_millis(100);
const LOCKS_PER_QUERY: usize = 500;

pub fn name(job_id: &str, writer_lock: usize) -> String {
    format!("{}:{writer_lock}", job_lock_name(job_id))
}

/// A lock's name has at most 64 characters.
pub fn job_lock_name(job_id: &str) -> String {
    format!("datax-rs:{job_id:.40}")
}

/// How to take a writer lock from the connection that holds it.
#[derive(Clone, Copy, Default)]
pub struct Takeover<'a> {
    /// A lock whose holder goes first: nothing is taken or killed while it is held.
    pub yields_to: Option<&'a str>,
    /// Whether a holder that this login may not kill is waited for, as it makes way by itself.
    pub waits_for_other_logins: bool,
}

impl Takeover<'_> {
    /// Takes the writer lock, after killing its holder and waiting until that has rolled back. `permit`
    /// is asked once the holder is known, which therefore cannot be a later owner's connection.
    pub async fn take(
        self,
        conn: &mut Connection,
        name: &str,
        permit: impl Fn() -> DbResult<()>,
    ) -> DbResult<()> {
        let is_turn =
            self.yields_to.map_or("TRUE".to_owned(), |first| format!("IS_FREE_LOCK('{first}')"));
        let mut kills = 0;
        loop {
            let query = format!(
                "SELECT IF({is_turn}, GET_LOCK('{name}', {}), 0), IS_USED_LOCK('{name}'), {is_turn}",
                kills.min(2)
            );
            match conn.row::<(Option<bool>, Option<u64>, bool)>(&query).await? {
                (Some(true), ..) => return Ok(()),
                (.., false) => tokio::time::sleep(POLL).await,
                (_, None, _) => {}
                (_, Some(holder), _) => {
                    permit()?;
                    if kills == 2 {
                        info!(target: "MysqlWriter", "Waiting for the target's connection {holder} to roll back.");
                    }
                    kills += 1;
                    match conn.run(&kill_statement(name, holder)).await {
                        Err(error) if error.code() == Some(UNKNOWN_THREAD) => {}
                        outcome if self.waits_for_other_logins => drop(unless_refused(outcome)?),
                        outcome => outcome?,
                    }
                }
            }
        }
    }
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

/// Ends the connection that holds a writer lock, and leaves the lock free.
pub async fn kill_holder(
    conn: &mut Connection,
    name: &str,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    Takeover::default().take(conn, name, permit).await?;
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
