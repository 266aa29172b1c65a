//! Each connection that writes for a job holds a numbered named lock, its seat. By these a later
//! run finds an earlier one's connections, whose row locks could otherwise last for hours.

use std::ops::Range;

use tracing::info;

use crate::error::DbResult;
use crate::link::Link;

const UNKNOWN_THREAD: u16 = 1094;
const SEATS_A_QUERY: usize = 500;

pub fn name(job_id: &str, seat: usize) -> String {
    format!("{}:{seat}", claim_name(job_id))
}

/// A lock's name has at most 64 characters.
pub fn claim_name(job_id: &str) -> String {
    format!("datax-rs:{job_id:.40}")
}

/// Takes the seat, after killing its holder and waiting until that has rolled back. `permit` is
/// asked once the holder is known, which therefore cannot be a later owner's connection.
pub async fn seize(link: &mut Link, name: &str, permit: impl Fn() -> DbResult<()>) -> DbResult<()> {
    for attempt in 0.. {
        let query =
            format!("SELECT GET_LOCK('{name}', {}), IS_USED_LOCK('{name}')", attempt.min(2));
        match link.row::<(Option<bool>, Option<u64>)>(&query).await? {
            (Some(true), _) => break,
            (_, Some(holder)) => {
                permit()?;
                if attempt == 2 {
                    info!(target: "MysqlWriter", "Waiting for the target's connection {holder} to roll back.");
                }
                match link.run(&format!("KILL {holder}")).await {
                    Err(error) if error.code() == Some(UNKNOWN_THREAD) => {}
                    outcome => outcome?,
                }
            }
            (_, None) => {}
        }
    }
    Ok(())
}

/// Ends every connection that holds one of these seats of the job.
pub async fn clear(
    link: &mut Link,
    job_id: &str,
    seats: Range<usize>,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    let names: Vec<_> = seats.map(|seat| name(job_id, seat)).collect();
    let held = are_held(link, &names).await?;
    for (name, _) in names.iter().zip(held).filter(|(_, is_held)| *is_held) {
        vacate(link, name, &permit).await?;
    }
    Ok(())
}

/// As [`seize`], but leaves the seat free.
pub async fn vacate(
    link: &mut Link,
    name: &str,
    permit: impl Fn() -> DbResult<()>,
) -> DbResult<()> {
    seize(link, name, permit).await?;
    link.run(&format!("DO RELEASE_LOCK('{name}')")).await
}

pub async fn are_held(link: &mut Link, names: &[String]) -> DbResult<Vec<bool>> {
    let mut held = Vec::new();
    for names in names.chunks(SEATS_A_QUERY) {
        let holders: Vec<_> = names.iter().map(|name| format!("IS_USED_LOCK('{name}')")).collect();
        let holders: mysql_async::Row = link.row(&format!("SELECT {}", holders.join(","))).await?;
        let is_held = |index| holders.as_ref(index) != Some(&mysql_async::Value::NULL);
        held.extend((0..names.len()).map(is_held));
    }
    Ok(held)
}
