//! Whether the source replicates the target, where neither login may see that.

use std::time::Duration;

use datax_mysql_client::DbResult;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::same_data::ServerPair;

const POLL: Duration = Duration::from_millis(50);
const POLLS: u32 = 20;
const REMEDY: &str = "name another target, or have that checked: grant the source's login REPLICATION CLIENT (on MariaDB, SLAVE MONITOR)";

/// Both connections are in their databases, which have one name.
pub async fn objection(servers: &mut ServerPair<'_>, may_write: bool) -> DbResult<Option<String>> {
    // A replica that lags or is stopped would show no echo.
    let cause = if servers.source.row("SELECT @@read_only").await? {
        "the source is read-only, and may be a replica of the target, so it could lose the rows that the target does"
    } else if may_write && has_echo(servers).await? {
        "a table that was created in the target has appeared in the source, so the source is a replica of the target"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("{cause}; {REMEDY}")))
}

async fn has_echo(servers: &mut ServerPair<'_>) -> DbResult<bool> {
    let table = format!("_datax_rs_echo_{:016x}", fastrand::u64(..));
    let creation = format!("CREATE TABLE {table} (id INT PRIMARY KEY)");
    if unless_refused(servers.target.run(&creation).await)?.is_none() {
        return Ok(false);
    }
    let listening = async {
        for _ in 0..POLLS {
            tokio::time::sleep(POLL).await;
            if unless_refused(servers.source.run(&format!("SELECT 1 FROM {table}")).await)?
                .is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let outcome = listening.await;
    unless_refused(servers.target.run(&format!("DROP TABLE {table}")).await)?;
    outcome
}
