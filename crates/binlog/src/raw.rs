//! Cuts a server's stream into events, and unpacks a compressed transaction event by event.

use std::io::Read;

use bytes::{Buf, Bytes};
use datax_mysql_client::{DbError, DbResult, LogStream};

use crate::cursor::Cursor;
use crate::framing::{COMPRESSED_TRANSACTION, FORMAT_DESCRIPTION};

const HEADER_BYTES: usize = 19;
const CRC32: u8 = 1;
const ZSTD: usize = 0;

/// An event as the server sends it.
#[derive(Clone, Copy, Default)]
pub struct RawEvent<'a> {
    pub code: u8,
    pub flags: u16,
    /// The event's time, in seconds since 1970.
    pub time: u32,
    /// The id of the server on which it began.
    pub server: u32,
    /// The low 32 bits of the offset after the event, or 0 if the event is in no file.
    pub end: u32,
    /// The event's size in the file, with its header.
    pub size: u32,
    /// The CRC-32 that the event's bytes have, and the one that the server has stored with them.
    pub checksum: u32,
    pub stored_checksum: Option<u32>,
    pub data: &'a [u8],
}

pub struct RawEvents {
    pub stream: LogStream,
    has_checksums: bool,
    /// The rest of a compressed transaction.
    packed: Option<Box<dyn Read + Send>>,
    event: Bytes,
}

impl<'a> RawEvent<'a> {
    fn parse(mut bytes: &'a [u8], has_checksum: bool) -> Option<Self> {
        let stored =
            if has_checksum { Some(bytes.split_off(bytes.len().checked_sub(4)?..)?) } else { None };
        let mut data = Cursor(bytes);
        Some(Self {
            time: data.little_endian(4)? as u32,
            code: data.byte()?,
            server: data.little_endian(4)? as u32,
            size: data.little_endian(4)? as u32,
            end: data.little_endian(4)? as u32,
            flags: data.little_endian(2)? as u16,
            checksum: crc32fast::hash(bytes),
            stored_checksum: stored.and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes),
            data: data.0,
        })
    }
}

impl RawEvents {
    pub fn new(stream: LogStream) -> Self {
        Self { stream, has_checksums: false, packed: None, event: Bytes::new() }
    }

    /// The next event, if the stream has received it. Those inside a compressed one follow that.
    pub fn try_next(&mut self) -> DbResult<Option<RawEvent<'_>>> {
        let damaged = || DbError::Other("an event is damaged".to_owned());
        if let Some(packed) = &mut self.packed {
            self.event = read_event(packed).map_err(|_| damaged())?.into();
            if !self.event.is_empty() {
                return RawEvent::parse(&self.event, false).map(Some).ok_or_else(damaged);
            }
            self.packed = None;
        }
        let Some(event) = self.stream.try_next()? else { return Ok(None) };
        self.event = event;
        if self.event.get(4) == Some(&FORMAT_DESCRIPTION) {
            self.has_checksums = self.event.iter().nth_back(4) == Some(&CRC32);
        }
        let raw = RawEvent::parse(&self.event, self.has_checksums).ok_or_else(damaged)?;
        if raw.code == COMPRESSED_TRANSACTION {
            self.packed = Some(unpacker(self.event.slice_ref(raw.data)).ok_or_else(damaged)?);
        }
        Ok(Some(raw))
    }
}

/// The payload follows a list of fields, each with its type and length.
fn unpacker(event: Bytes) -> Option<Box<dyn Read + Send>> {
    let (mut data, mut compression) = (Cursor(&event), ZSTD);
    while let field @ 1.. = data.length()? {
        let length = data.length()?;
        let mut value = Cursor(data.bytes(length)?);
        if field == 2 {
            compression = value.length()?;
        }
    }
    let payload = event.slice_ref(data.0).reader();
    Some(match compression {
        ZSTD => Box::new(zstd::Decoder::with_buffer(payload).ok()?),
        _ => Box::new(payload),
    })
}

/// Empty at the end.
fn read_event(packed: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut event = Vec::new();
    packed.take(HEADER_BYTES as u64).read_to_end(&mut event)?;
    let Some(size) = event.get(9..).and_then(|size| Cursor(size).little_endian(4)) else {
        return Ok(event);
    };
    event.reserve((size as usize).min(1 << 20));
    packed.take(size.saturating_sub(HEADER_BYTES as u64)).read_to_end(&mut event)?;
    if event.len() as u64 == size {
        Ok(event)
    } else {
        Err(std::io::ErrorKind::UnexpectedEof.into())
    }
}
