//! A channel runs one task at a time: its reader fills a bounded queue that its writer drains.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::delivery::Delivery;
use super::{RecordSender, Run, Throttle, crew, queue, unless_cancelled};
use crate::plugin::{ReaderSession, WriterSession};
use crate::{Error, ErrorKind, Result};

/// How long a server that does not answer may delay the end of a job.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Channel {
    run: Arc<Run>,
    /// Shared with the tokio task that reads, so that reading and writing use two cores.
    reader: Arc<Mutex<Box<dyn ReaderSession>>>,
    writer: Box<dyn WriterSession>,
    extra_writers: Vec<Box<dyn WriterSession>>,
    throttle: Arc<Throttle>,
}

impl Channel {
    pub fn new(
        run: &Arc<Run>,
        reader: Box<dyn ReaderSession>,
        writer: Box<dyn WriterSession>,
        extra_writers: Vec<Box<dyn WriterSession>>,
    ) -> Self {
        let throttle = Arc::new(Throttle::new(run.settings.channel_rate));
        Self {
            run: Arc::clone(run),
            reader: Arc::new(Mutex::new(reader)),
            writer,
            extra_writers,
            throttle,
        }
    }

    pub async fn run_task(&mut self, task: usize) -> Result<()> {
        let run = Arc::clone(&self.run);
        let cancel = run.cancel.child_token();
        unless_cancelled(&cancel, self.writer.start_task(&run.plan.tasks[task].writer)).await?;

        let queue_bytes = run.settings.queue_bytes.min(run.batch_limits.held_bytes as u64);
        let (queue_in, queue_out) = queue::bounded(queue_bytes as u32);
        let sender = RecordSender::new(&run, task, &self.throttle, queue_in);
        let reading = tokio::spawn(read(
            Arc::clone(&run),
            Arc::clone(&self.reader),
            task,
            sender,
            cancel.clone(),
        ));
        let (delivery, task) = (Delivery { run: &run, cancel: &cancel }, &run.plan.tasks[task]);
        let written = match &mut self.extra_writers[..task.extra_writers] {
            [] => delivery.drain(self.writer.as_mut(), queue_out).await,
            extra => crew::drain(delivery, task, self.writer.as_mut(), extra, queue_out).await,
        };
        if written.is_err() {
            cancel.cancel();
        }
        let read =
            reading.await.unwrap_or_else(|panic| Err(Error::fatal(panic).at("internal error")));
        match (read, written) {
            (Ok(()), Ok(())) => unless_cancelled(&cancel, self.writer.finish_task()).await,
            (_, Err(error)) if error.kind != ErrorKind::Cancelled => Err(error),
            (Err(error), _) | (_, Err(error)) => Err(error),
        }
    }

    pub async fn close(&mut self) {
        let writers = std::iter::once(&mut self.writer).chain(&mut self.extra_writers);
        let reader = async { self.reader.lock().await.close().await };
        let closing =
            futures_util::future::join(reader, join_all(writers.map(|writer| writer.close())));
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
    }
}

async fn read(
    run: Arc<Run>,
    reader: Arc<Mutex<Box<dyn ReaderSession>>>,
    task: usize,
    mut sender: RecordSender,
    cancel: CancellationToken,
) -> Result<()> {
    let reading = async {
        reader.lock().await.read(&run.plan.tasks[task].reader, None, &mut sender).await?;
        sender.finish().await
    };
    unless_cancelled(&cancel, reading).await.inspect_err(|_| cancel.cancel())
}
