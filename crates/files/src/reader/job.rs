//! The reader's job half and its session.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::api::{
    CheckLevel, Position, Reader, ReaderSession, RecordSender, Source, TaskConfig,
};
use datax_engine::{Error, Result};
use datax_job::Diagnostics;
use datax_record::Schema;
use serde::{Deserialize, Serialize};

use super::format::{Description, FileRows, ReadFormat};
use super::listing::{Listing, Paths};
use crate::storage::{Cursor, Entry, Storage};
use crate::thread::blocking;

/// How many files the check opens. The rest are looked at when their tasks start.
const MAX_CHECKED_FILES: usize = 100;
const TASK_FORMAT: u32 = 1;

pub struct FileReader {
    files: Files,
    paths: Arc<Paths>,
    estimates: HashMap<String, u64>,
}

#[derive(Clone)]
struct Files {
    storage: Arc<dyn Storage>,
    format: Arc<dyn ReadFormat>,
}

/// The reader's half of a task. Ledgers store it.
#[derive(Serialize, Deserialize)]
struct ReadTask {
    format: u32,
    file: Entry,
}

fn file_of(task: &TaskConfig) -> Result<Entry> {
    match task.config()? {
        ReadTask { format: TASK_FORMAT, file } => Ok(file),
        _ => Err(Error::fatal("a newer datax-rs began this run; continue it with that release")),
    }
}

fn is_reordered(first: &Schema, other: &Schema) -> bool {
    first.iter().zip(other).any(|(one, other)| {
        one.name != other.name && first.iter().any(|column| column.name == other.name)
    })
}

impl FileReader {
    pub fn new(storage: Arc<dyn Storage>, paths: Paths, format: Arc<dyn ReadFormat>) -> Self {
        Self { files: Files { storage, format }, paths: Arc::new(paths), estimates: HashMap::new() }
    }

    async fn list(&self) -> Result<Listing> {
        let (paths, storage) = (Arc::clone(&self.paths), Arc::clone(&self.files.storage));
        blocking(move || paths.list(storage.as_ref()))
            .await
            .map_err(|error| error.at(&self.paths.key))
    }
}

impl Files {
    async fn open(&self, path: &str) -> Result<Cursor> {
        let (storage, path) = (Arc::clone(&self.storage), path.to_owned());
        Ok(Cursor {
            input: blocking(move || storage.open(&path).map_err(Error::fatal)).await?,
            offset: 0,
        })
    }

    async fn describe(&self, path: &str) -> Result<Description> {
        self.format.describe(self.open(path).await?).await
    }

    async fn read_file(&self, file: Entry, mut rows: FileRows<'_>) -> Result<()> {
        self.format.read(self.open(&file.path).await?, &mut rows).await?;
        rows.check_resumed()?;
        let (storage, path) = (Arc::clone(&self.storage), file.path.clone());
        if blocking(move || storage.entry(&path).map_err(Error::fatal))
            .await?
            .is_some_and(|now| now != file)
        {
            return Err(Error::fatal(format_args!(
                "{} changed while the job ran, so rows may be missing or cut short; load it again when nothing writes to it",
                file.path
            )));
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for FileReader {
    async fn check(&mut self, _: CheckLevel, problems: &Diagnostics) -> Vec<Source> {
        let Ok(listing) = self.list().await.inspect_err(|error| error.add_to(problems)) else {
            return Vec::new();
        };
        listing.warnings.iter().for_each(|warning| problems.warn(&self.paths.key, warning));
        let mut sources: Vec<Source> = Vec::new();
        for (index, Entry { path, .. }) in listing.files.iter().enumerate() {
            let mut description = Description::default();
            if index < MAX_CHECKED_FILES {
                description = self
                    .files
                    .describe(path)
                    .await
                    .inspect_err(|error| problems.error(path, error))
                    .unwrap_or_default();
            }
            description.warnings.iter().for_each(|warning| problems.warn(path, warning));
            self.estimates.extend(description.rows.map(|rows| (path.clone(), rows)));
            if let Some(first) =
                sources.first().filter(|first| is_reordered(&first.schema, &description.schema))
            {
                problems.warn(
                    path,
                    format_args!(
                        "has its columns in another order than {}, and they are read by position; load it with a job of its own",
                        first.name
                    ),
                );
            }
            sources.push(Source::new(path, description.schema.into()));
        }
        sources
    }

    async fn split(&mut self, _: usize) -> Result<Vec<TaskConfig>> {
        let task = |(source, file): (usize, Entry)| {
            let mut task =
                TaskConfig::new(file.path.clone(), &ReadTask { format: TASK_FORMAT, file })?;
            task.source = source;
            Ok(task)
        };
        self.list().await?.files.into_iter().enumerate().map(task).collect()
    }

    async fn estimate(&self, tasks: &[&TaskConfig]) -> Vec<Option<u64>> {
        tasks.iter().map(|task| self.estimates.get(&task.summary).copied()).collect()
    }

    async fn check_recorded(&self, tasks: &[&TaskConfig]) -> Result<()> {
        let mut now: HashMap<_, _> =
            self.list().await?.files.into_iter().map(|file| (file.path.clone(), file)).collect();
        let mut recorded = HashSet::new();
        for task in tasks {
            let then = file_of(task)?;
            match now.get(&then.path) {
                None => return Err(Error::fatal(format_args!("the file {} is gone", then.path))),
                Some(file) if *file != then => {
                    return Err(Error::fatal(format_args!("the file {} has changed", then.path)));
                }
                Some(_) => recorded.insert(then.path),
            };
        }
        now.retain(|path, _| !recorded.contains(path));
        now.keys().min().map_or(Ok(()), |path| {
            Err(Error::fatal(format_args!(
                "the file {path} is new, and the run would leave it out"
            )))
        })
    }

    fn session(&self) -> Box<dyn ReaderSession> {
        Box::new(self.files.clone())
    }
}

#[async_trait]
impl ReaderSession for Files {
    async fn read(
        &mut self,
        task: &TaskConfig,
        after: Option<&Position>,
        sender: &mut RecordSender,
    ) -> Result<()> {
        let rows = FileRows::new(&task.summary, after, sender)?;
        self.read_file(file_of(task)?, rows).await.map_err(|error| error.at(&task.summary))
    }

    async fn keeps_values(&mut self, _: &TaskConfig) -> Result<bool> {
        Ok(true)
    }
}
