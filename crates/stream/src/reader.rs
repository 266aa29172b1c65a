//! streamreader: one task for each channel, each of `sliceRecordCount` generated rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::api::{
    CheckLevel, Position, Reader, ReaderSession, RecordSender, Source, TaskConfig, check_row_bytes,
};
use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Node};
use datax_record::{Formats, Schema};

use crate::generator::Generator;

#[derive(Clone)]
pub struct StreamReader {
    schema: Arc<Schema>,
    generators: Arc<[Generator]>,
    rows_per_task: u64,
    formats: Arc<Formats>,
}

impl StreamReader {
    pub fn new(parameter: &Node<'_>, formats: Arc<Formats>) -> Self {
        parameter.expect_keys(&["column", "sliceRecordCount"]);
        let column = parameter.key("column");
        if column.is_empty() {
            column.missing("a list of {\"type\": ..., \"value\": ...}");
        }
        let read = |(index, item)| Generator::read(&item, format!("column {index}"), &formats);
        let (schema, generators): (Vec<_>, Vec<_>) =
            column.items().enumerate().filter_map(read).unzip();
        column.accept(check_row_bytes(generators.iter().map(Generator::bytes).sum()));
        let count = parameter.key("sliceRecordCount");
        let rows_per_task =
            count.required("the number of rows for each task").and(count.at_least(1)).unwrap_or(0);
        Self { schema: schema.into(), generators: generators.into(), rows_per_task, formats }
    }
}

#[async_trait]
impl Reader for StreamReader {
    async fn check(&mut self, _: CheckLevel, _: &Diagnostics) -> Vec<Source> {
        vec![Source::new("streamreader", Arc::clone(&self.schema))]
    }

    fn task_count(&self, channels: usize) -> RangeInclusive<usize> {
        channels..=channels
    }

    fn row_bytes(&self) -> usize {
        self.generators.iter().map(Generator::bytes).sum()
    }

    async fn split(&mut self, channels: usize) -> Result<Vec<TaskConfig>> {
        Ok(vec![
            TaskConfig::new(
                format!("{} generated rows", self.rows_per_task),
                &self.rows_per_task
            )?;
            channels
        ])
    }

    async fn estimate(&self, task_configs: &[&TaskConfig]) -> Vec<Option<u64>> {
        task_configs.iter().map(|task_config| task_config.config().ok()).collect()
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(self.clone())
    }
}

/// A position is the number of rows generated.
#[async_trait]
impl ReaderSession for StreamReader {
    async fn read(
        &mut self,
        task_config: &TaskConfig,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        let done: u64 = after.map_or(Ok(0), |position| position.0.parse()).map_err(Error::fatal)?;
        let (mut rng, mut scratch) = (fastrand::Rng::new(), Vec::new());
        sender.begin(Arc::clone(&self.schema));
        for number in done + 1..=task_config.config()? {
            for generator in self.generators.iter() {
                generator
                    .push(sender.rows(), &mut rng, &mut scratch, &self.formats)
                    .map_err(Error::fatal)?;
            }
            if sender.is_full() {
                sender.flush(Some(Position(number.to_string()))).await?;
            }
        }
        Ok(())
    }

    async fn keeps_values(&mut self, _: &TaskConfig) -> Result<bool> {
        Ok(!self.generators.iter().any(Generator::is_random))
    }
}
