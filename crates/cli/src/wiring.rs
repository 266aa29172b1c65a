//! Builds the plugins that a job names.

use std::path::Path;
use std::sync::Arc;

use datax_engine::data::Formats;
use datax_engine::plugin::{Reader, Writer};
use datax_engine::{JobContainer, RunOptions, Transformers};
use datax_job::{Content, Diagnostics, JobSpec, Node, PluginSpec, Settings};
use datax_mysql::{
    ClusterRun, MysqlReader, MysqlWriter, PreSqlGuard, Servers, TableCreator, Verifier,
};
use datax_stream::{StreamReader, StreamWriter};

use crate::args::Args;
use crate::job_id;

pub const READERS: [&str; 2] = ["mysqlreader", "streamreader"];
pub const WRITERS: [&str; 2] = ["mysqlwriter", "streamwriter"];

pub struct Job {
    pub formats: Arc<Formats>,
    pub entries: Vec<Entry>,
}

/// One entry of `job.content`. A side is missing if the job has an error there.
pub struct Entry {
    settings: Settings,
    run_options: RunOptions,
    pub reader: Option<Box<dyn Reader>>,
    pub transformers: Transformers,
    pub writer: Option<Box<dyn Writer>>,
    services: JobServices,
}

/// An entry that has both sides.
pub struct Runnable {
    pub container: JobContainer,
    pub services: JobServices,
}

/// What works on an entry's servers beside its job container.
pub struct JobServices {
    /// Present if a verification was asked for.
    pub verifier: Option<Verifier>,
    /// Present under `--create-table`.
    pub table_creator: Option<TableCreator>,
    /// Present if both sides are MySQL.
    pre_sql_guard: Option<PreSqlGuard>,
    pub servers: Servers,
    /// Present for a cluster command.
    pub cluster: Option<ClusterRun>,
}

impl JobServices {
    /// Fails if preSql would empty a source.
    pub async fn guard_sources(&self) -> datax_engine::Result<()> {
        match &self.pre_sql_guard {
            Some(guard) => guard.check().await,
            None => Ok(()),
        }
    }
}

impl Job {
    /// Builds what it can; the job may run only if `problems` has no error.
    pub async fn load(path: &Path, args: &Args, problems: &Diagnostics) -> Option<Self> {
        let document = crate::job_file::read(path, &args.variables, problems).await?;
        let content_hash =
            args.original_hash.clone().unwrap_or_else(|| job_id::content_hash(&document));
        Some(Self::of(&Node::root(&document, problems), &content_hash, args))
    }

    pub fn of(root: &Node<'_>, content_hash: &str, args: &Args) -> Self {
        let spec = JobSpec::read(root, args.all_content);
        let formats = Arc::new(Formats::read(&spec.column_formats));
        let entry = |(index, content)| {
            let run_options = args.reliability.run_options(job_id::of_entry(content_hash, index));
            let run_options = RunOptions { create_table: args.create_table, ..run_options };
            Entry::new(content, &spec.settings, run_options, &formats)
        };
        let entries = spec.contents.iter().enumerate().map(entry).collect();
        Self { formats, entries }
    }
}

impl Entry {
    fn new(
        content: &Content<'_>,
        settings: &Settings,
        run_options: RunOptions,
        formats: &Arc<Formats>,
    ) -> Self {
        refuse_unsupported_flags(content, &run_options);
        let (channels, formats) = (settings.channels, || Arc::clone(formats));
        let (mut mysql_reader, mut mysql_writer) = (None, None);
        let mut reader: Option<Box<dyn Reader>> = None;
        let mut writer: Option<Box<dyn Writer>> = None;
        if let Some(spec @ PluginSpec { name, parameter, .. }) = &content.reader {
            match *name {
                "mysqlreader" => {
                    mysql_reader =
                        Some(MysqlReader::new(parameter, formats(), channels, &run_options))
                }
                "streamreader" => reader = Some(Box::new(StreamReader::new(parameter, formats()))),
                _ => spec.refuse(&READERS),
            }
        }
        let transformers = Transformers::read(&content.transformers, formats());
        if let Some(spec @ PluginSpec { name, parameter, .. }) = &content.writer {
            match *name {
                "mysqlwriter" => {
                    mysql_writer =
                        Some(MysqlWriter::new(parameter, formats(), channels, &run_options))
                }
                "streamwriter" => writer = Some(Box::new(StreamWriter::new(parameter, formats()))),
                _ => spec.refuse(&WRITERS),
            }
        }
        let both = mysql_reader.as_ref().zip(mysql_writer.as_ref());
        Self {
            services: JobServices {
                verifier: both.filter(|_| run_options.verify).map(|(reader, writer)| {
                    Verifier::new(reader, writer, run_options.retry_window)
                }),
                table_creator: both
                    .filter(|_| run_options.create_table)
                    .map(|(reader, writer)| TableCreator::new(reader, writer)),
                pre_sql_guard: both.map(|(reader, writer)| {
                    PreSqlGuard::new(reader, writer, run_options.retry_window)
                }),
                servers: Servers::of_job(mysql_reader.as_ref(), mysql_writer.as_ref()),
                cluster: mysql_writer.as_ref().and_then(MysqlWriter::cluster_run),
            },
            reader: reader.or(mysql_reader.map(|reader| Box::new(reader) as _)),
            writer: writer.or(mysql_writer.map(|writer| Box::new(writer) as _)),
            settings: settings.clone(),
            run_options,
            transformers,
        }
    }

    pub fn into_runnable(self) -> Option<Runnable> {
        let container = JobContainer::new(
            self.settings,
            self.run_options,
            self.reader?,
            self.transformers,
            self.writer?,
        );
        Some(Runnable { container, services: self.services })
    }
}

fn refuse_unsupported_flags(content: &Content<'_>, run_options: &RunOptions) {
    let named = |spec: &&PluginSpec<'_>| spec.name.starts_with("stream");
    let (reader, writer) =
        (content.reader.as_ref().filter(named), content.writer.as_ref().filter(named));
    if let Some(reader) = reader.filter(|_| run_options.snapshot) {
        reader.name_node.error("streamreader has no snapshots; leave out --snapshot");
    }
    if let Some(spec) = reader.or(writer).filter(|_| run_options.create_table) {
        spec.name_node.error(format_args!(
            "--create-table needs MySQL on both sides; leave it out with {}",
            spec.name
        ));
    }
    if let Some(writer) = writer.filter(|_| run_options.resume) {
        let remedy = match run_options.cluster {
            Some(_) => "run the job on one machine, as workers share nothing else",
            None => "leave out --resume and --restart",
        };
        writer.name_node.error(format_args!("streamwriter cannot keep a ledger; {remedy}"));
    }
    if let Some(spec) =
        reader.or(writer).or(content.transformers.first()).filter(|_| run_options.verify)
    {
        spec.name_node.error(format_args!(
            "no proof is possible with {}, as only rows that go from MySQL to MySQL without transformers can be verified",
            spec.name
        ));
    }
}
