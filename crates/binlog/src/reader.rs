//! Reads a server's log on a task of its own, a few megabytes ahead.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use datax_engine::{Error, Result};
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{DbError, Endpoint, Fault, LogStream};
use futures_util::FutureExt;
use mysql_common::packets::binlog_request::BinlogRequest;
use mysql_common::proto::MySerialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::event::{Checkpoint, Event};
use crate::framing::{Framing, Obstacle};
use crate::raw::RawEvents;
use crate::rows::Columns;

/// The SQL for what stays the same for as long as positions in a server's log mean the same.
pub const SERVER_ID: &str = "CONCAT('' /*!50700 , @@server_uuid */ /*M! , @@server_id */)";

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

/// One database of a server, or all.
#[derive(Clone)]
pub struct LoggedDatabase {
    pub endpoint: Endpoint,
    /// The database's name, as the server spells it; empty for all.
    pub database: String,
    pub ignores_case: bool,
    /// The server's [`SERVER_ID`]. Behind one address, another may answer at any time.
    pub server: String,
    pub is_mariadb: bool,
    /// Whether the server prints a whole double in JSON with `.0`.
    pub marks_doubles: bool,
    pub collations: Arc<Collations>,
    /// How long the server keeps its log, unless for ever.
    pub retention: Option<Duration>,
}

/// The columns of each table, with which the reader's task decodes rows ahead of their use.
pub type KnownColumns = Arc<Mutex<HashMap<TableName, Columns>>>;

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

    pub fn retention_text(&self) -> Option<String> {
        Some(format!("{:#}", jiff::SignedDuration::try_from(self.retention?).ok()?))
    }

    pub fn is_another_server(&self) -> Error {
        Error::transient(format_args!(
            "{}: another server answers there now",
            self.endpoint.place()
        ))
    }

    async fn request(&self, start: &Checkpoint) -> Result<(RawEvents, Framing)> {
        let failed = |error: DbError| Error::from(error).at(self.endpoint.place());
        let nanos = HEARTBEAT.as_nanos();
        // Naming any checksum makes the server send its own, from the file's description on.
        let mut settings = format!(
            "SET @master_heartbeat_period = {nanos}, @source_heartbeat_period = {nanos}, @mariadb_slave_capability = 4, \
             @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE'"
        );
        let request = BinlogRequest::new(fastrand::u32(1 << 31..));
        let request = match start.gtids.as_ref().filter(|_| start.skips_until.is_some()) {
            Some(gtids) if self.is_mariadb => {
                settings += &format!(", @slave_connect_state = '{gtids}'");
                request
            }
            Some(gtids) => request.with_use_gtid(true).with_sids(gtids.sids()),
            None => request
                .with_filename(start.position.file().as_bytes())
                .with_pos(start.last_event.map_or(start.position.offset(), |(offset, _)| offset)),
        };
        let mut command = Vec::new();
        request.as_cmd().serialize(&mut command);
        let question = format!("SELECT {SERVER_ID}");
        let connecting = LogStream::connect(&self.endpoint, &settings, &question);
        let (mut stream, server) = self.unless_silent(connecting).await?;
        if server != self.server {
            return Err(self.is_another_server());
        }
        stream.request(&command).await.map_err(failed)?;
        let wanted = self.clone();
        let is_wanted =
            Box::new(move |name: &str| wanted.database.is_empty() || wanted.is_database(name));
        let collations = Arc::clone(&self.collations);
        let framing = Framing::new(start.clone(), self.marks_doubles, collations, is_wanted);
        Ok((RawEvents::new(stream), framing))
    }

    async fn unless_silent<T>(
        &self,
        answer: impl Future<Output = Result<T, DbError>>,
    ) -> Result<T> {
        let silent =
            |_| Error::transient(format_args!("the binary log has been silent for {SILENCE:?}"));
        let answer = tokio::time::timeout(SILENCE, answer).await.map_err(silent);
        answer.and_then(|answer| Ok(answer?)).map_err(|error| error.at(self.endpoint.place()))
    }
}

impl LogReader {
    pub async fn open(
        source: &LoggedDatabase,
        start: Checkpoint,
        columns: KnownColumns,
    ) -> Result<Self> {
        let requested = source.request(&start).await?;
        let (sender, batches) = mpsc::unbounded_channel();
        let task = tokio::spawn(read(requested, source.clone(), columns, sender));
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
    (mut events, mut framing): (RawEvents, Framing),
    source: LoggedDatabase,
    columns: KnownColumns,
    batches: mpsc::UnboundedSender<(Vec<Event>, OwnedSemaphorePermit)>,
) -> Result<()> {
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let gone = |framing: &Framing, cause: &str| source.history_is_gone(framing.place(), cause);
        let (mut is_drained, mut failure) = (false, None);
        match events.try_next() {
            Ok(Some(raw)) => {
                bytes += raw.data.len() + EVENT_OVERHEAD;
                failure = framing.take(raw, &mut batch).err().map(|obstacle| match obstacle {
                    Obstacle::OtherHistory => gone(
                        &framing,
                        "the source has lost history, as it now holds other events there",
                    ),
                    Obstacle::Unreadable(cause) => gone(&framing, &cause),
                });
            }
            Ok(None) => {
                is_drained = !matches!(events.stream.receive().now_or_never(), Some(Ok(())))
            }
            Err(error) if is_torn(&error) => {
                let next = framing.place().position.next_file().ok_or(error)?;
                batch.push(Event::Crash { is_torn: true });
                (events, framing) = source.request(&next.into()).await?;
            }
            Err(error) if error.code() == Some(CANNOT_SEND_LOG) => {
                let kept = source.retention_text().map(|time| format!(", and is kept for {time}"));
                let cause =
                    format!("it has been purged or reset{} ({error})", kept.unwrap_or_default());
                failure = Some(gone(&framing, &cause));
            }
            Err(error) if error.code().is_none() && error.fault() == Fault::Job => {
                failure = Some(gone(&framing, &error.to_string()));
            }
            Err(error) => failure = Some(Error::from(error).at(source.endpoint.place())),
        }
        if !batch.is_empty() && (is_drained || bytes >= BATCH_BYTES || failure.is_some()) {
            decode_ahead(&mut batch, &columns);
            let needed = std::mem::take(&mut bytes).min(QUEUED_BYTES) as u32;
            let permit = room.clone().acquire_many_owned(needed).await.map_err(Error::fatal)?;
            if batches.send((std::mem::take(&mut batch), permit)).is_err() {
                return Ok(());
            }
        }
        if let Some(error) = failure {
            return Err(error);
        } else if is_drained {
            source.unless_silent(events.stream.receive()).await?;
        }
    }
}

/// A server sends nothing past half an event, which a crash has left at the end of a file.
fn is_torn(error: &DbError) -> bool {
    error.code() == Some(CANNOT_SEND_LOG)
        && error.to_string().contains("truncated in the middle of event")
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
