//! What a log says has happened.

use datax_mysql_client::LogPosition;
use serde::{Deserialize, Serialize};

use crate::gtids::Gtids;
use crate::rows::RowsEvent;
use crate::statement::Statement;

pub enum Event {
    /// Changes of rows in the reader's database.
    Rows(RowsEvent),
    /// A statement in any database, unless it just begins or ends a transaction.
    Statement(Statement),
    /// Some or all of the transaction's rows so far were rolled back.
    Undone,
    /// The rows up to the next [`Self::XaPrepared`] count only once they are committed.
    XaBegun,
    XaPrepared {
        xid: String,
    },
    XaEnded {
        xid: String,
        is_committed: bool,
        time: u64,
    },
    /// A crash has ended a file. If it `is_torn`, its last transaction is unfinished.
    Crash {
        is_torn: bool,
    },
    /// No transaction is open here.
    Boundary(Checkpoint),
}

/// A place between two transactions, with what tells it from that place in another history.
/// Followers store it, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub position: LogPosition,
    /// When its file was begun, in seconds since 1970.
    pub(crate) file_time: Option<u32>,
    /// The offset and checksum of the event before it.
    pub(crate) last_event: Option<(u64, u32)>,
    /// All transactions so far, if they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gtids: Option<Gtids>,
    /// After a failover, some of the `gtids` may lie ahead, up to here. The server leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) skips_until: Option<LogPosition>,
}

impl Checkpoint {
    /// The place after the `gtids` in another server's log, which has them all by its `end`. A reader's
    /// first boundary gives the position.
    pub fn after(gtids: Gtids, end: LogPosition) -> Self {
        let unknown = LogPosition::new(String::new(), 4);
        Self { gtids: Some(gtids), skips_until: Some(end), ..unknown.into() }
    }

    /// Whether a reader has been there, and so can recognise the place.
    pub fn is_confirmed(&self) -> bool {
        self.file_time.is_some()
    }
}

impl From<LogPosition> for Checkpoint {
    fn from(position: LogPosition) -> Self {
        Self { position, file_time: None, last_event: None, gtids: None, skips_until: None }
    }
}
