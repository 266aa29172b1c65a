//! A channel runs one task at a time: its reader fills a bounded queue that its writer drains.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::delivery::Delivery;
use super::handover::Handover;
use super::reading::read_to_end;
use super::state::Run;
use super::throttle::Throttle;
use super::{parallel_writers, queue};
use crate::api::{ReaderSession, RecordSender, Recovery, Repetition, Task, WriterSession};
use crate::backoff::retrying;
use crate::cancel::unless_cancelled;
use crate::error::{Error, ErrorKind, Result};

/// How long a server that does not answer may delay the end of a job.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Channel {
    /// The channel's number within its group.
    pub number: usize,
    run: Arc<Run>,
    /// The session is shared with a tokio task, so that reading and writing use two cores.
    reader: Arc<Mutex<Box<dyn ReaderSession>>>,
    writer: Box<dyn WriterSession>,
    extra_writers: Vec<Box<dyn WriterSession>>,
    throttle: Arc<Throttle>,
    /// Whether a row of the current task may have reached the writer.
    has_sent_rows: bool,
}

impl Channel {
    pub fn new(
        run: &Arc<Run>,
        number: usize,
        reader: Box<dyn ReaderSession>,
        writer: Box<dyn WriterSession>,
        extra_writers: Vec<Box<dyn WriterSession>>,
    ) -> Self {
        let throttle = Arc::new(Throttle::new(run.settings.channel_rate));
        Self {
            number,
            run: Arc::clone(run),
            reader: Arc::new(Mutex::new(reader)),
            writer,
            extra_writers,
            throttle,
            has_sent_rows: false,
        }
    }

    pub async fn run_task(&mut self, group: usize, task: usize) -> Result<()> {
        let run = Arc::clone(&self.run);
        let task = &run.plan.tasks[task];
        self.has_sent_rows = false;
        if run.task_progress(task.id).is_complete {
            return Ok(());
        }
        unless_cancelled(&run.cancel, run.wait_while_paused()).await?;
        unless_cancelled(&run.cancel, self.writer.start_task(task)).await?;
        let (mut backoff, mut furthest) = (run.backoff(), 0);
        while let (batches, Err(error)) = self.copy(task).await {
            if error.kind != ErrorKind::Transient {
                return Err(error);
            }
            if batches > furthest {
                furthest = batches;
                backoff.renew();
            }
            let restarting = async {
                self.prepare_restart(task, &error).await?;
                backoff.retry(error.clone(), &format!("taskId[{}] was cut short", task.id)).await
            };
            unless_cancelled(&run.cancel, restarting).await?;
            run.restart_task(group, task.id, error);
        }
        unless_cancelled(&run.cancel, self.writer.finish_task()).await?;
        if run.huge_rows.are_present() {
            // An idle driver keeps buffers as large as its largest row.
            self.close().await;
        }
        Ok(())
    }

    /// Whether `task.failOver` can run the task that has just failed again, doubling no row.
    pub async fn can_fail_over(&mut self, task: usize) -> bool {
        if self.run.run_options.resume || !self.has_sent_rows {
            return true;
        }
        let run = Arc::clone(&self.run);
        let asking = async {
            self.writer.rollback().await;
            Ok(self.writer.repetition().await? != Repetition::Doubles
                && self.reader_keeps_values(&run.plan.tasks[task]).await?)
        };
        unless_cancelled(&run.cancel, asking).await.unwrap_or(false)
    }

    async fn reader_keeps_values(&mut self, task: &Task) -> Result<bool> {
        let reader = &self.reader;
        let asking = || async { reader.lock().await.keeps_values(&task.reader).await };
        retrying(self.run.run_options.retry_window, asking).await
    }

    pub async fn close(&mut self) {
        let writers = std::iter::once(&mut self.writer).chain(&mut self.extra_writers);
        let reader = async { self.reader.lock().await.close().await };
        let closing =
            futures_util::future::join(reader, join_all(writers.map(|writer| writer.close())));
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
    }

    /// Moves the rows that the task has not committed. Also says how many batches were read.
    async fn copy(&mut self, task: &Task) -> (u64, Result<()>) {
        let run = Arc::clone(&self.run);
        let cancel = run.cancel.child_token();
        let queue_bytes = run.settings.queue_bytes.min(run.batch_limits.held_bytes as u64);
        let (queue_in, queue_out) = queue::bounded(queue_bytes as u32);
        let sender = Handover::sender(&run, task.id, &self.throttle, queue_in);
        let reading = tokio::spawn(read(
            Arc::clone(&run),
            task.id,
            Arc::clone(&self.reader),
            sender,
            cancel.clone(),
        ));
        let (delivery, writer) = (Delivery { run: &run, cancel: &cancel }, self.writer.as_mut());
        let written = match &mut self.extra_writers[..task.extra_writers] {
            _ if run.is_one_transaction(task) => delivery.drain_at_once(writer, queue_out).await,
            [] => delivery.drain(writer, queue_out).await,
            extra => parallel_writers::drain(delivery, task, writer, extra, queue_out).await,
        };
        // After a transient error in a snapshot, the reader has been left to end.
        let spares_reader =
            |error: &Error| run.run_options.snapshot && error.kind == ErrorKind::Transient;
        if written.as_ref().is_err_and(|error| !spares_reader(error)) {
            cancel.cancel();
        }
        let (batches, read) = match reading.await {
            Ok((sender, read)) => (sender.batches_sent(), read),
            Err(panic) => (1, Err(Error::fatal(panic).at("internal error"))),
        };
        self.has_sent_rows |= batches > 0;
        let outcome = match written {
            Err(error) if error.kind == ErrorKind::Cancelled => read.and(Err(error)),
            written => written.and(read),
        };
        (batches, outcome)
    }

    /// Fails unless reading the task again from its first row doubles nothing.
    async fn prepare_restart(&mut self, task: &Task, cause: &Error) -> Result<()> {
        self.writer.rollback().await;
        if self.run.is_one_transaction(task) {
            return Ok(());
        }
        let why = match &task.reader.recovery {
            Recovery::FromStart { .. }
                if self.writer.repetition().await? == Repetition::Harmless =>
            {
                if self.reader_keeps_values(task).await? {
                    return Ok(());
                }
                "a view or a stored function may give its rows other keys"
            }
            Recovery::FromStart { why } | Recovery::Unrepeatable { why } => why,
            Recovery::FromPosition => "the reader gave no position",
        };
        Err(Error::fatal(format_args!(
            "{cause}. The task cannot continue after its last row, because {why}, and starting it \
             again could double rows; empty the target and run the job again with --resume"
        )))
    }
}

/// Reads a task. Returns the sender, so that its memory stays reserved until its rows are written.
async fn read(
    run: Arc<Run>,
    task: usize,
    reader: Arc<Mutex<Box<dyn ReaderSession>>>,
    mut sender: RecordSender,
    cancel: CancellationToken,
) -> (RecordSender, Result<()>) {
    // A reader that fails or panics must not leave the writer waiting.
    let on_failure = cancel.drop_guard_ref();
    let task = &run.plan.tasks[task];
    let reading =
        async { read_to_end(reader.lock().await.as_mut(), task, &mut sender, run.backoff()).await };
    let outcome = unless_cancelled(&cancel, reading).await;
    if outcome.is_ok() {
        on_failure.disarm();
    }
    (sender, outcome)
}
