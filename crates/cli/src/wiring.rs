//! Builds the plugins that a job names.

use std::path::Path;
use std::sync::Arc;

use datax_engine::data::Formats;
use datax_engine::plugin::{Reader, Writer};
use datax_engine::{JobContainer, Transformers};
use datax_job::{Content, Diagnostics, JobSpec, Node, PluginSpec, Settings};
use datax_mysql::{MysqlReader, MysqlWriter};
use datax_stream::{StreamReader, StreamWriter};

use crate::args::Args;

pub const READERS: [&str; 2] = ["mysqlreader", "streamreader"];
pub const WRITERS: [&str; 2] = ["mysqlwriter", "streamwriter"];

pub struct Job {
    pub formats: Arc<Formats>,
    pub entries: Vec<Entry>,
}

/// One entry of `job.content`. A side is missing if the job has an error there.
pub struct Entry {
    settings: Settings,
    pub reader: Option<Box<dyn Reader>>,
    pub transformers: Transformers,
    pub writer: Option<Box<dyn Writer>>,
}

impl Job {
    /// Builds what it can; the job may run only if `problems` has no error.
    pub async fn load(path: &Path, args: &Args, problems: &Diagnostics) -> Option<Self> {
        let document = crate::job_file::read(path, &args.variables, problems).await?;
        let spec = JobSpec::read(&Node::root(&document, problems), args.all_content);
        let formats = Arc::new(Formats::read(&spec.column_formats));
        let entry = |content: &Content<'_>| Entry {
            settings: spec.settings.clone(),
            reader: content
                .reader
                .as_ref()
                .and_then(|plugin| reader(plugin, &formats, &spec.settings)),
            transformers: Transformers::read(&content.transformers, Arc::clone(&formats)),
            writer: content.writer.as_ref().and_then(|plugin| writer(plugin, &formats)),
        };
        let entries = spec.contents.iter().map(entry).collect();
        Some(Self { formats, entries })
    }
}

impl Entry {
    pub fn into_container(self) -> Option<JobContainer> {
        Some(JobContainer::new(self.settings, self.reader?, self.transformers, self.writer?))
    }
}

fn reader(
    spec: &PluginSpec<'_>,
    formats: &Arc<Formats>,
    settings: &Settings,
) -> Option<Box<dyn Reader>> {
    match spec.name {
        "mysqlreader" => Some(Box::new(MysqlReader::new(
            &spec.parameter,
            Arc::clone(formats),
            settings.channels,
        ))),
        "streamreader" => Some(Box::new(StreamReader::new(&spec.parameter, Arc::clone(formats)))),
        _ => {
            spec.refuse(&READERS);
            None
        }
    }
}

fn writer(spec: &PluginSpec<'_>, formats: &Arc<Formats>) -> Option<Box<dyn Writer>> {
    match spec.name {
        "mysqlwriter" => Some(Box::new(MysqlWriter::new(&spec.parameter, Arc::clone(formats)))),
        "streamwriter" => Some(Box::new(StreamWriter::new(&spec.parameter, Arc::clone(formats)))),
        _ => {
            spec.refuse(&WRITERS);
            None
        }
    }
}
