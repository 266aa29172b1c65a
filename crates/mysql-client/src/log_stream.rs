//! A connection on which a server sends its binary log. The driver only logs in, as its own reader
//! unpacks a compressed transaction whole, however large.

use bytes::{Buf, Bytes, BytesMut};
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
    /// The packets so far of an event that takes several.
    begun: Vec<u8>,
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
        let log = Self { stream, received: BytesMut::new(), begun: Vec::new() };
        Ok((log, answer.unwrap_or_default()))
    }

    /// Sends the `command` that asks for the log.
    pub async fn request(&mut self, command: &[u8]) -> DbResult<()> {
        let header = (command.len() as u32).to_le_bytes();
        self.stream.write_all(&[&header, command].concat()).await?;
        Ok(self.stream.flush().await?)
    }

    /// The next event, if all of it has been received.
    pub fn try_next(&mut self) -> DbResult<Option<Bytes>> {
        while let Some(&[low, middle, high, _]) = self.received.first_chunk() {
            let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
            if self.received.len() < 4 + length {
                break;
            }
            self.received.advance(4);
            let mut packet = self.received.split_to(length).freeze();
            if length == FULL_PACKET || !self.begun.is_empty() {
                self.begun.extend_from_slice(&packet);
                if length == FULL_PACKET {
                    continue;
                }
                packet = std::mem::take(&mut self.begun).into();
            }
            return match &packet[..] {
                [0, ..] => Ok(Some(packet.split_off(1))),
                [0xFF, low, high, b'#', rest @ ..] => {
                    let (state, message) = rest.split_at(rest.len().min(5));
                    let [state, message] = [state, message].map(String::from_utf8_lossy);
                    Err(DbError::of_server(u16::from_le_bytes([*low, *high]), &state, &message))
                }
                _ => Err(ended()),
            };
        }
        Ok(None)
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
