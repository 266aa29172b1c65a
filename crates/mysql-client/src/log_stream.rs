//! A connection on which a server sends its binary log. The driver only logs in, as its own reader
//! unpacks a compressed transaction whole, however large.

use bytes::{Buf, BytesMut};
use mysql_async::prelude::Queryable;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::endpoint::{Endpoint, Stream};
use crate::error::{DbError, DbResult};

/// A packet of this size is continued by the next.
const FULL_PACKET: usize = 0xFF_FFFF;
const READ_BYTES: usize = 256 << 10;

pub struct LogStream {
    stream: Box<dyn Stream>,
    received: BytesMut,
    /// How much of the present packet is still to come, and whether the next continues its event.
    left: usize,
    is_continued: bool,
}

impl LogStream {
    /// Runs the `settings`, and gives the answer to the `question` with the stream.
    pub async fn connect(
        endpoint: &Endpoint,
        settings: &str,
        question: &str,
    ) -> DbResult<(Self, String)> {
        let (mut conn, relay) = Box::pin(endpoint.connect_through_tunnel()).await?;
        conn.query_drop(format!("{}; {settings}", endpoint.own_settings())).await?;
        let answer = crate::connection::typed(conn.query(question).await?)?.pop();
        let stream = relay.into_stream().await?;
        let log = Self { stream, received: BytesMut::new(), left: 0, is_continued: false };
        Ok((log, answer.unwrap_or_default()))
    }

    /// Sends the `command` that asks for the log.
    pub async fn request(&mut self, command: &[u8]) -> DbResult<()> {
        let header = (command.len() as u32).to_le_bytes();
        self.stream.write_all(&[&header, command].concat()).await?;
        Ok(self.stream.flush().await?)
    }

    /// Adds what has been received of the next packet to the `events`. Says whether there was any.
    pub fn try_read(&mut self, events: &mut BytesMut) -> DbResult<bool> {
        if self.left == 0 {
            let Some((&[low, middle, high, _], payload)) = self.received.split_first_chunk() else {
                return Ok(false);
            };
            let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
            let status_bytes = match (payload.get(..length), payload.first()) {
                _ if self.is_continued => 0,
                (_, Some(0)) if length > 0 => 1,
                (None, _) => return Ok(false),
                (Some([0xFF, low, high, b'#', rest @ ..]), _) => {
                    let (state, message) = rest.split_at(rest.len().min(5));
                    let [state, message] = [state, message].map(String::from_utf8_lossy);
                    return Err(DbError::of_server(
                        u16::from_le_bytes([*low, *high]),
                        &state,
                        &message,
                    ));
                }
                _ => return Err(ended()),
            };
            self.received.advance(4 + status_bytes);
            (self.left, self.is_continued) = (length - status_bytes, length == FULL_PACKET);
        } else if self.received.is_empty() {
            return Ok(false);
        }
        let count = self.left.min(self.received.len());
        events.extend_from_slice(&self.received[..count]);
        self.received.advance(count);
        self.left -= count;
        Ok(true)
    }

    /// Waits for more bytes. Loses none if it is cancelled.
    pub async fn receive(&mut self) -> DbResult<()> {
        if self.received.capacity() - self.received.len() < READ_BYTES / 8 {
            self.received.reserve(READ_BYTES);
        }
        match self.stream.read_buf(&mut self.received).await? {
            0 => Err(ended()),
            _ => Ok(()),
        }
    }
}

fn ended() -> DbError {
    DbError::Connection("the server has ended the stream of its binary log".to_owned())
}
