//! Streams one side's rows, on a task of their own, as batches of comparable rows.

use async_trait::async_trait;
use datax_engine::{Error, PauseSignal, Result};
use datax_mask::{Mask, TableMasks};
use datax_mysql::reader::{QueryRunner, ResultRow, RowSink, SentRow};
use datax_mysql_client::DbResult;
use datax_record::{TargetType, Value};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::canonical;
use super::pair::{Side, TablePair};
use super::row::write_detail;

const BATCH_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct RowBatch {
    bytes: Vec<u8>,
    /// Each row's id, its hash, and where it ends.
    rows: Vec<(u64, u128, usize)>,
}

pub struct ScannedRow<'a> {
    /// A hash of the columns that identify it.
    pub id: u64,
    /// The hash of all the compared columns.
    pub hash: u128,
    pub bytes: &'a [u8],
}

pub struct Scan {
    batches: mpsc::Receiver<RowBatch>,
    task: Option<AbortOnDropHandle<Result<()>>>,
}

#[derive(Clone)]
pub struct ScanOptions {
    /// A repair needs every cell whole, and the target's own columns.
    pub keeps_values: bool,
    pub pause_signal: PauseSignal,
}

/// How one column of the result is written into a row.
struct Slot {
    kind: TargetType,
    mask: Option<Mask>,
    has_detail: bool,
    identifies: bool,
    is_kept_whole: bool,
}

struct Encoder {
    slots: Vec<Slot>,
    /// The slots after these are carried along.
    compared: usize,
    batch: RowBatch,
    text: String,
    masks: TableMasks,
    masked: Vec<u8>,
    batches: mpsc::Sender<RowBatch>,
    pause_signal: PauseSignal,
}

impl RowBatch {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn rows(&self) -> impl Iterator<Item = ScannedRow<'_>> {
        self.rows.iter().scan(0, |start, &(id, hash, end)| {
            Some(ScannedRow { id, hash, bytes: &self.bytes[std::mem::replace(start, end)..end] })
        })
    }
}

impl Scan {
    /// Reads the `sides` one after another, each under its condition.
    pub fn start<'a>(
        pair: &TablePair,
        sides: impl Iterator<Item = (&'a Side, Option<String>)>,
        options: &ScanOptions,
    ) -> Self {
        let identifying = pair.identifying_columns();
        let plan = |(side, condition): (&Side, Option<String>)| {
            let own = pair.stored_own_columns().filter(|_| options.keeps_values);
            let (mut list, mut slots) = (Vec::new(), Vec::new());
            for (at, (selected, to)) in
                side.selected.iter().zip(pair.columns.iter().chain(own)).enumerate()
            {
                list.push(selected.value.as_str());
                list.extend(selected.detail.as_deref());
                slots.push(Slot {
                    kind: to.column.kind.clone(),
                    mask: selected.mask.clone(),
                    has_detail: selected.detail.is_some(),
                    identifies: identifying.contains(&at),
                    is_kept_whole: options.keeps_values || pair.key.contains(&at),
                });
            }
            (side.runner.clone(), side.select(&list.join(", "), condition.as_deref()), slots)
        };
        let queries: Vec<_> = sides.map(plan).collect();
        let (sender, batches) = mpsc::channel(1);
        let mut encoder = Encoder {
            slots: Vec::new(),
            compared: pair.columns.len(),
            batch: RowBatch::default(),
            text: String::new(),
            masks: pair.masks.clone(),
            masked: Vec::new(),
            batches: sender,
            pause_signal: options.pause_signal.clone(),
        };
        let task = tokio::spawn(async move {
            for (runner, sql, slots) in queries {
                encoder.slots = slots;
                encoder.pause_signal.released().await;
                runner.scan(&sql, &mut encoder).await?;
            }
            encoder.flush().await
        });
        Self { batches, task: Some(AbortOnDropHandle::new(task)) }
    }

    /// `None` after the last row.
    pub async fn next(&mut self) -> Result<Option<RowBatch>> {
        let batch = self.batches.recv().await;
        if let Some(task) = self.task.take_if(|_| batch.is_none()) {
            task.await.map_err(|panic| Error::fatal(panic).at("internal error"))??;
        }
        Ok(batch)
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_none()
    }
}

#[async_trait]
impl RowSink for Encoder {
    fn take(&mut self, row: &ResultRow<'_, impl SentRow>) -> DbResult<bool> {
        let bytes = &mut self.batch.bytes;
        let (row_start, mut compared_end, mut id, mut index) = (bytes.len(), 0, 0, 0);
        for (at, slot) in self.slots.iter().enumerate() {
            let value = match &slot.mask {
                Some(mask) => self.masks.apply(mask, row.value(index)?, &mut self.masked)?,
                None => row.value(index)?,
            };
            let (cell, is_negative_zero) =
                canonical::cell(value, &row.columns()[index], &slot.kind, &mut self.text);
            let start = bytes.len();
            if slot.is_kept_whole {
                cell.write(bytes)
            } else {
                cell.write_short(bytes)
            }
            if slot.identifies {
                id = xxh3_64_with_seed(&bytes[start..], id);
            }
            let detail = if slot.has_detail {
                integer(row.value(index + 1)?).unwrap_or(0) as i64
            } else {
                is_negative_zero.into()
            };
            write_detail(bytes, start, detail);
            index += 1 + usize::from(slot.has_detail);
            if at < self.compared {
                compared_end = bytes.len();
            }
        }
        let hash = xxh3_128(&bytes[row_start..compared_end]);
        self.batch.rows.push((id, hash, bytes.len()));
        Ok(bytes.len() >= BATCH_BYTES)
    }

    async fn flush(&mut self) -> Result<()> {
        let room = RowBatch {
            bytes: Vec::with_capacity(BATCH_BYTES * 9 / 8),
            rows: Vec::with_capacity(self.batch.len()),
        };
        self.pause_signal.released().await;
        self.batches
            .send(std::mem::replace(&mut self.batch, room))
            .await
            .map_err(|_| Error::cancelled())
    }
}

/// The rows of a query whose cells are whole numbers, or NULL.
pub async fn numbers(runner: &QueryRunner, sql: &str) -> Result<Vec<Vec<Option<i128>>>> {
    struct Numbers(Vec<Vec<Option<i128>>>);

    impl RowSink for Numbers {
        fn take(&mut self, row: &ResultRow<'_, impl SentRow>) -> DbResult<bool> {
            self.0.push(
                (0..row.columns().len())
                    .map(|at| row.value(at).map(integer))
                    .collect::<DbResult<_>>()?,
            );
            Ok(false)
        }
    }

    let mut rows = Numbers(Vec::new());
    runner.scan(sql, &mut rows).await.map(|()| rows.0)
}

pub async fn count(runner: &QueryRunner, sql: &str) -> Result<u64> {
    let count = numbers(runner, sql).await?.concat().pop().flatten();
    count
        .and_then(|count| count.try_into().ok())
        .ok_or_else(|| Error::fatal("the server gave no count"))
}

fn integer(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Long(number) => Some(number.into()),
        Value::Unsigned(number) => Some(number.into()),
        Value::Bytes(digits) => str::from_utf8(digits).ok()?.parse().ok(),
        _ => None,
    }
}
