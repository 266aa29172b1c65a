//! The tables that the first copy has filled, and that the log has not named since before it read them.
//! They equal the source's, so they need no second reading.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use datax_binlog::{Checkpoint, Event};
use datax_engine::Result;
use datax_mysql_client::LogPosition;

use crate::impact::{Impact, Scope};
use crate::scan::Scan;
use crate::server::Server;

/// How long a busy source is watched for a moment with no commit under way.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(5);

pub struct Unchanged {
    /// By the target's names.
    pub tables: BTreeSet<String>,
    /// The tables with logged rows, filled or not. Their cascades are not logged.
    written: BTreeSet<String>,
    server: String,
    /// How far the log has been read.
    reached: Checkpoint,
}

impl Unchanged {
    /// Call before the copy. `None` unless its reads are sure to show all that is logged by now, and
    /// nothing that is not committed.
    pub async fn begin(server: &mut Server) -> Result<Option<Self>> {
        let query =
            "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')";
        let levels: Vec<(String, String)> = server.conn.rows(query).await?;
        if levels.is_empty() || levels.iter().any(|(_, level)| level == "READ-UNCOMMITTED") {
            return Ok(None);
        }
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let bounds = server.bounds_of_present().await?;
            if bounds.under_way == 0 {
                return Ok(Some(Self {
                    tables: BTreeSet::new(),
                    written: BTreeSet::new(),
                    server: server.log.server.clone(),
                    reached: bounds.shown_until.into(),
                }));
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(None)
    }

    /// Takes out the tables that the log may change before its `end`. If it cannot be read, as after a
    /// purge, that is all of them.
    pub async fn read_log(&mut self, scope: Scope<'_>, end: LogPosition) {
        if self.server != scope.source.server || !matches!(self.scan(scope, end).await, Ok(true)) {
            self.tables.clear();
        }
        for table in self.written.iter().flat_map(|table| scope.state.with_descendants(table)) {
            self.tables.remove(&table);
        }
    }

    /// Says whether it has read to the `end`, and has met no change but rows that name their table.
    async fn scan(&mut self, scope: Scope<'_>, end: LogPosition) -> Result<bool> {
        if self.tables.is_empty() || self.reached.position > end {
            return Ok(false);
        }
        let mut scan = Scan::start(scope.source, &self.reached, end).await?;
        while let Some(event) = scan.next().await? {
            match event {
                Event::Rows(rows) => {
                    let Some(table) = scope.name_for(rows.table()) else { continue };
                    self.tables.remove(&table);
                    self.written.insert(table);
                    if self.tables.is_empty() {
                        return Ok(false);
                    }
                }
                Event::Statement(statement) => match scope.impact(&statement) {
                    Impact::None | Impact::Object { .. } => {}
                    _ => return Ok(false),
                },
                // Its rows may have been logged before the copy began.
                Event::XaEnded { is_committed: true, .. } => return Ok(false),
                // The log may lack commits that the copy has read.
                Event::Crash { .. } => return Ok(false),
                _ => {}
            }
        }
        self.reached = scan.reached;
        Ok(true)
    }
}
