//! Turns a server's events into ours, and finds where each transaction ends.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use datax_mysql_client::LogPosition;
use datax_mysql_client::charsets::Collations;
use mysql_common::binlog::BinlogCtx;
use mysql_common::binlog::consts::BinlogVersion;
use mysql_common::binlog::events::{FormatDescriptionEvent, GtidEvent};
use mysql_common::io::ParseBuf;

use crate::cursor::Cursor;
use crate::event::{Checkpoint, Event};
use crate::raw::RawEvent;
use crate::rows::RowsEvent;
use crate::statement::Statement;
use crate::table_map::TableMap;

const QUERY: u8 = 2;
const STOP: u8 = 3;
const ROTATE: u8 = 4;
pub const FORMAT_DESCRIPTION: u8 = 15;
const XID: u8 = 16;
const LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
const HEARTBEAT: u8 = 27;
const GTID: u8 = 33;
const ANONYMOUS_GTID: u8 = 34;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE: u8 = 39;
pub const COMPRESSED_TRANSACTION: u8 = 40;
const TAGGED_GTID: u8 = 42;
const MARIADB_GTID: u8 = 162;
const GTID_LIST: u8 = 163;
const START_ENCRYPTION: u8 = 164;
const COMPRESSED_QUERY: u8 = 165;
/// Events that change no data themselves: lists of GTIDs, comments, and the inputs of a logged statement.
const HARMLESS: [u8; 15] = [STOP, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, GTID_LIST];
const IS_ARTIFICIAL: u16 = 0x20;
const IS_IGNORABLE: u16 = 0x80;
const IS_THREAD_SPECIFIC: u16 = 4;
const NO_FOREIGN_KEY_CHECKS: u64 = 2;
/// From MySQL 9.6, the rows that a cascade changes are logged too.
const LOGS_CASCADES: u64 = 0x10;

/// A GTID reads the same under any description of its file.
static DESCRIPTION: LazyLock<FormatDescriptionEvent<'static>> =
    LazyLock::new(|| FormatDescriptionEvent::new(BinlogVersion::Version4));

#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The log at the checkpoint is not the one that was read before.
    OtherHistory,
    Unreadable(String),
}

pub struct Framing {
    is_wanted: Box<dyn Fn(&str) -> bool + Send>,
    marks_doubles: bool,
    collations: Arc<Collations>,
    /// The place after the last event.
    place: Checkpoint,
    /// Whether the first file has been described.
    has_file: bool,
    /// Whether the last event was that of a clean shutdown.
    has_stopped: bool,
    /// The event before the start, until it has been seen again.
    repeated_event: Option<(u64, u32)>,
    transaction: Option<Transaction>,
    maps: HashMap<u64, Arc<TableMap>>,
}

#[derive(Default)]
struct Transaction {
    /// Without a BEGIN, a transaction is one statement.
    has_begin: bool,
    time: u64,
    xid: String,
}

impl Framing {
    /// The events must begin with the `start`'s last one. `is_wanted` is asked about databases.
    pub fn new(
        mut start: Checkpoint,
        marks_doubles: bool,
        collations: Arc<Collations>,
        is_wanted: Box<dyn Fn(&str) -> bool + Send>,
    ) -> Self {
        if start.skips_until.is_some() {
            // The server chooses where to begin.
            (start.file_time, start.last_event) = (None, None);
        }
        let repeated_event = start.last_event;
        Self {
            is_wanted,
            marks_doubles,
            collations,
            place: start,
            has_file: false,
            has_stopped: false,
            repeated_event,
            transaction: None,
            maps: HashMap::new(),
        }
    }

    pub fn place(&self) -> &Checkpoint {
        &self.place
    }

    pub fn take(&mut self, raw: RawEvent<'_>, out: &mut Vec<Event>) -> Result<(), Obstacle> {
        let (code, unreadable) = (raw.code, |cause: &str| Obstacle::Unreadable(cause.to_owned()));
        match code {
            _ if raw.is_packed && self.repeated_event.is_some() => return Ok(()),
            START_ENCRYPTION => return Ok(()),
            HEARTBEAT => {
                // It says how far the server has left transactions out.
                if self.place.skips_until.is_some() && self.has_file && self.transaction.is_none() {
                    self.place.position.advance_to(raw.end.into());
                    self.place.last_event = None;
                    self.boundary(out);
                }
                return Ok(());
            }
            ROTATE if !self.has_file && self.place.skips_until.is_none() => return Ok(()),
            ROTATE if raw.end == 0 => return self.pass_to_file(raw, out),
            FORMAT_DESCRIPTION => return self.begin_file(raw, out),
            _ => {}
        }
        self.has_stopped = code == STOP;
        if !raw.is_packed {
            if let Some((_, expected)) = self.repeated_event {
                return self.pass_repeated(raw, raw.checksum == expected);
            } else if raw.stored_checksum.is_some_and(|stored| stored != raw.checksum) {
                return Err(unreadable("an event's checksum is wrong"));
            }
            self.advance(raw);
        }
        match code {
            ROTATE => {
                self.enter_file(raw);
                return Ok(());
            }
            INCIDENT => {
                return Err(unreadable("the source reports that it could not log some changes"));
            }
            GTID | ANONYMOUS_GTID | TAGGED_GTID | MARIADB_GTID if self.transaction.is_some() => {
                return Err(unreadable("a transaction has no end"));
            }
            COMPRESSED_TRANSACTION => {}
            _ if HARMLESS.contains(&code) => {}
            _ => match self.read(raw, out) {
                Some(true) => {}
                Some(false) if raw.flags & IS_IGNORABLE != 0 => {}
                _ => return Err(unreadable(&format!("an event of type {code} is not understood"))),
            },
        }
        if self.transaction.is_none() && !raw.is_packed {
            self.boundary(out);
        }
        Ok(())
    }

    fn boundary(&mut self, out: &mut Vec<Event>) {
        let Checkpoint { position, skips_until, .. } = &mut self.place;
        skips_until.take_if(|end| *end <= *position);
        // A reader cannot start past 4 GB, where the file ends anyway.
        if position.offset() <= u32::MAX.into() {
            out.push(Event::Boundary(self.place.clone()));
        }
    }

    /// The server announces each file. Only a crash lets one end with no event that says so.
    fn pass_to_file(&mut self, raw: RawEvent<'_>, out: &mut Vec<Event>) -> Result<(), Obstacle> {
        let was_in_file = self.place.file_time.is_some();
        let is_torn = self.transaction.is_some();
        if self.repeated_event.is_some() {
            return Err(Obstacle::OtherHistory);
        } else if is_torn {
            // The server may or may not count the unfinished transaction.
            self.place.gtids.take_if(|_| self.place.skips_until.is_none());
        }
        out.extend((was_in_file && !self.has_stopped).then_some(Event::Crash { is_torn }));
        self.end_transaction();
        self.enter_file(raw);
        Ok(())
    }

    fn enter_file(&mut self, rotate: RawEvent<'_>) {
        let file = String::from_utf8_lossy(rotate.data.get(8..).unwrap_or_default()).into_owned();
        let place = &mut self.place;
        (place.position, place.file_time, place.last_event) =
            (LogPosition::new(file, 4), None, None);
    }

    fn begin_file(&mut self, raw: RawEvent<'_>, out: &mut Vec<Event>) -> Result<(), Obstacle> {
        if self.place.file_time.replace(raw.time).is_some_and(|known| known != raw.time) {
            return Err(Obstacle::OtherHistory);
        } else if self.transaction.is_some() {
            return Err(Obstacle::Unreadable("a file ends inside a transaction".to_owned()));
        }
        self.has_file = true;
        // The position stays before the description, as a reader cannot start inside an encrypted file's header.
        if self.repeated_event.is_none() {
            self.boundary(out);
        }
        Ok(())
    }

    fn pass_repeated(&mut self, raw: RawEvent<'_>, is_same: bool) -> Result<(), Obstacle> {
        // MariaDB makes up a list of GTIDs for the start.
        if raw.code == GTID_LIST && !is_same {
            return Ok(());
        } else if !is_same {
            return Err(Obstacle::OtherHistory);
        }
        self.repeated_event = None;
        Ok(())
    }

    fn advance(&mut self, raw: RawEvent<'_>) {
        let start = self.place.position.offset();
        if raw.end != 0 {
            let end = start + u64::from(raw.end.wrapping_sub(start as u32));
            self.place.position.advance_to(end);
            // MariaDB makes up an event for the place where it stops leaving transactions out.
            let is_in_file = raw.flags & IS_ARTIFICIAL == 0;
            self.place.last_event =
                is_in_file.then_some((end.saturating_sub(raw.size.into()), raw.checksum));
        }
    }

    /// Says whether the event's type is known. `None` if the event is damaged.
    fn read(&mut self, raw: RawEvent<'_>, out: &mut Vec<Event>) -> Option<bool> {
        let (code, mut data, time) = (raw.code, Cursor(raw.data), u64::from(raw.time) * 1_000_000);
        match code {
            GTID | ANONYMOUS_GTID | TAGGED_GTID => {
                let context = BinlogCtx::new(raw.data.len(), &DESCRIPTION, code);
                let gtid: GtidEvent = ParseBuf(raw.data).parse(context).ok()?;
                self.place.gtids.take_if(|_| code == ANONYMOUS_GTID);
                if let Some(gtids) = &mut self.place.gtids {
                    gtids.add_mysql(gtid.sid(), gtid.tag().map(|tag| tag.as_str()), gtid.gno());
                }
                let time =
                    Some(gtid.immediate_commit_timestamp()).filter(|&at| at > 0).unwrap_or(time);
                self.transaction = Some(Transaction { time, ..Transaction::default() });
            }
            MARIADB_GTID => {
                let (number, domain, flags) =
                    (data.little_endian(8)?, data.little_endian(4)?, data.byte()?);
                if let Some(gtids) = &mut self.place.gtids {
                    gtids.add_mariadb(domain as u32, raw.server, number);
                }
                self.transaction =
                    Some(Transaction { has_begin: flags & 1 == 0, time, xid: String::new() });
                out.extend((flags & 64 != 0).then_some(Event::XaBegun));
            }
            QUERY | LOAD_QUERY | COMPRESSED_QUERY => {
                let name_length = *data.bytes(9)?.last()?;
                let has_failed = data.little_endian(2)? != 0;
                let settings_length = data.little_endian(2)? as usize;
                data.bytes(if code == LOAD_QUERY { 13 } else { 0 })?;
                let uses_temporary_table = raw.flags & IS_THREAD_SPECIFIC != 0;
                let mut statement = Statement {
                    started: time,
                    has_failed,
                    uses_temporary_table,
                    ..Statement::default()
                };
                statement.read_settings(Cursor(data.bytes(settings_length)?), &self.collations);
                statement.database =
                    String::from_utf8_lossy(data.bytes(name_length.into())?).into_owned();
                data.byte()?;
                statement.text = inflated(data, code == COMPRESSED_QUERY)?.into_owned();
                self.statement(statement, time, out);
            }
            XID => self.end_transaction(),
            XA_PREPARE => {
                let Transaction { xid, time, .. } = self.transaction.take()?;
                out.push(Event::XaPrepared { xid: xid.clone() });
                out.extend((data.byte()? != 0).then_some(Event::XaEnded {
                    xid,
                    is_committed: true,
                    time,
                }));
                self.end_transaction();
            }
            TABLE_MAP => {
                let (id, map) = TableMap::parse(data)?;
                self.maps.insert(id, Arc::new(map));
            }
            23..=25 | 30..=32 | PARTIAL_UPDATE | 166..=171 => self.rows(code, data, out)?,
            _ => return Some(false),
        }
        Some(true)
    }

    fn statement(&mut self, statement: Statement, time: u64, out: &mut Vec<Event>) {
        let text = &statement.text[..];
        let transaction =
            self.transaction.get_or_insert(Transaction { time, ..Transaction::default() });
        let xid = |verb: &str| {
            text.strip_prefix(verb.as_bytes())
                .map(|xid| String::from_utf8_lossy(xid).to_lowercase())
        };
        let time = transaction.time;
        if text == b"BEGIN" || xid("XA START ").is_some() {
            transaction.has_begin = true;
            out.extend((text != b"BEGIN").then_some(Event::XaBegun));
        } else if let Some(xid) = xid("XA END ") {
            transaction.xid = xid;
        } else if let Some((xid, is_committed)) =
            xid("XA COMMIT ").map(|xid| (xid, true)).or(xid("XA ROLLBACK ").map(|xid| (xid, false)))
        {
            out.push(Event::XaEnded { xid, is_committed, time });
            transaction.has_begin = false;
        } else if text.starts_with(b"ROLLBACK") {
            out.push(Event::Undone);
            transaction.has_begin = text != b"ROLLBACK";
        } else if text == b"COMMIT" {
            transaction.has_begin = false;
        } else if !text.starts_with(b"SAVEPOINT ") && !statement.is_without_effect {
            out.push(Event::Statement(Statement { time, ..statement }));
        }
        if !transaction.has_begin {
            self.end_transaction();
        }
    }

    fn rows(&mut self, code: u8, mut data: Cursor<'_>, out: &mut Vec<Event>) -> Option<()> {
        let (id, flags) = (data.little_endian(6)?, data.little_endian(2)?);
        if matches!(code, 30..=32 | PARTIAL_UPDATE | 169..=171) {
            let extra = data.little_endian(2)? as usize;
            data.bytes(extra.checked_sub(2)?)?;
        }
        let (has_before, has_after) = match code {
            23 | 30 | 166 | 169 => (false, true),
            25 | 32 | 168 | 171 => (true, false),
            _ => (true, true),
        };
        let (count, mut is_full) = (data.length()?, true);
        for _ in 0..u8::from(has_before) + u8::from(has_after) {
            let present = data.bytes(count.div_ceil(8))?;
            is_full &= (0..count).all(|at| present[at / 8] >> (at % 8) & 1 == 1);
        }
        // An event without rows only ends a statement, and may name no table.
        if data.0.is_empty() && !self.maps.contains_key(&id) {
            return Some(());
        }
        let map = self.maps.get(&id)?;
        if (self.is_wanted)(&map.name.database) {
            out.push(Event::Rows(RowsEvent {
                map: Arc::clone(map),
                has_before,
                has_after,
                is_full,
                has_json_diffs: code == PARTIAL_UPDATE,
                decoded: None,
                marks_doubles: self.marks_doubles,
                images: inflated(data, code >= 166)?.into_owned(),
                hides_cascades: flags & (NO_FOREIGN_KEY_CHECKS | LOGS_CASCADES) == 0,
                time: self.transaction.as_ref()?.time,
            }));
        }
        Some(())
    }

    fn end_transaction(&mut self) {
        self.transaction = None;
        self.maps.clear();
    }
}

/// MariaDB puts a length before a zlib stream.
fn inflated(mut data: Cursor<'_>, is_compressed: bool) -> Option<Cow<'_, [u8]>> {
    if !is_compressed {
        return Some(data.0.into());
    }
    let width = data.byte()? & 7;
    let (length, mut bytes) = (data.big_endian(width.into())?, Vec::new());
    flate2::read::ZlibDecoder::new(data.0).take(length).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == length).then_some(bytes.into())
}

#[cfg(test)]
mod tests;
