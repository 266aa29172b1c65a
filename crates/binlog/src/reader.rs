//! Reads a server's log on a task of its own, a few megabytes ahead.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::{Connection, DbError, Endpoint};
use futures_util::{FutureExt, StreamExt};
use mysql_async::BinlogStream;
use mysql_async::binlog::{BinlogChecksumAlg, events};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::event::{Checkpoint, Event};
use crate::framing::{Framing, Obstacle, RawEvent};
use crate::rows::Columns;

const BATCH_BYTES: usize = 128 << 10;
const QUEUED_BYTES: usize = 4 << 20;
/// Roughly what an event takes in memory beside its data.
const EVENT_OVERHEAD: usize = 100;
/// A server drops the thread of a reader that has gone only when it next sends.
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(20);
const CANNOT_SEND_LOG: u16 = 1236;
const START_OVER: &str =
    "run copy --follow with --restart, which compares every table and repairs it in place";

/// One database of a server.
#[derive(Clone)]
pub struct LoggedDatabase {
    pub endpoint: Endpoint,
    /// The database's name, as the server spells it.
    pub database: String,
    pub ignores_case: bool,
}

/// The columns of each table, with which the reader's task decodes rows ahead of their use.
pub type KnownColumns = Arc<Mutex<HashMap<String, Columns>>>;

pub struct LogReader {
    batches: mpsc::UnboundedReceiver<(Vec<Event>, OwnedSemaphorePermit)>,
    batch: std::vec::IntoIter<Event>,
    task: Option<AbortOnDropHandle<Result<()>>>,
}

impl LoggedDatabase {
    pub fn is_same_name(&self, one: &str, other: &str) -> bool {
        one == other || self.ignores_case && one.to_lowercase() == other.to_lowercase()
    }

    pub fn is_database(&self, name: &str) -> bool {
        self.is_same_name(name, &self.database)
    }

    pub fn history_is_gone(&self, at: &Checkpoint, cause: &str) -> Error {
        Error::fatal(format_args!(
            "the binary log of {} cannot be followed from {}: {cause}; {START_OVER}",
            self.endpoint, at.position
        ))
    }
}

impl LogReader {
    pub async fn open(
        source: &LoggedDatabase,
        start: Checkpoint,
        columns: KnownColumns,
    ) -> Result<Self> {
        let failed = |error: DbError| Error::from(error).at(source.endpoint.place());
        let mut conn = Connection::connect(&source.endpoint).await?;
        let nanos = HEARTBEAT.as_nanos();
        let settings = format!(
            "SET @master_heartbeat_period = {nanos}, @source_heartbeat_period = {nanos}, @mariadb_slave_capability = 4"
        );
        conn.run(&settings).await.map_err(failed)?;
        let wanted = source.clone();
        let framing = Framing::new(
            start.clone(),
            conn.is_mysql_8_or_9(),
            Collations::fetch(&mut conn).await.map_err(failed)?,
            Box::new(move |name| wanted.is_database(name)),
        );
        let offset = start.last_event.map_or(start.position.offset(), |(offset, _)| offset);
        let stream = conn
            .into_log(fastrand::u32(1 << 31..), start.position.file(), offset)
            .await
            .map_err(failed)?;
        let (sender, batches) = mpsc::unbounded_channel();
        let task = tokio::spawn(read(stream, framing, source.clone(), start, columns, sender));
        Ok(Self {
            batches,
            batch: Vec::new().into_iter(),
            task: Some(AbortOnDropHandle::new(task)),
        })
    }

    /// The next event, if it has arrived already.
    pub fn try_next(&mut self) -> Option<Event> {
        self.batch.next().or_else(|| {
            self.batch = self.batches.try_recv().ok()?.0.into_iter();
            self.batch.next()
        })
    }

    /// Loses no event if it is cancelled.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.batch.next() {
                return Ok(event);
            } else if let Some((batch, _)) = self.batches.recv().await {
                self.batch = batch.into_iter();
                continue;
            }
            if let Some(task) = self.task.take() {
                task.await.map_err(|panic| Error::fatal(panic).at("reading the binary log"))??;
            }
            return Err(Error::transient("the source has ended the stream of its binary log"));
        }
    }
}

async fn read(
    mut stream: BinlogStream,
    mut framing: Framing,
    source: LoggedDatabase,
    start: Checkpoint,
    columns: KnownColumns,
    batches: mpsc::UnboundedSender<(Vec<Event>, OwnedSemaphorePermit)>,
) -> Result<()> {
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let ready = if bytes < BATCH_BYTES { stream.next().now_or_never() } else { None };
        if ready.is_none() {
            decode_ahead(&mut batch, &columns);
            let permit = room
                .clone()
                .acquire_many_owned(std::mem::take(&mut bytes).min(QUEUED_BYTES) as u32)
                .await
                .map_err(Error::fatal)?;
            if !batch.is_empty() && batches.send((std::mem::take(&mut batch), permit)).is_err() {
                return Ok(());
            }
        }
        let silent = |_| {
            Error::transient(format_args!(
                "{}: the binary log has been silent for {SILENCE:?}",
                source.endpoint.place()
            ))
        };
        let next = match ready {
            Some(next) => next,
            None => tokio::time::timeout(SILENCE, stream.next()).await.map_err(silent)?,
        };
        let raw = match next.map(|next| next.map_err(DbError::from)) {
            None => return Ok(()),
            Some(Err(error)) if error.code() == Some(CANNOT_SEND_LOG) => {
                return Err(source
                    .history_is_gone(&start, &format!("it has been purged or reset ({error})")));
            }
            Some(next) => next.map_err(|error| Error::from(error).at(source.endpoint.place()))?,
        };
        bytes += raw.data().len() + EVENT_OVERHEAD;
        framing.take(raw_event(&raw), &mut batch).map_err(|obstacle| match obstacle {
            Obstacle::OtherHistory => source.history_is_gone(
                &start,
                "the source has lost history, as it now holds other events there",
            ),
            Obstacle::Unreadable(cause) => {
                source.history_is_gone(&framing.position().clone().into(), &cause)
            }
        })?;
    }
}

fn raw_event(event: &events::Event) -> RawEvent<'_> {
    let header = event.header();
    RawEvent {
        code: header.event_type_raw(),
        flags: header.flags_raw(),
        time: header.timestamp(),
        end: header.log_pos(),
        size: header.event_size(),
        checksum: event.calc_checksum(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32),
        stored_checksum: event.checksum().map(u32::from_le_bytes),
        data: event.data(),
    }
}

fn decode_ahead(batch: &mut [Event], known: &KnownColumns) {
    for event in batch {
        if let Event::Rows(rows) = event
            && rows.size() <= BATCH_BYTES
        {
            let columns =
                known.lock().unwrap_or_else(PoisonError::into_inner).get(rows.table()).cloned();
            rows.decoded = columns
                .and_then(|columns| rows.decode(&columns).ok().map(|changes| (columns, changes)));
        }
    }
}
