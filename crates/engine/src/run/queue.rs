//! A queue of batches bounded in bytes. A batch larger than the bound passes alone.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::api::Batch;
use crate::error::{Error, Result};

/// Keeps a stream of empty batches from piling up.
const MIN_WEIGHT: usize = 4096;

pub struct Sender {
    batches: mpsc::UnboundedSender<(Batch, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    bound: u32,
}

pub struct Receiver(mpsc::UnboundedReceiver<(Batch, OwnedSemaphorePermit)>);

pub fn bounded(bytes: u32) -> (Sender, Receiver) {
    let (batches, receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(bytes as usize));
    (Sender { batches, room, bound: bytes }, Receiver(receiver))
}

impl Sender {
    pub async fn send(&self, batch: Batch) -> Result<()> {
        let permit = self.room_for(batch.rows.held_bytes()).await?;
        self.batches.send((batch, permit)).map_err(|_| Error::cancelled())
    }

    pub async fn room_for(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let weight = bytes.max(MIN_WEIGHT).min(self.bound as usize) as u32;
        Arc::clone(&self.room).acquire_many_owned(weight).await.map_err(|_| Error::cancelled())
    }
}

impl Receiver {
    /// Fails if the reader has gone; a task's last batch says that it is the last.
    pub async fn receive(&mut self) -> Result<Batch> {
        self.0.recv().await.map(|(batch, _room)| batch).ok_or_else(Error::cancelled)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use datax_record::{Column, ColumnType, Rows, Value};

    use crate::api::{Checkpoint, Counters};

    fn batch_of(bytes: usize) -> Batch {
        let mut rows = Rows::new([Column::new("v", ColumnType::Bytes)].into());
        rows.push(Value::Bytes(&vec![0; bytes])).unwrap();
        let counters = Counters::default();
        let checkpoint =
            Checkpoint { task: 0, sequence: 0, position: None, ends_task: false, counters };
        Batch { checkpoint, rows, dirty: Vec::new() }
    }

    #[tokio::test]
    async fn a_full_queue_holds_the_sender_back_and_a_huge_batch_passes_alone() {
        let (sender, mut receiver) = bounded(25_000);
        let passes = |bytes| sender.send(batch_of(bytes)).now_or_never().is_some();
        assert!(passes(10_000) && passes(10_000) && !passes(10_000));
        receiver.receive().await.unwrap();
        assert!(!passes(1_000_000));
        receiver.receive().await.unwrap();
        assert!(passes(1_000_000) && !passes(1));
    }
}
