//! Where a reader puts its rows. They gather into a batch, which is handed on when it is full.

use std::num::Wrapping;
use std::sync::Arc;

use async_trait::async_trait;
use datax_record::{Column, ColumnType, Rows, Schema, Value};

use super::batch::{DirtyRecord, Position, Side, TaskProgress};
use super::limits::BatchLimits;
use crate::error::{Error, Result};

/// Takes a task's batches.
#[async_trait]
pub trait BatchSink: Send {
    /// Takes one batch. `position` is after the last of the `rows` and the `dirty` records.
    async fn send(
        &mut self,
        rows: Rows,
        dirty: Vec<DirtyRecord>,
        key_sum: Wrapping<u64>,
        position: Option<Position>,
        ends_task: bool,
    ) -> Result<()>;

    /// Waits until there is memory for rows of megabytes each.
    async fn expect_huge_rows(&mut self) {}
}

pub struct RecordSender {
    sink: Box<dyn BatchSink>,
    limits: BatchLimits,
    rows: Rows,
    dirty: Vec<DirtyRecord>,
    dirty_bytes: usize,
    /// The position after the last row handed on.
    position: Option<Position>,
    batches_sent: u64,
    /// The sums of the key hashes: one for the rows up to the position, one for the open batch.
    sent_key_sum: Wrapping<u64>,
    open_key_sum: Wrapping<u64>,
}

impl RecordSender {
    /// A sender for a task that goes on from what it has `committed`.
    pub fn new(sink: Box<dyn BatchSink>, limits: BatchLimits, committed: TaskProgress) -> Self {
        Self {
            sink,
            limits,
            rows: Rows::new(Arc::new([])),
            dirty: Vec::new(),
            dirty_bytes: 0,
            position: committed.position,
            batches_sent: 0,
            sent_key_sum: committed.counters.key_sum,
            open_key_sum: Wrapping(0),
        }
    }

    /// Call before asking for rows that could be megabytes each. Waits until there is memory.
    pub async fn expect_huge_rows(&mut self) {
        if self.batches_sent == 0 {
            self.sink.expect_huge_rows().await;
        }
    }

    /// Names the task's columns, before its first row.
    pub fn begin(&mut self, schema: Arc<Schema>) {
        self.rows = Rows::new(schema);
    }

    /// The open batch, to push whole rows to.
    #[inline]
    pub fn rows(&mut self) -> &mut Rows {
        &mut self.rows
    }

    /// Adds a row of the open batch to the task's `key_sum`.
    #[inline]
    pub fn add_key_hash(&mut self, hash: u64) {
        self.open_key_sum += hash;
    }

    /// The sum of the key hashes of the task's rows, up to its position.
    pub fn key_sum(&self) -> Wrapping<u64> {
        self.sent_key_sum
    }

    /// Reports a record that cannot be read, as the bytes of its fields. It is logged, and counts
    /// against errorLimit, when the open batch commits.
    pub fn reject(&mut self, fields: &[&[u8]], reason: String) -> Result<()> {
        // A row needs a column.
        let fields = if fields.is_empty() { &[&b""[..]] } else { fields };
        let column = |index| Column::new(format!("column {index}"), ColumnType::Bytes);
        let mut record = Rows::new((0..fields.len()).map(column).collect());
        fields
            .iter()
            .try_for_each(|field| record.push(Value::Bytes(field)))
            .map_err(Error::fatal)?;
        self.dirty_bytes += record.held_bytes() + reason.len();
        self.dirty.push(DirtyRecord { side: Side::Reader, reason, record });
        Ok(())
    }

    /// Whether it is time to [`Self::flush`].
    #[inline]
    pub fn is_full(&self) -> bool {
        let limits = &self.limits;
        let (rows, counted) =
            ((self.rows.len() + self.dirty.len()) as u64, self.rows.counted_bytes());
        rows >= limits.rows
            || counted >= limits.counted_bytes
            || self.rows.held_bytes() + self.dirty_bytes >= limits.held_bytes
            || rows * (80 + 24 * self.rows.schema().len() as u64) + counted >= limits.datax_memory
    }

    /// Hands the batch on, waiting while the writer is behind. `position` is after its last row.
    pub async fn flush(&mut self, position: Option<Position>) -> Result<()> {
        let rows = self.rows.take(self.limits.held_bytes * 2);
        self.send(rows, position, false).await
    }

    pub(crate) fn position(&self) -> Option<&Position> {
        self.position.as_ref()
    }

    pub(crate) fn batches_sent(&self) -> u64 {
        self.batches_sent
    }

    pub(crate) fn discard_open_batch(&mut self) {
        (self.rows, self.dirty, self.dirty_bytes) =
            (Rows::new(Arc::clone(self.rows.schema())), Vec::new(), 0);
        self.open_key_sum = Wrapping(0);
    }

    pub(crate) async fn finish(&mut self) -> Result<()> {
        let rows = self.rows.take(0);
        self.send(rows, None, true).await
    }

    async fn send(
        &mut self,
        rows: Rows,
        position: Option<Position>,
        ends_task: bool,
    ) -> Result<()> {
        self.position.clone_from(&position);
        self.batches_sent += 1;
        self.dirty_bytes = 0;
        let key_sum = std::mem::take(&mut self.open_key_sum);
        self.sent_key_sum += key_sum;
        self.sink.send(rows, std::mem::take(&mut self.dirty), key_sum, position, ends_task).await
    }
}
