//! The job container: DataX's lifecycle, in steps that can be called separately.

use std::sync::Arc;

use crossbeam_channel::Sender;
use datax_job::{ChannelSource, Diagnostics, Settings};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::data::Tallies;
use crate::plan::{Plan, Task, TaskGroup};
use crate::plugin::{Reader, Scrutiny, Writer};
use crate::run::{Channel, error_limit, run_group};
use crate::{Error, Event, Result, Run, Transformers};

pub struct JobContainer {
    settings: Settings,
    reader: Box<dyn Reader>,
    transformers: Arc<Transformers>,
    writer: Box<dyn Writer>,
}

/// Checks whichever sides a job has, so that a fault in one does not hide those of the other.
pub async fn check_plugins(
    reader: Option<&mut (dyn Reader + 'static)>,
    transformers: &Transformers,
    writer: Option<&mut (dyn Writer + 'static)>,
    scrutiny: Scrutiny,
    problems: &Diagnostics,
) {
    let mut sources = match reader {
        Some(reader) => reader.check(scrutiny, problems).await,
        None => Vec::new(),
    };
    for source in &mut sources {
        transformers.check(source, problems);
    }
    if let Some(writer) = writer {
        writer.check(&sources, scrutiny, problems).await;
    }
}

impl JobContainer {
    pub fn new(
        settings: Settings,
        reader: Box<dyn Reader>,
        transformers: Transformers,
        writer: Box<dyn Writer>,
    ) -> Self {
        Self { settings, reader, transformers: Arc::new(transformers), writer }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn has_transformers(&self) -> bool {
        !self.transformers.is_empty()
    }

    /// Checks both sides, changing nothing.
    pub async fn check(&mut self, scrutiny: Scrutiny, problems: &Diagnostics) {
        check_plugins(
            Some(self.reader.as_mut()),
            &self.transformers,
            Some(self.writer.as_mut()),
            scrutiny,
            problems,
        )
        .await;
    }

    /// Splits the job and assigns its tasks, changing nothing.
    pub async fn plan(&mut self) -> Result<Plan> {
        let readers = self.reader.split(self.settings.channels).await?;
        let writers = self.writer.split(readers.len()).await?;
        if writers.len() != readers.len() {
            return Err(Error::fatal(
                "the reader and the writer split into different numbers of tasks",
            ));
        }
        let has_idle_channels = self.settings.channels > readers.len();
        let mut sharing =
            if has_idle_channels { self.writer.sharing(&writers).await? } else { Vec::new() }
                .into_iter();
        let task = |(id, (reader, writer))| Task {
            id,
            reader,
            writer,
            extra_writers: 0,
            sharing: sharing.next().unwrap_or_default(),
        };
        let tasks = readers.into_iter().zip(writers).enumerate().map(task).collect();
        let mut plan = Plan::new(tasks, self.settings.channels, self.settings.channels_per_group);
        plan.lend_idle_channels();
        Ok(plan)
    }

    /// Runs preSql, then plans.
    pub async fn prepare(&mut self) -> Result<Plan> {
        self.writer.prepare().await?;
        self.log_channel_source();
        let plan = self.plan().await?;
        let tasks = plan.tasks.len();
        info!(target: "JobContainer", "DataX Reader.Job [{}] splits to [{tasks}] tasks.", self.reader.name());
        info!(target: "JobContainer", "DataX Writer.Job [{}] splits to [{tasks}] tasks.", self.writer.name());
        info!(target: "JobContainer", "Scheduler starts [{}] taskGroups.", plan.groups.len());
        match plan.tasks.iter().map(|task| task.extra_writers).sum() {
            0usize => {}
            extra => {
                info!(target: "JobContainer", "[{extra}] spare channels serve as extra writers.")
            }
        }
        Ok(plan)
    }

    /// The state that the groups of one run share. Cancelling `stop` ends the run.
    pub fn new_run(&self, plan: Plan, events: Sender<Event>, stop: &CancellationToken) -> Arc<Run> {
        Arc::new(Run::new(
            plan,
            &self.settings,
            &self.transformers,
            self.writer.as_ref(),
            events,
            stop,
        ))
    }

    /// Runs one group to its end. A failure is kept in `run`, and cancels the other groups.
    pub async fn run_group(&self, run: &Arc<Run>, group: &TaskGroup) {
        let extra_writers =
            group.tasks.iter().map(|&task| run.plan().tasks[task].extra_writers).max().unwrap_or(0);
        let extra = || (0..extra_writers).map(|_| self.writer.session()).collect();
        let channel = |_| Channel::new(run, self.reader.session(), self.writer.session(), extra());
        run_group(run, group, (0..group.channels).map(channel).collect()).await;
    }

    pub async fn run_all_groups(&self, run: &Arc<Run>) {
        join_all(run.plan().groups.iter().map(|group| self.run_group(run, group))).await;
    }

    /// Applies errorLimit to the job's totals, then runs postSql.
    pub async fn finish(&mut self, totals: &Tallies) -> Result<()> {
        error_limit::check_at_end(self.settings.error_limit, totals)?;
        self.writer.finish().await
    }

    fn log_channel_source(&self) {
        let ChannelSource::Rate(rate) = self.settings.channel_source else {
            info!(target: "JobContainer", "Job set Channel-Number to {} channels.", self.settings.channels);
            return;
        };
        if let Some(bytes) = rate.bytes {
            info!(target: "JobContainer", "Job set Max-Byte-Speed to {bytes} bytes.");
        }
        if let Some(records) = rate.records {
            info!(target: "JobContainer", "Job set Max-Record-Speed to {records} records.");
        }
    }
}
