//! A snapshot that needs no lock and no privilege. One connection always sees one instant, and
//! several are kept if the server was still while they began.

use std::sync::Arc;

use datax_engine::{Error, Result};
use futures_util::future::join_all;
use tracing::{info, warn};

use super::stillness::start_together;
use super::tables::Tables;
use super::{START, connect};
use crate::reader::shared::Shared;
use crate::reader::snapshot_pool::{Basis, Kind, Pool};
use crate::reader::streaming::StreamingConnection;

/// `server` is a connection of the job's and its alternative. Gives the tables that it cannot hold
/// still, each with its engine.
pub async fn take(
    shared: &Shared,
    server: (usize, usize),
    readers: usize,
) -> Result<Vec<(String, String)>> {
    let endpoint = shared.endpoint(server.0, server.1)?;
    let (tables, mut conns) =
        futures_util::try_join!(tables(shared, server), connect(shared, server, readers))?;
    // A function that writes would have its writes rolled back in silence.
    let is_still = start_together(&mut conns, &format!("{START}, READ ONLY")).await;
    let is_busy = !is_still.map_err(|error| Error::from(error).at(endpoint.place()))?;
    if is_busy && readers > 1 {
        join_all(conns.drain(1..).map(StreamingConnection::close)).await;
        info!(target: "MysqlReader", "{endpoint} may be taking writes, so its instant is read through one connection.");
    }
    let basis = Basis {
        alternative: server.1,
        readers,
        kind: Kind::Unlocked,
        generation: tables.generation,
    };
    shared.snapshot.install(server.0, conns, basis);
    Ok(tables.without_snapshots)
}

/// Puts a new instant in the place of a `lost` one, unless another reader has done so.
pub async fn renew(shared: &Shared, connection: usize, lost: &Arc<Pool>) -> Result<()> {
    lost.check_renewable()?;
    let _alone = shared.snapshot.renewal.lock().await;
    if shared.snapshot.pool(connection).is_some_and(|pool| Arc::ptr_eq(&pool, lost)) {
        lost.close().await;
        take(shared, (connection, lost.basis.alternative), lost.basis.readers).await?;
        warn!(target: "MysqlReader", "The source's snapshot has ended, so a new one is taken. The rows that were read before will be checked against it.");
    }
    Ok(())
}

/// Renews each snapshot in which a name has stood for another table, as after an online schema
/// change. The snapshot would show that table as it was before it was filled. Gives the snapshots in
/// which that may have happened unseen.
pub async fn renew_if_replaced(shared: &Shared) -> Result<Vec<(usize, Arc<Pool>)>> {
    let mut doubted = Vec::new();
    for (connection, pool) in shared.snapshot.pools() {
        let now = tables(shared, (connection, pool.basis.alternative)).await?.generation;
        if let Some(table) = now.replaced_since(&pool.basis.generation) {
            let cause = format!("{table} has been altered or replaced in the source");
            info!(target: "MysqlReader", "{cause}.");
            renew(shared, connection, &pool).await.map_err(|error| error.at(cause))?;
        } else if now.may_be_replaced_since(&pool.basis.generation) {
            doubted.push((connection, pool));
        }
    }
    Ok(doubted)
}

async fn tables(shared: &Shared, (connection, alternative): (usize, usize)) -> Result<Tables> {
    let mut conn = shared.connect(connection, alternative).await?;
    let tables = Tables::fetch(&mut conn, &shared.config.connections[connection].queries).await;
    conn.close().await;
    tables
}
