//! A whole plugin, which implements only the required methods.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datax_engine::api::*;
use datax_engine::{
    Entry, Error, Event, JobContainer, Observer, Reporting, Result, Start, Transfer, run_job,
};
use datax_job::{Diagnostics, JobSpec, Json, Node, Variables};
use datax_record::{Column, ColumnType, Value};
use serde_json::json;
use tokio_util::sync::CancellationToken;

const PLUGIN: Plugin = Plugin {
    readers: &[Descriptor {
        name: "wordreader",
        supports: &[],
        has_login: false,
        template: || json!({"words": ["1"]}),
        build: |context| Box::new(WordReader(context.parameter.key("words").texts())),
    }],
    writers: &[Descriptor {
        name: "sumwriter",
        supports: &[Feature::Verify],
        has_login: false,
        template: || json!({}),
        build: |_| Box::new(SumWriter::default()),
    }],
    add_services: None,
};

/// Reads each word as a number.
#[derive(Clone)]
struct WordReader(Vec<String>);

#[async_trait]
impl Reader for WordReader {
    async fn split(&mut self, _channels: usize) -> Result<Vec<TaskConfig>> {
        Ok(vec![TaskConfig::new("words", &self.0)?])
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl ReaderSession for WordReader {
    async fn read(
        &mut self,
        task: &TaskConfig,
        _: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        sender.begin([Column::new("number", ColumnType::Long)].into());
        for word in task.config::<Vec<String>>()? {
            match word.parse() {
                Ok(number) => sender.rows().push(Value::Long(number)).map_err(Error::fatal)?,
                Err(_) => sender.reject(&[word.as_bytes()], "no number".to_owned())?,
            }
            if sender.is_full() {
                sender.flush(None).await?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
struct SumWriter {
    uncommitted: i64,
    sum: Arc<Mutex<i64>>,
}

#[async_trait]
impl Writer for SumWriter {
    async fn split(&mut self, readers: &[TaskConfig]) -> Result<Vec<TaskConfig>> {
        Ok(vec![TaskConfig::new("a sum", &())?; readers.len()])
    }

    fn session(&self) -> Box<dyn WriterSession> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl WriterSession for SumWriter {
    async fn write(&mut self, batch: &Arc<Batch>) -> Result<Vec<Rejection>> {
        for row in batch.rows.iter() {
            if let Value::Long(number) = row.value(0) {
                self.uncommitted += number;
            }
        }
        Ok(Vec::new())
    }

    async fn commit(&mut self, _: &TaskProgress) -> Result<()> {
        *self.sum.lock().unwrap() += std::mem::take(&mut self.uncommitted);
        Ok(())
    }

    async fn rollback(&mut self) {
        self.uncommitted = 0;
    }
}

type Commit = (Counters, Vec<DirtyRecord>);

#[derive(Default)]
struct Commits(Arc<Mutex<Vec<Commit>>>);

impl Observer for Commits {
    fn begin_run(&self, _: &JobContainer, _: &Start) -> Reporting {
        let commits = Arc::clone(&self.0);
        Box::new(move |events| {
            for event in events {
                if let Event::Committed { totals, dirty, .. } = event {
                    commits.lock().unwrap().push((totals, dirty));
                }
            }
            Ok(())
        })
    }
}

fn entry(error_limit: u64, options: RunOptions, problems: &Diagnostics) -> JobContainer {
    let job = json!({"job": {
        "setting": {"speed": {"channel": 1.0}, "errorLimit": {"record": error_limit}},
        "content": [{
            "reader": {"name": "wordreader", "parameter": {"words": ["40", "x", "2"]}},
            "writer": {"name": "sumwriter"},
        }],
    }});
    let document =
        Json::from_file(job.to_string().as_bytes(), &Variables::default(), problems).unwrap();
    let spec = JobSpec::read(&Node::root(&document, problems), false);
    let entry = Entry::new(&spec.contents[0], &[PLUGIN], &spec.settings, options, &Arc::default());
    entry.into_container().unwrap()
}

#[tokio::test]
async fn its_rows_arrive_and_its_dirty_records_count() {
    let (problems, observer, stop) =
        (Diagnostics::default(), Commits::default(), CancellationToken::new());
    let transfer = Transfer { observer: &observer, stop: &stop };
    let mut entries = [entry(1, RunOptions::default(), &problems)];
    assert_eq!(problems.take(), []);
    run_job(&mut entries, transfer).await.unwrap();

    let writer: &dyn std::any::Any = entries[0].writer.plugin.as_ref();
    assert_eq!(*writer.downcast_ref::<SumWriter>().unwrap().sum.lock().unwrap(), 42);
    let (totals, dirty) = observer.0.lock().unwrap().pop().unwrap();
    assert_eq!((totals.read, totals.dirty, dirty[0].side), (3, 1, Side::Reader));
    assert_eq!(dirty[0].record.row(0).value(0), Value::Bytes(b"x"));

    let error =
        run_job(&mut [entry(0, RunOptions::default(), &problems)], transfer).await.unwrap_err();
    assert!(error.message.contains("1 dirty records are more than the limit of 0"), "{error}");
}

#[test]
fn a_flag_that_it_does_not_declare_is_refused_by_name() {
    let plain = RunOptions::default;
    for (options, refusal) in [
        (RunOptions { verify: true, ..plain() }, "no proof is possible with wordreader"),
        (RunOptions { snapshot: true, ..plain() }, "wordreader has no snapshots"),
        (RunOptions { resume: true, ..plain() }, "wordreader cannot continue a run"),
        (RunOptions { create_table: true, ..plain() }, "leave it out with wordreader"),
    ] {
        let problems = Diagnostics::default();
        entry(0, options, &problems);
        let found = problems.take();
        assert!(found[0].message.contains(refusal), "{found:?}");
    }
}
