//! Cuts a server's stream into events, and unpacks a compressed transaction as it arrives.

use bytes::{Buf, BytesMut};
use crc32fast::Hasher;
use datax_mysql_client::{DbError, DbResult, LogStream};
use zstd::stream::raw::{Decoder, Operation};

use crate::cursor::Cursor;
use crate::framing::{COMPRESSED_TRANSACTION, FORMAT_DESCRIPTION};

const HEADER_BYTES: usize = 19;
const CHECKSUM_BYTES: usize = 4;
const CRC32: u8 = 1;
const UNPACKED_AT_ONCE: usize = 128 << 10;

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
    /// Whether it is inside a compressed transaction. That comes after its events, with no data.
    pub is_packed: bool,
    pub data: &'a [u8],
}

pub struct RawEvents {
    pub stream: LogStream,
    has_checksums: bool,
    received: BytesMut,
    unpacking: Option<Unpacking>,
    /// The event that was given last.
    event: BytesMut,
}

struct Unpacking {
    header: RawEvent<'static>,
    checksum: Hasher,
    /// How much of the payload is not unpacked yet.
    left: usize,
    decoder: Decoder<'static>,
    /// What the decoder writes to, and whether it has filled that last time.
    window: Vec<u8>,
    has_more: bool,
    unpacked: BytesMut,
}

impl RawEvent<'static> {
    fn header(bytes: &[u8]) -> Option<Self> {
        let mut data = Cursor(bytes);
        Some(Self {
            time: data.little_endian(4)? as u32,
            code: data.byte()?,
            server: data.little_endian(4)? as u32,
            size: data.little_endian(4)? as u32,
            end: data.little_endian(4)? as u32,
            flags: data.little_endian(2)? as u16,
            ..Self::default()
        })
    }
}

impl RawEvents {
    pub fn new(stream: LogStream) -> Self {
        Self {
            stream,
            has_checksums: false,
            received: BytesMut::new(),
            unpacking: None,
            event: BytesMut::new(),
        }
    }

    /// The next event, if the stream has received it.
    pub fn try_next(&mut self) -> DbResult<Option<RawEvent<'_>>> {
        self.event = BytesMut::new();
        loop {
            let trailer = if self.has_checksums { CHECKSUM_BYTES } else { 0 };
            if let Some(unpacking) = &mut self.unpacking {
                if let Some(header) = split_event(&mut unpacking.unpacked, &mut self.event) {
                    let data = self.event.get(HEADER_BYTES..).ok_or_else(damaged)?;
                    return Ok(Some(RawEvent { is_packed: true, data, ..header }));
                } else if unpacking.advance(&mut self.received)? {
                    continue;
                } else if unpacking.left == 0 && self.received.len() >= trailer {
                    let (header, checksum) =
                        (unpacking.header, unpacking.checksum.clone().finalize());
                    let stored_checksum = self.has_checksums.then(|| self.received.get_u32_le());
                    self.unpacking
                        .take_if(|ended| ended.unpacked.is_empty())
                        .ok_or_else(damaged)?;
                    return Ok(Some(RawEvent { checksum, stored_checksum, ..header }));
                }
            } else if self.received.get(4) == Some(&COMPRESSED_TRANSACTION) {
                self.unpacking = Unpacking::begin(&mut self.received, trailer)?;
                if self.unpacking.is_some() {
                    continue;
                }
            } else if let Some(header) = split_event(&mut self.received, &mut self.event) {
                return self.whole_event(header).map(Some).ok_or_else(damaged);
            }
            if !self.stream.try_read(&mut self.received)? {
                return Ok(None);
            }
        }
    }

    fn whole_event(&mut self, header: RawEvent<'static>) -> Option<RawEvent<'_>> {
        let mut bytes = &self.event[..];
        if header.code == FORMAT_DESCRIPTION {
            self.has_checksums = bytes.iter().nth_back(CHECKSUM_BYTES) == Some(&CRC32);
        }
        let stored = self
            .has_checksums
            .then(|| bytes.split_off(bytes.len().saturating_sub(CHECKSUM_BYTES)..));
        let stored_checksum =
            stored.flatten().and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
        Some(RawEvent {
            checksum: crc32fast::hash(bytes),
            stored_checksum,
            data: bytes.get(HEADER_BYTES..)?,
            ..header
        })
    }
}

impl Unpacking {
    /// `None` until the fields before the payload have been `received`. They say nothing that is needed.
    fn begin(received: &mut BytesMut, trailer: usize) -> DbResult<Option<Self>> {
        let fields = |mut data: Cursor<'_>| {
            while data.length()? != 0 {
                data.length().and_then(|length| data.bytes(length))?;
            }
            Some(received.len() - data.0.len())
        };
        let Some(header) = RawEvent::header(received) else { return Ok(None) };
        let Some(start) = fields(Cursor(&received[HEADER_BYTES..])) else {
            return if received.len() < header.size as usize { Ok(None) } else { Err(damaged()) };
        };
        let mut checksum = Hasher::new();
        checksum.update(&received.split_to(start));
        Ok(Some(Self {
            header,
            checksum,
            left: (header.size as usize).checked_sub(start + trailer).ok_or_else(damaged)?,
            decoder: Decoder::new().map_err(|_| damaged())?,
            window: vec![0; UNPACKED_AT_ONCE.min(64 * header.size as usize)],
            has_more: false,
            unpacked: BytesMut::new(),
        }))
    }

    /// Unpacks some of what has been `received`, and says whether it could.
    fn advance(&mut self, received: &mut BytesMut) -> DbResult<bool> {
        let packed = &received[..self.left.min(received.len())];
        // The decoder fails if it is often called in vain.
        if packed.is_empty() && !self.has_more {
            return Ok(false);
        }
        let done = self.decoder.run_on_buffers(packed, &mut self.window).map_err(|_| damaged())?;
        self.checksum.update(&packed[..done.bytes_read]);
        self.unpacked.extend_from_slice(&self.window[..done.bytes_written]);
        received.advance(done.bytes_read);
        self.left -= done.bytes_read;
        self.has_more = done.bytes_written == self.window.len();
        Ok(done.bytes_read + done.bytes_written > 0)
    }
}

/// Moves the first of the `events` out, if all of it is there.
fn split_event(events: &mut BytesMut, event: &mut BytesMut) -> Option<RawEvent<'static>> {
    let header = RawEvent::header(events).filter(|header| header.size as usize <= events.len())?;
    *event = events.split_to(header.size as usize);
    Some(header)
}

fn damaged() -> DbError {
    DbError::Other("an event is damaged".to_owned())
}
