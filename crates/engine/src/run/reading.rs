//! Drives a reader through its task, across lost connections where its position allows.

use crate::api::{ReaderSession, RecordSender, Task};
use crate::backoff::Backoff;
use crate::error::Result;

/// A transient error means that the task could only start again from its first row.
pub async fn read_to_end(
    reader: &mut dyn ReaderSession,
    task: &Task,
    sender: &mut RecordSender,
    mut backoff: Backoff,
) -> Result<()> {
    loop {
        let (after, sent_before) = (sender.position().cloned(), sender.batches_sent());
        let Err(error) = reader.read(&task.reader, after.as_ref(), sender).await else {
            return sender.finish().await;
        };
        if sender.position().is_none() && sender.batches_sent() > 0 {
            return Err(error);
        }
        if sender.batches_sent() > sent_before {
            backoff.renew();
        }
        sender.discard_open_batch();
        let next_step = format!("taskId[{}] continues after its last row", task.id);
        backoff.retry(error, &next_step).await?;
    }
}
