//! The rows of XA transactions, which are logged when they are prepared, and wait for their commit.

use std::collections::HashMap;

use datax_binlog::RowsEvent;

/// The tables of a larger transaction are resynced instead.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct XaRows {
    open: Option<Parked>,
    prepared: HashMap<String, Vec<RowsEvent>>,
}

struct Parked {
    /// `None` once they cannot be replayed.
    events: Option<Vec<RowsEvent>>,
    bytes: usize,
}

impl XaRows {
    pub fn begin(&mut self) {
        self.open = Some(Parked { events: Some(Vec::new()), bytes: 0 });
    }

    /// Gives the rows back if they are of an ordinary transaction.
    pub fn park(&mut self, rows: RowsEvent) -> Option<RowsEvent> {
        let Some(Parked { events, bytes }) = &mut self.open else { return Some(rows) };
        *bytes += rows.size();
        events.take_if(|_| *bytes > MAX_BYTES);
        events.as_mut()?.push(rows);
        None
    }

    /// Says whether one was open.
    pub fn discard_open(&mut self) -> bool {
        self.open.as_mut().map(|parked| parked.events = None).is_some()
    }

    pub fn prepare(&mut self, xid: String) {
        self.prepared.extend(self.open.take().and_then(|parked| Some((xid, parked.events?))));
    }

    /// `None` if they are not held.
    pub fn take(&mut self, xid: &str) -> Option<Vec<RowsEvent>> {
        self.prepared.remove(xid)
    }
}
