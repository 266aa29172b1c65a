//! Reads a part of the log for what it does to the followed database, and applies nothing.

use datax_binlog::{Checkpoint, Event, LogReader, LoggedDatabase};
use datax_engine::Result;
use datax_mysql_client::LogPosition;

use crate::impact::{Impact, Scope};

pub struct Scan {
    log: Option<LogReader>,
    end: LogPosition,
    /// The last boundary so far.
    pub reached: Checkpoint,
}

impl Scan {
    pub async fn start(
        source: &LoggedDatabase,
        from: &Checkpoint,
        end: LogPosition,
    ) -> Result<Self> {
        let log = if from.position < end {
            Some(LogReader::open(source, from.clone(), Default::default()).await?)
        } else {
            None
        };
        Ok(Self { log, end, reached: from.clone() })
    }

    /// `None` after the boundary at the end.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let Some(log) = &mut self.log else { return Ok(None) };
        let event = log.next().await?;
        if let Event::Boundary(at) = &event {
            self.log.take_if(|_| at.position >= self.end);
            self.reached.clone_from(at);
        }
        Ok(Some(event))
    }

    /// When the first change of the followed database was made, in microseconds since 1970. A statement
    /// is one if its impact `counts`.
    pub async fn first_change(
        mut self,
        scope: Scope<'_>,
        counts: fn(&Impact) -> bool,
    ) -> Result<Option<u64>> {
        while let Some(event) = self.next().await? {
            match event {
                Event::Rows(rows) if scope.chooses(rows.table()) => return Ok(Some(rows.time)),
                Event::Statement(statement) if counts(&scope.impact(&statement)) => {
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
