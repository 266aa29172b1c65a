//! A snapshot for a caller that finds out by itself which changes each connection may see.

use std::sync::Arc;

use datax_engine::Result;
use datax_mysql_client::{DbResult, LogPosition};
use futures_util::future::{join_all, try_join_all};

use super::stillness::start_each;
use super::{START, check_engines, connect};
use crate::reader::shared::Shared;
use crate::reader::snapshot_pool::{Basis, Kind, SAVEPOINT};
use crate::reader::streaming::StreamingConnection;

pub struct ManualSnapshot {
    shared: Arc<Shared>,
    server: (usize, usize),
    conns: Vec<StreamingConnection>,
}

impl ManualSnapshot {
    pub(in crate::reader) async fn connect(
        shared: &Arc<Shared>,
        server: (usize, usize),
        count: usize,
    ) -> Result<Self> {
        let checking = async {
            let mut conn = shared.connect(server.0, server.1).await?;
            check_engines(&mut conn, &shared.config.connections[server.0].queries).await?;
            conn.close().await;
            Ok(())
        };
        let ((), conns) = futures_util::try_join!(checking, connect(shared, server, count))?;
        Ok(Self { shared: Arc::clone(shared), server, conns })
    }

    /// Starts each connection's snapshot, or starts it anew.
    pub async fn start(&mut self) -> DbResult<()> {
        start_each(&mut self.conns, START).await
    }

    /// Starts the snapshots between two statements, which the server runs without waiting for this client.
    pub async fn start_between(&mut self, before: &str, after: &str) -> DbResult<()> {
        let statements = format!("{before}; {START}; {after}; {SAVEPOINT}");
        try_join_all(self.conns.iter_mut().map(|conn| conn.run(statements.clone()))).await.map(drop)
    }

    /// Where each snapshot is in the binary log. MySQL does not say.
    pub async fn positions(&mut self) -> DbResult<Option<Vec<LogPosition>>> {
        let mut positions = Vec::new();
        // MariaDB keeps the answer in a variable that all sessions share, so they ask in turn.
        for conn in &mut self.conns {
            positions.push(LogPosition::of_snapshot(&conn.pairs(LogPosition::OF_SNAPSHOT).await?));
        }
        Ok(positions.into_iter().collect())
    }

    /// Whether the SQL `expression` has that `value` on every connection.
    pub async fn all_answer(&mut self, expression: &str, value: &str) -> DbResult<bool> {
        let query = format!("SELECT '', {expression}");
        let answers = join_all(self.conns.iter_mut().map(|conn| conn.pairs(&query))).await;
        let answers = answers.into_iter().collect::<DbResult<Vec<_>>>()?;
        Ok(answers.iter().flatten().all(|(_, answer)| answer == value))
    }

    pub async fn keep_one_connection(&mut self) {
        join_all(self.conns.drain(1..).map(StreamingConnection::close)).await;
    }

    /// From now on, the runner's scans read in this snapshot.
    pub fn install(self) {
        let (alternative, readers) = (self.server.1, self.conns.len());
        let basis =
            Basis { alternative, readers, kind: Kind::Manual, generation: Default::default() };
        self.shared.snapshot.install(self.server.0, self.conns, basis);
    }
}
