//! The rows of XA transactions, which are logged when they are prepared, and wait for their commit.

use std::collections::HashMap;

use datax_binlog::{Event, RowsEvent};

/// The tables of a larger transaction are resynced instead.
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct XaRows {
    open: Option<Parked>,
    prepared: HashMap<String, Vec<RowsEvent>>,
}

#[derive(Clone)]
struct Parked {
    /// `None` once they cannot be replayed.
    events: Option<Vec<RowsEvent>>,
    bytes: usize,
}

impl XaRows {
    /// Takes an event that may begin, spoil or prepare a transaction.
    pub fn pass(&mut self, event: Event) {
        match event {
            Event::XaBegun => self.open = Some(Parked { events: Some(Vec::new()), bytes: 0 }),
            Event::Undone => self.open.iter_mut().for_each(|parked| parked.events = None),
            Event::Crash { .. } => self.open = None,
            Event::XaPrepared { xid } => {
                self.prepared
                    .extend(self.open.take().and_then(|parked| Some((xid, parked.events?))));
            }
            _ => {}
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Gives the rows back if they are of an ordinary transaction.
    pub fn park(&mut self, rows: RowsEvent) -> Option<RowsEvent> {
        let Some(Parked { events, bytes }) = &mut self.open else { return Some(rows) };
        *bytes += rows.size();
        events.take_if(|_| *bytes > MAX_BYTES);
        events.as_mut()?.push(rows);
        None
    }

    /// `None` if they are not held.
    pub fn take(&mut self, xid: &str) -> Option<Vec<RowsEvent>> {
        self.prepared.remove(xid)
    }
}
