//! Reads a part of the log for what it does to the followed database, and applies nothing.

use datax_binlog::{Checkpoint, Event, LogReader};
use datax_engine::Result;
use datax_mysql_client::LogPosition;

use crate::impact::{Impact, Scope};

pub struct Scan {
    log: Option<LogReader>,
    end: LogPosition,
}

impl Scan {
    pub async fn start(scope: Scope<'_>, from: &Checkpoint, end: LogPosition) -> Result<Self> {
        let log = if from.position < end {
            Some(LogReader::open(scope.source, from.clone(), Default::default()).await?)
        } else {
            None
        };
        Ok(Self { log, end })
    }

    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let Some(log) = &mut self.log else { return Ok(None) };
        match log.next().await? {
            Event::Boundary(at) if at.position >= self.end => Ok(None),
            event => Ok(Some(event)),
        }
    }

    /// When the first change of the followed database was made, in microseconds since 1970.
    pub async fn first_change(mut self, scope: Scope<'_>) -> Result<Option<u64>> {
        while let Some(event) = self.next().await? {
            match event {
                Event::Rows(rows) if scope.chooses(rows.table()) => return Ok(Some(rows.time)),
                Event::Statement(statement)
                    if !matches!(scope.impact(&statement), Impact::None | Impact::DistantRows) =>
                {
                    return Ok(Some(statement.time));
                }
                Event::XaEnded { xid, is_committed: true, time }
                    if scope.state.prepared.get(&xid).is_some_and(|tables| !tables.is_empty()) =>
                {
                    return Ok(Some(time));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
